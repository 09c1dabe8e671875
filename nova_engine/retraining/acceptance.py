"""The acceptance test: an estimate, for one instrument, of how many errors a new model adds or removes.

Only the sources that are gained or lost matter. Each is real with the probability that the earlier model gave it, so by
default every change counts against the new model. Two kinds of evidence overrule that: the user's corrections, which
show what kinds of source they want more or fewer of, and injected stars, which show what happens to real ones.
"""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from scipy import special

from nova_engine.geometry.ellipses import Floats, Integers, Mask
from nova_engine.geometry.matching import inside_any, pair_up
from nova_engine.network.encoding import claim
from nova_engine.retraining.detections import CachedModel, changes, has_partner
from nova_engine.retraining.instruments import InjectedPatch
from nova_engine.retraining.kinds import STAR_KINDS, Intent, Kind, kinds_at
from nova_engine.retraining.patches import Patch
from nova_engine.sources import Sources

TOLERANCE = 0.3
"""The errors per 100 sources that a model may add and still pass. Training always moves a few marginal sources."""
LEAST_ODDS = 0.65
"""The earlier model is taken to be right with at least this probability, so that many marginal changes fail too."""
CORRECTION_CREDIT = 0.25
"""A correction that the model now gets right counts for this much, since it may have been learned by heart."""


@dataclass(frozen=True)
class Tally:
    """What changed between two models on some patches. Each array has one number for each `Kind`."""

    listed: Floats
    """The sources that the earlier model lists."""
    gained: Floats
    """The unlabelled sources that only the new model lists."""
    lost: Floats
    real_gained: Floats
    """How many of the gained sources are real, going by the earlier model's scores."""
    real_lost: Floats
    injected_found: Floats
    """The injected stars that the earlier model finds."""
    injected_gained: Floats
    injected_lost: Floats
    duplicates_removed: float
    """By how many the further detections that injected stars cause, such as those of their ghosts, have fallen."""
    labels_mended: float
    labels_broken: float

    @classmethod
    def of(cls, before: CachedModel, after: CachedModel, tests: list[tuple[Patch, InjectedPatch | None]]) -> Self:
        """Run both models on patches, with and without injected stars, and add up the changes."""
        rows = [_on_patch(before, after, patch) | _on_injection(before, after, stars) for patch, stars in tests]
        return cls(**{field.name: sum(row[field.name] for row in rows) for field in fields(cls)})  # type: ignore[arg-type]

    def errors_by_kind(self, intent: Intent) -> tuple[Floats, Floats]:
        """Return the errors that the gained sources add, and those that the lost ones add. Both may be negative."""
        real_gained, real_lost = self.real_gained.copy(), self.real_lost.copy()
        for kind in STAR_KINDS:
            # Real stars come and go as the injected ones do. Both counts are moved by a sigma to the safe side.
            per_star = self.listed[kind] / (self.injected_found[kind] + 1)
            gained, lost = self.injected_gained[kind], self.injected_lost[kind]
            if kind != Kind.FAINT:  # A lower limit of detection gains injected stars and peaks of the noise alike.
                real_gained[kind] = max(
                    real_gained[kind], min(per_star * (gained - np.sqrt(gained)), self.gained[kind])
                )
            if kind not in intent.wanted_stars:
                real_lost[kind] = 0
            elif kind in intent.removed:
                real_lost[kind] = min(per_star * (lost + np.sqrt(lost) + 1), real_lost[kind])
        for kind in intent.removed.difference(STAR_KINDS):
            real_lost[kind] = 0
        for kind in intent.added:
            real_gained[kind] = self.gained[kind]
        if real_lost.sum() > 0:
            real_lost *= max(0, 1 - self._real_duplicates_removed / real_lost.sum())
        return self.gained - 2 * real_gained, 2 * real_lost - self.lost

    def added_errors(self, intent: Intent) -> float:
        """Return the estimated change in the errors per 100 sources. It is negative for a better model."""
        errors = np.sum(self.errors_by_kind(intent)) + self.labels_broken - CORRECTION_CREDIT * self.labels_mended
        return float(100 * errors / max(self.listed.sum(), 1))

    def worst_change(self, intent: Intent) -> str:
        """Describe the change that counts most against the new model."""
        errors = np.array(self.errors_by_kind(intent))
        if self.labels_broken > errors.max():
            return "gets labels wrong that were right before"
        is_loss, kind = np.unravel_index(errors.argmax(), errors.shape)
        if is_loss:
            return f"loses {Kind(kind).plural} that seem to be real ({self.lost[kind]:.0f} of {self.listed[kind]:.0f})"
        return f"adds {Kind(kind).plural} that your labels do not ask for ({self.gained[kind]:.0f})"

    @property
    def _real_duplicates_removed(self) -> float:
        """The false detections beside real stars that have gone, scaled from those beside the injected ones."""
        removed = max(self.duplicates_removed, 0)
        per_star = self.listed[list(STAR_KINDS)].sum() / (self.injected_found.sum() + removed + 1)
        return float(per_star * max(removed - 2 * np.sqrt(removed), 0))


def _on_patch(before: CachedModel, after: CachedModel, patch: Patch) -> dict[str, Floats | float]:
    def by_kind(sources: Sources, weights: Floats | None = None) -> Floats:
        return _per_kind(kinds_at(patch.exposure, sources.centres), weights)

    def probability(sources: Sources) -> Floats:
        """Shift the odds so that a source at the threshold is as likely to be wanted as not."""
        return special.expit(special.logit(sources.score) - special.logit(np.clip(before.threshold, 1e-3, 1 - 1e-3)))

    gained, lost = (each[~has_partner(each, patch.clicks)] for each in changes(before, after, patch))
    listed, own = before.listed(patch), patch.counts(patch.labels)
    was_right, is_right = before.is_right(patch)[own], after.is_right(patch)[own]
    return {
        "listed": by_kind(listed[patch.counts(listed)]),
        "gained": by_kind(gained),
        "lost": by_kind(lost),
        "real_gained": by_kind(gained, probability(gained).clip(max=1 - LEAST_ODDS)),
        "real_lost": by_kind(lost, probability(lost).clip(min=LEAST_ODDS)),
        "labels_mended": float((is_right & ~was_right).sum()),
        "labels_broken": float((was_right & ~is_right).sum()),
    }


def _on_injection(
    before: CachedModel, after: CachedModel, injection: InjectedPatch | None
) -> dict[str, Floats | float]:
    kinds, (was_found, is_found), duplicates = np.empty(0, int), np.empty((2, 0), bool), 0
    if injection:
        (was_found, earlier), (is_found, now) = (_recovered(model, injection) for model in (before, after))
        kinds, duplicates = injection.kinds, earlier - now
    return {
        "injected_found": _per_kind(kinds[was_found]),
        "injected_gained": _per_kind(kinds[is_found & ~was_found]),
        "injected_lost": _per_kind(kinds[was_found & ~is_found]),
        "duplicates_removed": duplicates,
    }


def _recovered(model: CachedModel, injection: InjectedPatch) -> tuple[Mask, int]:
    """Return which injected stars a model finds, and how many further detections they cause."""
    found, plain = model.listed(injection.patch, injection.exposure), model.listed(injection.patch)
    is_found = pair_up(claim(found), injection.stars.centres) >= 0
    further = found[~has_partner(found, injection.stars.centres)]
    further = further[~has_partner(further, plain.centres)]
    return is_found, int(inside_any(injection.footprints, further.centres).sum())


def _per_kind(kinds: Integers, weights: Floats | None = None) -> Floats:
    return np.bincount(kinds, weights, len(Kind)).astype(float)
