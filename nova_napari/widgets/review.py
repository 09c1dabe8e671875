"""The Review tab: the gallery, or one case of the queue close up."""

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import Qt, QTimer
from qtpy.QtGui import QHideEvent, QShowEvent

from nova_engine.jobs.review import FindSimilar
from nova_engine.project.labels import Verdict
from nova_engine.review.cases import Reason
from nova_engine.review.questions import Question
from nova_engine.review.queue import precision
from nova_napari.paging import Contents
from nova_napari.widgets.classes import ClassButtons
from nova_napari.widgets.gallery import StampGrid
from nova_napari.widgets.inspector import Inspector
from nova_napari.widgets.section import MenuButton, Parts, Section, button, enable, keep_two_lines, note

_HOW = "Click a stamp whose caption is wrong, or point at it and press a class's key. Right-click goes to it."


class GallerySection(Section):
    """A page of stamps. Enter accepts the page, but only while it is in sight."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        page = self._page = self.reviewer.page
        self.choice = MenuButton("", self._choices)
        self.one_by_one = button("One by one (G)", partial(self.reviewer.step, 1))
        self.grid, self.hint = StampGrid(page, self.reviewer.classifying, self.reviewer.show_place), note()
        self.hint.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.accept, self.skip = button("Accept page (Enter)", page.accept), button("Skip page", page.turn)
        self.add_row(self.choice)
        self.rows.addWidget(self.grid, stretch=1)
        self.add_row(self.hint)
        self.add_row(self.accept, self.skip, self.one_by_one)
        self.rows.setContentsMargins(0, 0, 0, 0)
        self._asked = False
        self.reviewer.queue.dropped.connect(self._ask_again)
        for signal in (page.changed, self.editor.changed, self.controller.jobs.started_or_ended):
            self.follow(signal)

    def showEvent(self, event: QShowEvent | None) -> None:  # noqa: N802
        self._asked = False
        super().showEvent(event)
        self.controller.keys.bind("Enter", self._page.accept)

    def hideEvent(self, event: QHideEvent | None) -> None:  # noqa: N802
        super().hideEvent(event)
        self.controller.keys.unbind("Enter")
        self._page.hovered = None

    def refresh(self) -> None:
        page, contents = self._page, self._page.contents
        if not self._asked and self.controller.overlays.detections:
            self._asked = True
            QTimer.singleShot(0, self._fill_if_empty)
        shown = contents.value.removesuffix(" (L)") if isinstance(contents, Contents) else f"the class {contents}"
        self.choice.setText(f"Showing {shown}".replace("&", "&&"))
        waiting = self.reviewer.queue.is_busy or self.controller.jobs.under_way()
        self.grid.message = "There is nothing more to show here." if page.is_loaded else "Looking…" if waiting else ""
        self.grid.update()
        # Always two lines high, so that the stamps stay where they are under the mouse.
        keep_two_lines(self.hint)
        self.hint.setMaximumHeight(self.hint.minimumHeight())
        self.hint.setText(self._described(page.hovered.question) if page.hovered else _HOW)
        empty = None if page.tiles else "There are no stamps."
        enable(self.accept, empty, "Store each stamp's caption as your label, and show the next page")
        enable(self.skip, empty, "Show the next page, and store nothing")
        enable(self.one_by_one, self.no_image, "Go through the queue's cases on the image itself")

    def _ask_again(self) -> None:
        self._asked = False
        self._refresh_if_in_sight()

    def _fill_if_empty(self) -> None:
        page, jobs = self._page, self.controller.jobs.under_way()
        is_coming = page.contents is not Contents.QUEUE or any(isinstance(job, FindSimilar) for job in jobs)
        if self.isVisible() and not page.is_loaded and not is_coming:
            page.turn()

    def _choices(self) -> dict[str, Callable[[], object] | None]:
        classifying, show = self.reviewer.classifying, self._page.show
        possible = {Contents.SELECTION: bool(self.editor.selection), Contents.SIMILAR: bool(self.editor.focus)}
        choices: dict[str, Callable[[], object] | None] = {
            each.value.capitalize().replace("(l)", "(L)"): partial(show, each) if possible.get(each, True) else None
            for each in Contents
        }
        return choices | {
            f"The class {name}": partial(show, name) if classifying.result else None for name in classifying.colours
        }

    def _described(self, case: Question) -> str:
        where = "" if case.image == self.image.id else f" On {self.project.images.get(case.image).name}."
        return f"{_sentence(case.reason)} Score {case.score:.2f}.{where}"


class CaseSection(Section):
    """The queue's case that is on show, with its answers."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        reviewer = self.reviewer
        self.back = button("Back (0)", partial(reviewer.step, -1))
        self.next = button("Next case (G)", partial(reviewer.step, 1))
        self.gallery = button("Gallery", partial(reviewer.page.show, Contents.QUEUE))
        self.answers = {
            verdict: button(f"{verdict.title()} ({key})", partial(reviewer.answer, verdict))
            for verdict, key in zip(Verdict, "JKU", strict=True)
        }
        self.merge = button("It is a piece of its neighbour: merge them", reviewer.merge_with_neighbour)
        self.reason, self.inspector = note(), Inspector(parts)
        self.add_row(self.back, self.next, self.gallery)
        for row in ([self.reason], self.answers.values(), [self.merge], [ClassButtons(parts)]):
            self.add_row(*row)
        self.rows.addWidget(self.inspector, stretch=1)
        self.rows.setContentsMargins(0, 0, 0, 0)
        for signal in (reviewer.changed, reviewer.queue.changed, self.editor.changed):
            self.follow(signal)

    def refresh(self) -> None:
        reviewer, case = self.reviewer, self.reviewer.question
        enable(self.next, self.no_image, "Go to the place where your answer tells most")
        first = None if reviewer.place > 0 else "There is no case before this one."
        enable(self.back, first, "Go back, to look or to answer again")
        for answer in self.answers.values():
            enable(answer, None if case else "Go to a case first.", "Answer, and go to the next case")
        self.answers[Verdict.SOURCE].text = f"{case.classes[0] if case and case.classes else 'Source'} (J)"
        self.merge.native.setVisible(bool(case and case.reason == Reason.PIECE.words))
        keep_two_lines(self.reason)
        idle = "Looking for the next case…" if reviewer.queue.is_busy else "Press G to go on."
        self.reason.setText(f"Case {reviewer.place + 1}. {_sentence(case.reason)}" if case else idle)


