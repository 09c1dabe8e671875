"""The gallery's page: some stamps, each with the answer that accepting the page will store."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum
from functools import partial

import numpy as np
from psygnal import Signal

from nova_engine.errors import NovaError, counted
from nova_engine.geometry.ellipses import Floats, Integers
from nova_engine.jobs.review import FindSimilar
from nova_engine.project.curation import labels_of
from nova_engine.project.labels import Verdict
from nova_engine.project.project import Project
from nova_engine.review.answers import Answer, possible_answers, store_answers
from nova_engine.review.questions import Question, Topic
from nova_engine.review.stamps import Stamp
from nova_engine.sources import Sources
from nova_napari.background import Background
from nova_napari.classifying import Classifying
from nova_napari.controller import Controller
from nova_napari.editing import Editor
from nova_napari.notices import inform
from nova_napari.queueing import QueueSource

PAGE = 16
"""The fewest stamps on a full page."""
_MOST_LISTED = 2000
"""Nobody pages through more of a class or a selection than this."""


class Contents(Enum):
    """What the gallery can show besides the members of a class."""

    QUEUE = "the queue's next cases"
    CLASS_DOUBTS = "sources of doubtful class"
    SELECTION = "the selected sources"
    SIMILAR = "more like the inspected source (L)"


_TOPICS = {Contents.QUEUE: Topic.ALL, Contents.CLASS_DOUBTS: Topic.CLASSES}


@dataclass
class Tile:
    """One stamp of the page."""

    question: Question
    stamp: Stamp
    answer: Answer

    @property
    def is_corrected(self) -> bool:
        return self.answer != possible_answers(self.question)[0]

    def take_next_answer(self) -> None:
        """Go on to the next likeliest answer, and in the end back to Nova's own."""
        answers = possible_answers(self.question)
        self.answer = answers[(answers.index(self.answer) + 1) % len(answers) if self.answer in answers else 0]


