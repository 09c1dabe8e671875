"""Going through the review queue, one case at a time."""

from psygnal import Signal

from nova_engine.display.quadrants import Quadrant
from nova_engine.jobs.review import BuildQueue
from nova_engine.label_files.rows import AUDIT_REASON
from nova_engine.network.model_paths import model_checksum
from nova_engine.project.label_store import SAME_PLACE
from nova_engine.project.labels import Label, Square, Verdict
from nova_engine.review.queue import Question, Queue
from nova_napari.controller import Controller
from nova_napari.editing import Editor

ZOOM = 6.0


class Reviewer:
    changed, asked = Signal(), Signal()

    def __init__(self, controller: Controller, editor: Editor) -> None:
        self._controller, self._editor = controller, editor
        self.questions: list[Question] = []
        self.place = -1
        self.worth_visiting: tuple[int, Quadrant] | None = None
        self._made_for: object = None
        self._answered: list[Question] = []
        controller.changed.connect(self._drop_stale_queue)
        editor.undone.connect(self._return_to_undone_case)

    @property
    def question(self) -> Question | None:
        """The case that an answer would go to: none once the user has turned to something else."""
        image, focus = self._controller.image, self._editor.focus
        if not (0 <= self.place < len(self.questions) and image and focus):
            return None
        case = self.questions[self.place]
        return (
            case
            if case.image == image.id and abs(focus.centres[0] - (case.x, case.y)).max() <= focus.a[0] + 1
            else None
        )

    def step(self, by: int) -> None:
        """Past the last case, a new queue is made."""
        if self.place + by < len(self.questions):
            self._go_to(max(self.place + by, 0) if self.questions else -1)
        elif project := self._controller.project:
            made_for = self._state()
            self._editor.inspect(None)  # An answer given during the wait must not go to what was inspected before.
            self._controller.jobs.submit(BuildQueue(project), lambda queue: self._take(queue, made_for))

    def answer(self, verdict: Verdict) -> None:
        if (case := self.question) and (analysis := self._controller.overlays.analysis):
            audit = model_checksum(analysis.model) if case.reason == AUDIT_REASON else None
            self._editor.store(Label(case.image, case.x, case.y, verdict, audit_of=audit))
            self._answered.append(case)
            self.step(1)

    def visit(self) -> None:
        if self.worth_visiting:
            self._controller.show_image(self.worth_visiting[0])
            self._controller.show_quadrant(self.worth_visiting[1])

    def _take(self, queue: Queue, made_for: object) -> None:
        if made_for == self._state():
            self.questions, self.worth_visiting, self._made_for = queue.questions, queue.worth_visiting, made_for
            self._go_to(0 if self.questions else -1)

    def _go_to(self, place: int) -> None:
        self.place, controller = place, self._controller
        if place >= 0:
            case = self.questions[place]
            if not controller.image or controller.image.id != case.image:
                controller.show_image(case.image)
            controller.reveal(case.x, case.y, ZOOM)
            self._editor.inspect_at(case.x, case.y, drawn=False)
            self._editor.inspect(self._editor.focus)
            self.asked.emit()
        self.changed.emit()

    def _return_to_undone_case(self) -> None:
        """So that the corrected answer goes to it, and not to the next."""
        if not (self._answered and (project := self._controller.project)):
            return
        case = self._answered[-1]
        labels = project.labels.on(case.image, Square.round(case.x, case.y, SAME_PLACE))
        if case in self.questions and not len(labels.points):
            self._go_to(self.questions.index(self._answered.pop()))

    def _state(self) -> object:
        analysis = self._controller.overlays.analysis
        return analysis and (analysis.project, analysis.model)

    def _drop_stale_queue(self) -> None:
        """A queue belongs to a project and its model."""
        if self.questions and (not self._controller.project or self._state() not in (None, self._made_for)):
            self.questions, self.place, self.worth_visiting = [], -1, None
            self.changed.emit()
