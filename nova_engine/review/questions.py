"""Choosing the next questions from a pool of cases and the answers so far. It is quick, and needs no torch."""

from collections import Counter
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from nova_engine.classification.classifier import Classifier
from nova_engine.classification.features import snr_of
from nova_engine.classification.training import classify
from nova_engine.display.quadrants import FOUR_QUADRANTS, Quadrant
from nova_engine.geometry.ellipses import Ellipses, Floats, Integers, Mask
from nova_engine.label_files.rows import AUDIT_REASON
from nova_engine.project.project import Project
from nova_engine.review.cases import Cases, Reason, visibility
from nova_engine.review.pool import Answers, Pool
from nova_engine.review.ranking import chance_of_mistake, likeness, spread_out

AUDIT_EVERY = 10
"""One question in this many is about a detection drawn at random."""
RECENT = 20
"""The number of latest answers that show what the user is working on, and whether answers still help."""
_CLASS_SHARE = (0.25, 0.9)
"""Once there are class labels, the share of class questions follows that of recent answers, within these limits."""
_RAISED = 2.0
"""A case whose chance the answers have raised by this factor is asked about as a look-alike."""
_FEW_MISTAKES = 2
"""With fewer mistakes than this among `RECENT` questions, answering is no longer worth the time."""
_PROBABLY_RIGHT = 0.1
"""A detection with a lower chance of being a mistake is described as probably right."""
_CLASSIFIABLE_SNR = 11.0
"""It takes about twice the S/N to judge a source's shape as to see that it is there."""
_NOVELTY = 0.3
"""The worth of a source that is unlike every labelled one, against 1 for a tie between two classes."""
_CLASS_REPEAT_PENALTY = 0.9
"""One class label settles its look-alikes, so class questions are spread far more than the others."""


class Topic(StrEnum):
    """What the queue asks about."""

    ALL = "all"
    MISTAKES = "mistakes"
    CLASSES = "classes"


@dataclass(frozen=True)
class Question:
    """A place to look at, on the image with this id, at a 0-based position."""

    image: int
    x: float
    y: float
    shape: tuple[float, float, float]
    """a, b and theta."""
    score: float
    is_source: bool
    """Nova's own answer."""
    reason: str
    classes: tuple[str, ...] = ()
    """If the question is about the class, the classes from the likeliest down."""

    @property
    def ellipse(self) -> Ellipses:
        """The case's ellipse."""
        return Ellipses.of(self.x, self.y, *self.shape)

    @property
    def place(self) -> tuple[int, float, float]:
        """The image and the position, which identify the case."""
        return self.image, self.x, self.y


@dataclass(frozen=True)
class Queue:
    """The next questions, with advice."""

    questions: list[Question]
    worth_visiting: tuple[int, Quadrant] | None
    """The image and quadrant, of those not done, with the most likely mistakes."""
    progress: str
    """Whether answers about real or not are still helping. It is empty while there are too few to tell."""


def question_at(cases: Cases, row: int, reason: str, classes: tuple[str, ...] = ()) -> Question:
    """Make a question of one case."""
    x, y, a, b, theta = cases[[row]].columns[:, 0].tolist()
    score, listed = float(cases.score[row]), bool(cases.listed[row])
    return Question(int(cases.image[row]), x, y, (a, b, theta), score, listed, reason, classes)