class Page:
    """Fills the page from the queue, a class, the selection or a source's look-alikes."""

    changed, opened = Signal(), Signal()

    def __init__(self, controller: Controller, editor: Editor, classifying: Classifying, queue: QueueSource) -> None:
        self._controller, self._editor, self._classifying, self._queue = controller, editor, classifying, queue
        self.contents: Contents | str = Contents.QUEUE
        """A text is the name of a class."""
        self.size = PAGE
        """The number of stamps on the next page. The gallery raises it to fill its last row."""
        self.tiles: list[Tile] = []
        self.hovered: Tile | None = None
        self.is_loaded = False
        """Whether the page has been filled, if only with nothing."""
        self._listed: list[Question] = []
        self._seen: tuple[Question, ...] = ()
        self._accepted: tuple[int, list[Tile]] | None = None
        self._background = Background()
        queue.dropped.connect(self._forget)
        editor.undone.connect(self._return_to_undone_page)

    def show(self, contents: Contents | str) -> None:
        """Start on the first page of other contents."""
        listed: list[Question] = []
        if contents is Contents.SIMILAR:
            self._find_similar()
        elif contents is Contents.SELECTION:
            listed = self._selected()
        elif isinstance(contents, str):
            listed = self._members(contents)
        self._forget()
        self.contents, self._listed = contents, listed
        if contents is not Contents.SIMILAR:
            self.turn()
        self.opened.emit()

    def turn(self) -> None:
        """Go to the next page, and store nothing of this one."""
        self._seen += tuple(tile.question for tile in self.tiles)
        self._set([], is_loaded=False)
        if self.contents in _TOPICS:
            self._queue.ask(self.size, _TOPICS[self.contents], self._seen, partial(self._fill, self.contents))
        else:
            questions, self._listed = self._listed[: self.size], self._listed[self.size :]
            self._fill(self.contents, questions)

    def accept(self) -> None:
        """Store every stamp's answer as one undo step, and go to the next page."""
        if self.tiles and (project := self._controller.project):
            count = store_answers(project, {tile.question: tile.answer for tile in self.tiles})
            self._accepted = (project.labels.edits_made(), self.tiles) if count else None
            corrected = sum(tile.is_corrected for tile in self.tiles)
            inform(f"Stored {counted(count, 'label')}, with {counted(corrected, 'correction')}.")
            self._controller.overlays.load_labels()
            self.turn()

    def _fill(self, contents: Contents | str, questions: list[Question]) -> None:
        project, image, frame = self._controller.project, self._controller.image, self._controller.frame
        if project and contents == self.contents:
            known = {image.id: frame.good_pixels} if image and frame else {}
            self._background.run(partial(_tiles, project, questions, known), self._set)

    def _set(self, tiles: list[Tile], is_loaded: bool = True) -> None:
        self._background.cancel()
        self.tiles, self.hovered, self.is_loaded = tiles, None, is_loaded
        self.changed.emit()

    def _forget(self) -> None:
        self.contents, self._listed, self._seen, self._accepted = Contents.QUEUE, [], (), None
        self._set([], is_loaded=False)

    def _return_to_undone_page(self) -> None:
        project = self._controller.project
        if project and self._accepted and project.labels.edits_made() < self._accepted[0]:
            tiles, self._accepted = self._accepted[1], None
            self._listed = [tile.question for tile in self.tiles] + self._listed
            self._seen = self._seen[: -len(tiles)]
            self._set(tiles)

    def _selected(self) -> list[Question]:
        found, selection = self._controller.overlays.detections, self._editor.selection[:_MOST_LISTED]
        if not (found and selection):
            raise NovaError("Select some sources first: Ctrl-drag a box on the image, or draw a lasso in the plot.")
        rows = np.flatnonzero(np.isin(found.scored.x + 1j * found.scored.y, selection.x + 1j * selection.y))
        return self._questions(rows, "selected", with_classes=any(self._classifying.counts.values()))

    def _members(self, name: str) -> list[Question]:
        """List the image's unlabelled sources of a class, the surest first."""
        overlays, result = self._controller.overlays, self._classifying.result
        if not (result and (found := overlays.detections) and overlays.labels):
            raise NovaError("The sources of this image have not been classified yet.")
        rows = np.flatnonzero(found.scored.score >= found.threshold)
        label = labels_of(found.accepted, overlays.labels)
        is_open = np.append(overlays.labels.is_source & (overlays.labels.class_names == ""), True)[label]
        rows = rows[is_open & (result.names[rows] == name)]
        rows = rows[np.argsort(-result.probability[rows], kind="stable")]
        return self._questions(rows[:_MOST_LISTED], f"classified as {name}", with_classes=True)

    def _questions(self, rows: Integers, reason: str, with_classes: bool) -> list[Question]:
        """Make questions of rows of the scored detections on show."""
        image, found, result = self._controller.image, self._controller.overlays.detections, self._classifying.result
        if not (image and found):
            return []
        questions = []
        for row, (x, y, a, b, theta) in zip(rows, found.scored[rows].columns.T.tolist(), strict=True):
            classes = self._every_class(result.ranked(row)) if result and with_classes else ()
            questions.append(Question(image.id, x, y, (a, b, theta), found.scored.score[row], True, reason, classes))
        return questions

    def _every_class(self, first: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*first, *self._classifying.colours]))

    def _find_similar(self) -> None:
        overlays, source = self._controller.overlays, self._editor.focus
        if not (overlays.analysis and source):
            raise NovaError("Click or Ctrl-click a source first, to see more like it.")
        job = FindSimilar(overlays.analysis.project, overlays.analysis.image.id, (source.x[0], source.y[0]))
        self._controller.jobs.submit(job, partial(self._take_similar, self._likewise(source)))

    def _likewise(self, source: Sources) -> Callable[[Question], Question]:
        """Return the function that proposes this source's own label for a look-alike."""
        labels = self._controller.overlays.labels
        if not labels or (row := labels_of(source, labels)[0]) < 0 or labels.verdicts[row] == Verdict.UNSURE:
            return lambda question: question
        classes = self._every_class((str(labels.class_names[row]),)) if labels.class_names[row] else ()
        return partial(replace, is_source=bool(labels.is_source[row]), classes=classes)

    def _take_similar(self, likewise: Callable[[Question], Question], questions: list[Question]) -> None:
        if self.contents is Contents.SIMILAR:
            self._listed = [likewise(question) for question in questions]
            self.turn()


def _tiles(project: Project, questions: list[Question], known: dict[int, Floats]) -> list[Tile]:
    """Cut the stamps, reading each image that is not on show once, and holding one at a time."""
    stamps: dict[Question, Stamp] = {}
    for image in {question.image for question in questions}:
        pixels = known[image] if image in known else project.images.get(image).read().good_pixels
        stamps |= {each: Stamp.cut(pixels, each.ellipse) for each in questions if each.image == image}
    return [Tile(question, stamps[question], possible_answers(question)[0]) for question in questions]
