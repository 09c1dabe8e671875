"""Answering the review queue, one case at a time or a page at once, and the keys that give classes."""

from functools import partial

from psygnal import Signal

from nova_engine.geometry.ellipses import Ellipses
from nova_engine.project.classes import KEYS
from nova_engine.project.labels import Verdict
from nova_engine.review.answers import Answer, store_answers
from nova_engine.review.questions import Question, Topic
from nova_engine.sources import Sources
from nova_napari.classifying import Classifying
from nova_napari.controller import Controller
from nova_napari.editing import Editor
from nova_napari.notices import inform
from nova_napari.paging import Contents, Page
from nova_napari.queueing import QueueSource

ZOOM = 6.0
"""Screen pixels to an image pixel, when a place is shown. A wide source is shown smaller, so that it fits."""
_WIDEST_AT_ZOOM = 12.0
_AHEAD = 3
"""This many cases are kept ready, so that a quick answer need not wait for the ranking."""


class Reviewer:
    """Steps through the queue on the image. It also holds the gallery's page and the classes."""

    changed, asked = Signal(), Signal()

    def __init__(self, controller: Controller, editor: Editor) -> None:
        self._controller, self._editor = controller, editor
        self.classifying = Classifying(controller, editor)
        self.queue = QueueSource(controller, self.classifying)
        self.page = Page(controller, editor, self.classifying, self.queue)
        self.questions: list[Question] = []
        """The cases that have been shown, and then a few that are ready."""
        self.place = -1
        self.one_by_one = False
        """Whether the user is stepping through cases on the image, and not using the gallery."""
        self._shown = 0
        self._answered: list[tuple[int, int]] = []
        """For each answer, its case's place and the number of edits once it was stored."""
        self.queue.dropped.connect(self._forget)
        self.page.opened.connect(self._turn_to_gallery)
        editor.undone.connect(self._return_to_undone_case)
        for key in KEYS:
            controller.keys.bind(key, lambda key=key: self.give_class(self.classifying.named_by(key)))  # type: ignore[misc]
        controller.keys.bind("L", partial(self.page.show, Contents.SIMILAR))

    @property
    def question(self) -> Question | None:
        """The case that an answer would go to. There is none once the user has turned to something else."""
        image, focus = self._controller.image, self._editor.focus
        if not (self.one_by_one and 0 <= self.place < len(self.questions) and image and focus):
            return None
        case = self.questions[self.place]
        is_inspected = case.image == image.id and abs(focus.centres[0] - (case.x, case.y)).max() <= focus.a[0] + 1
        return case if is_inspected else None

    def step(self, by: int) -> None:
        """Go to the next case, or back to an earlier one."""
        self.one_by_one = True
        if self.place + by < len(self.questions):
            self._go_to(max(self.place + by, 0) if self.questions else -1)
        else:
            self._editor.inspect(None)  # An answer given during the wait must not go to what was inspected before.
            self._rank(then_step=True)
            self.asked.emit()

    def answer(self, verdict: Verdict, class_name: str | None = None) -> None:
        """Answer the case on show, and go to the next. A plain yes to a class question gives the likeliest class."""
        if (case := self.question) and (project := self._controller.project):
            if verdict is Verdict.SOURCE and case.classes:
                class_name = class_name or case.classes[0]
            store_answers(project, {case: Answer(verdict, class_name)})
            self._finish_case()

    def merge_with_neighbour(self) -> None:
        """Answer that the case on show is a piece of the nearest other detection."""
        from nova_engine.annotation.blends import merge  # scipy.optimize is slow to import.

        overlays = self._controller.overlays
        if (case := self.question) and (analysis := overlays.analysis):
            distances = abs(overlays.listed.x - case.x + 1j * (overlays.listed.y - case.y))
            parts = Ellipses.join([overlays.listed[distances.argsort()[:2]]])
            merge(analysis.project, analysis.image, parts, analysis.frame.good_pixels)
            self._finish_case()

    def give_class(self, name: str) -> None:
        """Give a class to the stamp under the mouse, the selection, the case on show, or the inspected source."""
        if self.page.hovered:
            self.page.hovered.answer = Answer(Verdict.SOURCE, name)
            self.page.changed.emit()
        elif self.question and not self._editor.has_selection:
            self.answer(Verdict.SOURCE, name)
        else:
            self.classifying.give(name)

    def show_place(self, case: Question) -> None:
        """Centre the image on a case, and inspect it."""
        controller = self._controller

        def go_there() -> None:
            controller.reveal(case.x, case.y, ZOOM * min(1, _WIDEST_AT_ZOOM / case.shape[0]))
            self._editor.inspect(Sources.at(case.ellipse, score=case.score))

        if controller.frame and controller.image and controller.image.id == case.image:
            go_there()
        else:
            self._editor.inspect(None)
            controller.show_image(case.image, go_there)

    def _finish_case(self) -> None:
        if project := self._controller.project:
            self._answered.append((self.place, project.labels.edits_made()))
            self._controller.overlays.load_labels()
            self.step(1)

    def _go_to(self, place: int) -> None:
        self.place = place
        if place >= 0:
            self._shown = max(self._shown, place + 1)
            self.show_place(self.questions[place])
            self._rank(then_step=False)
            self.asked.emit()
        self.changed.emit()

    def _rank(self, then_step: bool) -> None:
        """Choose the cases that follow those shown so far, in the light of every answer."""
        shown = tuple(self.questions[: self._shown])

        def take(questions: list[Question]) -> None:
            self.questions = [*shown, *questions]
            if then_step and questions and self.one_by_one:
                self._go_to(len(shown))
            elif then_step and not questions:
                inform("The queue has no more cases.")

        self.queue.ask(_AHEAD, Topic.ALL, shown, take)

    def _return_to_undone_case(self) -> None:
        """Show the case whose answer was undone, so that the corrected answer goes to it and not to the next."""
        project = self._controller.project
        if project and self._answered and project.labels.edits_made() < self._answered[-1][1]:
            self.one_by_one = True
            self._go_to(self._answered.pop()[0])

    def _turn_to_gallery(self) -> None:
        self.one_by_one = False
        self.asked.emit()
        self.changed.emit()

    def _forget(self) -> None:
        self.questions, self.place, self._shown, self._answered = [], -1, 0, []
        self.changed.emit()
