"""The cases of a whole project that the queue draws on, and the answers that the user has given to them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from nova_engine.classification.features import squared_distances
from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import Ellipses, Integers, Mask
from nova_engine.geometry.matching import inside_any
from nova_engine.network.encoding import CLICK_SCATTER
from nova_engine.progress import Notify, Progress
from nova_engine.project.analysis import Analysis
from nova_engine.project.curation import labels_of
from nova_engine.project.labels import AreaKind, ImageLabels, Verdict
from nova_engine.project.project import Project
from nova_engine.review.cases import Cases, cases_of, visibility
from nova_engine.review.ranking import MOST_ANSWERS

MOST_IMAGES = 100
"""Of a larger project, each queue draws on this many images."""
_POOL = 12_000
"""The number of cases that are ranked again after each answer."""
_MOST_SEEDS = 30
"""The look-alikes of this many of an image's latest corrections are sure of a place in the pool."""


@dataclass(frozen=True)
class Answers:
    """What the labels say about each of some cases."""

    label_id: Integers
    """The id of the case's label, which grows with time, or 0 if it has none."""
    verdict: NDArray[np.str_]
    class_name: NDArray[np.str_]
    is_open: Mask
    """Whether it can still be asked about: it has no label, and lies in no area."""

    @classmethod
    def read(cls, project: Project, cases: Cases) -> Self:
        """Read the labels of cases that are grouped by image."""
        ids, starts = np.unique(cases.image, return_index=True)
        parts = [
            _answers_on(project.labels.on(int(image)), cases[cases.image == image]) for image in ids[starts.argsort()]
        ]
        nothing = np.empty(0, int), np.empty(0, str), np.empty(0, str), np.empty(0, bool)
        return cls(*map(np.concatenate, zip(nothing, *parts, strict=True)))

    @property
    def answered(self) -> Integers:
        """The rows that have a label, oldest first. "Unsure" counts, since it shows a question that did not help."""
        rows = np.flatnonzero(self.label_id)
        return rows[np.argsort(self.label_id[rows])]

    def corrections(self, cases: Cases) -> Mask:
        """Return which cases the user has said that the model got wrong."""
        return np.where(cases.listed, self.verdict == Verdict.REJECT, self.verdict == Verdict.SOURCE)


@dataclass(frozen=True)
class Pool:
    """A project's cases, cut down to a number that can be ranked at once."""

    cases: Cases
    audits: Cases
    """Unlabelled detections in a random order. Every detection in the project is equally likely to be drawn."""

    @classmethod
    def gather(
        cls,
        project: Project,
        audits: int,
        rng: Generator,
        device: str,
        progress: Progress,
        notify: Notify,
        at_least: int = 0,
    ) -> Self:
        """Find the cases of a project's images, or of a random `MOST_IMAGES` of them, keeping `at_least` of each."""
        share = max(_POOL // max(min(len(project.images.all()), MOST_IMAGES), 1), at_least)
        kept, drawn, keys = [], [], [np.empty(0)]
        for cases in each_images_cases(project, rng, device, progress, notify):
            answers = Answers.read(project, cases)
            kept.append(cases[_most_useful(cases, answers, share, rng)])
            # Each detection gets a random key. Each image's lowest keys include the lowest of the whole project.
            rows = np.flatnonzero(cases.listed & answers.is_open)
            key = rng.random(len(rows))
            drawn.append(cases[rows[np.argsort(key)[:audits]]])
            keys.append(np.sort(key)[:audits])
        return cls(Cases.join(kept), Cases.join(drawn)[np.argsort(np.concatenate(keys))[:audits]])


def each_images_cases(
    project: Project, rng: Generator, device: str, progress: Progress, notify: Notify
) -> Iterator[Cases]:
    """Yield the cases of up to `MOST_IMAGES` images. One that cannot be read is left out, with a notice."""
    images, model = project.images.all(), project.models.current()
    images = [images[row] for row in np.sort(rng.permutation(len(images))[:MOST_IMAGES])]
    for done, image in enumerate(images):
        progress(done / len(images), f"Looking through {image.file_name}")
        try:
            yield cases_of(Analysis(project, image, model, device))
        except NovaError as error:
            notify(f"{error} It is left out.")


def _answers_on(labels: ImageLabels, cases: Cases) -> tuple[Integers, NDArray[np.str_], NDArray[np.str_], Mask]:
    # As in an export, a detection has the first claim on a label.
    row = np.full(len(cases), -1)
    row[cases.listed] = labels_of(cases[cases.listed], labels)
    row[~cases.listed] = np.where(np.isin(rest := labels_of(cases[~cases.listed], labels), row), -1, rest)
    # A click on a missed source settles the other guesses at that place, but not a detection beside it.
    settled = ~cases.listed & inside_any(Ellipses.circles(labels.points, CLICK_SCATTER), cases.centres)
    in_area = labels.within(AreaKind.REVIEWED, cases.centres) | labels.within(AreaKind.IGNORED, cases.centres)
    ids, verdicts = np.append(labels.ids, 0)[row], np.append(labels.verdicts, "")[row]
    return ids, verdicts, np.append(labels.class_names, "")[row], (row < 0) & ~settled & ~in_area


def _most_useful(cases: Cases, answers: Answers, count: int, rng: Generator) -> Integers:
    """Choose the latest answered cases, and in equal parts the likeliest mistakes, look-alikes, and any others."""
    rows = np.flatnonzero(answers.is_open)
    answered = answers.answered
    if len(rows) > count:
        likeliest = np.argsort(-(cases.chance * visibility(cases.snr))[rows])
        seeds = cases.features[answered[answers.corrections(cases)[answered]][-_MOST_SEEDS:]]
        alike = np.argsort(squared_distances(cases.features[rows], seeds).min(1)) if len(seeds) else likeliest
        in_turn = np.column_stack([likeliest, alike, rng.permutation(len(rows))]).ravel()
        rows = rows[in_turn[np.sort(np.unique(in_turn, return_index=True)[1])[:count]]]
    return np.union1d(rows, answered[-MOST_ANSWERS:])
