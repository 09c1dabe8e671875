"""The project's pool of cases in the window, from which the next questions are ranked."""

from collections.abc import Callable
from functools import partial

from psygnal import Signal

from nova_engine.display.quadrants import Quadrant
from nova_engine.jobs.review import GatherCases
from nova_engine.review.pool import Pool
from nova_engine.review.questions import Question, Queue, Topic, next_questions
from nova_napari.background import Background
from nova_napari.classifying import Classifying
from nova_napari.controller import Controller


class QueueSource:
    """Has a worker gather the pool once, and ranks it on a thread whenever questions are wanted."""

    changed = Signal()
    dropped = Signal()
    """The project, its images, its model or its threshold has changed, so earlier questions no longer hold."""

    def __init__(self, controller: Controller, classifying: Classifying) -> None:
        self._controller, self._classifying = controller, classifying
        self.worth_visiting: tuple[int, Quadrant] | None = None
        self.progress = ""
        """Says whether answers are still helping."""
        self._pool: Pool | None = None
        self._made_for: object = None
        self._waiting: Callable[[], None] | None = None
        self._background = Background()
        controller.changed.connect(self._drop_if_stale)

    @property
    def is_busy(self) -> bool:
        gathering = any(isinstance(job, GatherCases) for job in self._controller.jobs.under_way())
        return gathering or self._background.is_busy

    def ask(
        self, count: int, topic: Topic, asked: tuple[Question, ...], then: Callable[[list[Question]], object]
    ) -> None:
        """Pass the next questions to `then`. A later request takes the place of this one."""
        if not (project := self._controller.project):
            return
        if self._pool is None:
            self._waiting = partial(self.ask, count, topic, asked, then)
            self._controller.jobs.submit(GatherCases(project), partial(self._take_pool, self._state()))
        else:
            work = partial(next_questions, project, self._pool, count, self._classifying.classifier, topic, asked)
            self._background.run(work, partial(self._take_queue, then))
        self.changed.emit()

    def visit(self) -> None:
        """Show the quadrant with the most likely mistakes."""
        if self.worth_visiting:
            image, quadrant = self.worth_visiting
            self._controller.show_image(image, partial(self._controller.show_quadrant, quadrant))

    def _take_pool(self, made_for: object, pool: Pool) -> None:
        if made_for == self._state():
            self._pool, self._made_for = pool, made_for
        waiting, self._waiting = self._waiting, None
        if waiting:
            waiting()

    def _take_queue(self, then: Callable[[list[Question]], object], queue: Queue) -> None:
        self.worth_visiting, self.progress = queue.worth_visiting, queue.progress
        then(queue.questions)
        self.changed.emit()

    def _state(self) -> object:
        controller, analysis = self._controller, self._controller.overlays.analysis
        if not (controller.project and analysis):
            return controller.project
        threshold = found.threshold if (found := controller.overlays.detections) else None
        return controller.project, len(controller.images), analysis.model, threshold

    def _drop_if_stale(self) -> None:
        # Between two images, the detections and so the threshold are not yet known.
        is_settled = self._controller.overlays.detections or not self._controller.project
        if is_settled and self._made_for != (state := self._state()):
            was_known, self._made_for = self._made_for is not None, state
            self._pool, self.worth_visiting, self.progress = None, None, ""
            if was_known:
                self._background.cancel()
                self.dropped.emit()