class ReviewTab(Section):
    """Shows the gallery or the single case, and under either how the review is going."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self.gallery, self.case = GallerySection(parts), CaseSection(parts)
        self.progress, self.visit = note(), button("", self.reviewer.queue.visit)
        self.visit.native.setStyleSheet(
            "text-align: left; background: transparent; padding: 0; text-decoration: underline"
        )
        for section in (self.gallery, self.case):
            self.rows.addWidget(section, stretch=1)
        self.add_row(self.progress)
        self.add_row(self.visit)
        self._show_mode()
        self.reviewer.asked.connect(self._show_mode)
        for part in (self.reviewer, self.reviewer.queue, self.editor):
            self.follow(part.changed)

    def refresh(self) -> None:
        project, queue = self.controller.project, self.reviewer.queue
        self.progress.setText(f"{queue.progress} {precision(project)}".strip() if project else "")
        self.progress.setHidden(self.editor.has_selection)  # The selection's buttons take its room.
        # The gallery needs the room, and has no use for a place on the image.
        self.visit.native.setVisible(bool(project and queue.worth_visiting and self.reviewer.one_by_one))
        if project and queue.worth_visiting:
            image, quadrant = queue.worth_visiting
            self.visit.text = f"Most worth a visit: {project.images.get(image).name[:24]}, {quadrant.value.lower()}"

    def _show_mode(self) -> None:
        self.gallery.setHidden(self.reviewer.one_by_one)
        self.case.setHidden(not self.reviewer.one_by_one)


def _sentence(reason: str) -> str:
    return f"{reason[0].upper()}{reason[1:]}{'' if reason.endswith('?') else '.'}"
