"""Counting, for the user's report, what a new model gets right and which sources it gains and loses."""

from collections import Counter

import numpy as np

from nova_engine.project.retrain_report import InstrumentReport, LabelReport
from nova_engine.retraining.detections import CachedModel, changes
from nova_engine.retraining.plan import TrainingPlan


def label_report(plan: TrainingPlan, base: CachedModel, in_use: CachedModel, new: CachedModel) -> LabelReport:
    """Count the labels that correct the base model, and how many of them each of the other two gets right."""
    rows = [np.empty((3, 0), bool)]
    for patch in (patch for patch in plan.patches if len(patch.labels)):
        own = patch.tile.holds(patch.labels.shifted(*patch.tile.corner))
        rows.append(np.array([model.is_right(patch)[own] for model in (base, in_use, new)]))
    at_base, before, after = np.concatenate(rows, axis=1)
    return LabelReport(
        trained_on=len(at_base),
        corrections=(~at_base).sum(),
        corrected_before=(~at_base & before).sum(),
        corrected=(~at_base & after).sum(),
        broken=(at_base & ~after).sum(),
    )


def instrument_reports(plan: TrainingPlan, in_use: CachedModel, new: CachedModel) -> tuple[InstrumentReport, ...]:
    """Count the sources that come and go on each instrument's tested patches."""
    reports = []
    for instrument, tests in plan.tests.items():
        before = 0
        gains: Counter[int] = Counter()
        losses: Counter[int] = Counter()
        for patch, _ in tests:
            gained, lost = changes(in_use, new, patch)
            before += int(patch.counts(in_use.listed(patch)).sum())
            gains[patch.image.id] += len(gained)
            losses[patch.image.id] += len(lost)
        image = max(gains, key=lambda image: gains[image] + losses[image])
        counts = {"before": before, "gained": gains.total(), "lost": losses.total()}
        reports.append(InstrumentReport(name=instrument.name, most_changed_image=image, **counts))
    return tuple(reports)
