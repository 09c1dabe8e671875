"""The tab for the review queue."""

from functools import partial

from nova_engine.project.labels import Verdict
from nova_engine.review.queue import precision
from nova_napari.widgets.inspector import Inspector
from nova_napari.widgets.section import Parts, Section, button, enable, note


class ReviewTab(Section):
    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        reviewer = self.reviewer
        self.next = button("Next case (G)", partial(reviewer.step, 1))
        self.back = button("Back (0)", partial(reviewer.step, -1))
        self.answers = {
            verdict: button(f"{verdict.title()} ({key})", partial(reviewer.answer, verdict))
            for verdict, key in zip(Verdict, "JKU", strict=True)
        }
        self.reason, self.precision, self.inspector = note(), note(), Inspector(parts)
        self.visit, self.suggestion = button("Go there", reviewer.visit), note()
        for row in (
            [self.back, self.next],
            [self.reason],
            [self.inspector],
            self.answers.values(),
            [self.precision],
            [self.suggestion, self.visit],
        ):
            self.add_row(*row)
        for signal in (reviewer.changed, self.editor.changed):
            self.follow(signal)

    def refresh(self) -> None:
        reviewer, project, case = self.reviewer, self.controller.project, self.reviewer.question
        enable(self.next, self.no_image, "Go to the place where your verdict tells most")
        enable(
            self.back,
            None if reviewer.place > 0 else "There is no case before this one.",
            "Go back, to look or to answer again",
        )
        for answer in self.answers.values():
            enable(answer, None if case else "Go to a case first.", "Answer, and go to the next case")
        enable(self.visit, None if reviewer.worth_visiting else "Go to a case first.", "Show that quadrant")
        idle = "The queue goes through the places in the whole project that the model would learn most from."
        self.reason.setText(f"Case {reviewer.place + 1} of {len(reviewer.questions)}: {case.reason}." if case else idle)
        self.precision.setText(precision(project) if project else "")
        visit = reviewer.worth_visiting
        self.suggestion.setText(
            f"Most worth a visit: {project.images.get(visit[0]).name}, {visit[1].value.lower()}"
            if project and visit
            else ""
        )