def next_questions(
    project: Project,
    pool: Pool,
    count: int,
    classifier: Classifier | None = None,
    topic: Topic = Topic.ALL,
    asked: tuple[Question, ...] = (),
) -> Queue:
    """Rank a pool's open cases by the project's labels, and return the first `count` that are not among `asked`."""
    cases, answers = pool.cases, Answers.read(project, pool.cases)
    answered, corrections = answers.answered, answers.corrections(cases)
    chance = chance_of_mistake(cases, cases[answered], corrections[answered])
    worth = chance * visibility(cases.snr)

    turns = [turn for turn in range(count) if (len(asked) + turn) % AUDIT_EVERY == AUDIT_EVERY // 2]
    audits = _audits(project, pool.audits, len(turns), asked) if topic is not Topic.CLASSES else []
    is_open = answers.is_open & ~_among(cases, (*asked, *audits))
    share = {Topic.MISTAKES: 0.0, Topic.CLASSES: 1.0}.get(topic, _class_share(answers) if classifier else 0.0)
    # The questions are numbered from the first one asked, so that the share holds however few are wanted at a time.
    numbers = len(answered) + np.arange(count - len(audits) + 1)
    about_class = np.diff(np.floor(numbers * share)) > 0
    of_classes = _class_questions(cases, answers, is_open & (chance < 0.5), classifier, int(about_class.sum()))
    rows = np.flatnonzero(is_open & ~_among(cases, tuple(of_classes)))
    wanted = 0 if topic is Topic.CLASSES else len(about_class) - len(of_classes)
    of_mistakes = [
        question_at(cases, row, _reason(cases, row, chance[row]))
        for row in rows[spread_out(worth[rows], cases.features[rows], wanted)].tolist()
    ]
    questions = []
    for is_class in about_class:
        if waiting := (of_classes or of_mistakes) if is_class else (of_mistakes or of_classes):
            questions.append(waiting.pop(0))
    for turn, audit in zip(turns, audits, strict=False):
        questions.insert(turn, audit)
    open_worth = worth * answers.is_open
    recent = corrections[answered[answers.class_name[answered] == ""][-RECENT:]]
    return Queue(questions, _worth_visiting(project, cases, open_worth), _progress(recent, open_worth))


def _among(cases: Cases, questions: tuple[Question, ...]) -> Mask:
    """Return which cases these questions are about."""
    places = {question.place for question in questions}
    return np.array(
        [place in places for place in zip(cases.image.tolist(), cases.x.tolist(), cases.y.tolist(), strict=True)], bool
    )


def _audits(project: Project, drawn: Cases, count: int, asked: tuple[Question, ...]) -> list[Question]:
    by_image = np.argsort(drawn.image, kind="stable")
    rows = np.sort(by_image[Answers.read(project, drawn[by_image]).is_open & ~_among(drawn[by_image], asked)])
    return [question_at(drawn, row, AUDIT_REASON) for row in rows[:count].tolist()]


def _class_share(answers: Answers) -> float:
    recent = answers.class_name[answers.answered[-RECENT:]] != ""
    return float(np.clip(recent.mean() if len(recent) else 0, *_CLASS_SHARE))


def _class_questions(
    cases: Cases, answers: Answers, is_open: Mask, classifier: Classifier | None, count: int
) -> list[Question]:
    """Ask about the visible detections whose two likeliest classes are closest, and that are unlike those labelled."""
    rows: Integers = np.flatnonzero(is_open & cases.listed)
    if not count or not len(rows):
        return []
    features = cases.features[rows]
    found = classify(classifier, features)
    second, first = np.sort(np.pad(found.probabilities, ((0, 0), (1, 0))))[:, -2:].T
    novelty = 1 - likeness(features, cases.features[answers.class_name != ""]).max(1, initial=0)
    worth = (1 - first + second + _NOVELTY * novelty) * visibility(snr_of(features), _CLASSIFIABLE_SNR)
    questions = []
    for each in spread_out(worth, features, count, _CLASS_REPEAT_PENALTY):
        classes = found.ranked(each)
        questions.append(question_at(cases, int(rows[each]), f"which class: {' or '.join(classes[:2])}?", classes))
    return questions


def _reason(cases: Cases, row: int, chance: float) -> str:
    if chance > _RAISED * cases.chance[row]:
        return (
            "detected, but like one that you rejected"
            if cases.listed[row]
            else "possible miss: like one that you marked"
        )
    if cases.listed[row] and cases.chance[row] < _PROBABLY_RIGHT:
        return "detected, and probably right"
    return Reason(cases.reason[row]).words


def _worth_visiting(project: Project, cases: Cases, worth: Floats) -> tuple[int, Quadrant] | None:
    totals = Counter[tuple[int, Quadrant]]()
    for image in project.images.all():
        if (own := cases.image == image.id).any():
            for quadrant in (each for each in FOUR_QUADRANTS if not image.is_done(each)):
                totals[image.id, quadrant] = worth[own][quadrant.holds(cases.centres[own], image.shape)].sum()
    return totals.most_common(1)[0][0] if +totals else None


def _progress(recent: Mask, worth: Floats) -> str:
    """Judge by the mistakes that the latest answers found, and by those that the next are expected to find."""
    if len(recent) < RECENT:
        return ""
    found, expected = int(recent.sum()), float(np.sort(worth)[-RECENT:].sum())
    told = f"Your last {RECENT} answers corrected {found} of the model's decisions."
    if (found + expected) / 2 < _FEW_MISTAKES:
        return f"{told} More answers have stopped helping, so you can stop here."
    return f"{told} The next {RECENT} should find about {max(round(expected), 1)} more, so answers still help."
