"""Storing the answers to questions, one at a time or a page at once."""

from collections.abc import Mapping
from typing import NamedTuple

from nova_engine.annotation.editing import label_positions
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.label_files.rows import AUDIT_REASON
from nova_engine.network.model_paths import model_checksum
from nova_engine.project.labels import Label, Verdict
from nova_engine.project.project import Project
from nova_engine.review.questions import Question


class Answer(NamedTuple):
    """A verdict, with the class of a source if that is given too."""

    verdict: Verdict
    class_name: str | None = None

    @property
    def words(self) -> str:
        """The answer as a caption."""
        return self.class_name or {Verdict.REJECT: "not a source"}.get(self.verdict, self.verdict.value)


def possible_answers(question: Question) -> list[Answer]:
    """Return the answers that a question can have, with Nova's own first, and then from the likeliest down."""
    sources = [Answer(Verdict.SOURCE, name) for name in question.classes] or [Answer(Verdict.SOURCE)]
    rejection = [Answer(Verdict.REJECT)]
    return [*(sources + rejection if question.is_source else rejection + sources), Answer(Verdict.UNSURE)]


def store_answers(project: Project, answers: Mapping[Question, Answer]) -> int:
    """Store answers as one undo step, and return how many labels changed."""
    model, labels = model_checksum(project.models.current()), []
    for image in sorted({question.image for question in answers}):
        questions = [question for question in answers if question.image == image]
        sources = Ellipses.join(question.ellipse for question in questions)
        positions = label_positions(project, project.images.get(image), sources)
        for question, (x, y) in zip(questions, positions.tolist(), strict=True):
            verdict, class_name = answers[question]
            audit = model if question.reason == AUDIT_REASON else None
            labels.append(Label(image, x, y, verdict, audit_of=audit, class_name=class_name))
    what = f"the answer '{next(iter(answers.values())).words}'" if len(answers) == 1 else f"{len(answers)} answers"
    return project.labels.add(labels, what)
