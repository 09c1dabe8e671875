"""The acceptance test: an estimate, for one instrument, of how many errors a new model adds or removes.

Only the sources that are gained or lost matter. Each is real with the probability that the earlier model gave it, so by
default every change counts against the new model. Two kinds of evidence overrule that: the user's corrections, which
show what kinds of source they want more or fewer of, and injected stars, which show what happens to real ones.
"""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from scipy import special

from nova_engine.geometry.ellipses import Floats, Integers
from nova_engine.retraining.detections import CachedModel, changes, lacks_partner
from nova_engine.retraining.instruments import InjectedPatch
from nova_engine.retraining.kinds import STAR_KINDS, Intent, Kind, kinds_at
from nova_engine.retraining.patches import Patch
from nova_engine.sources import NO_ID, Sources

TOLERANCE = 0.3
"""The errors per 100 sources that a model may add if it learns a correction. That moves a few marginal sources too."""
LEAST_ODDS = 0.65
"""The earlier model is taken to be right with at least this probability, so that many marginal changes fail too."""
FAINT_CREDIT = 0.5
"""The gain of faint injected stars counts for this much, since a lower limit of detection also gains false sources."""
CORRECTION_CREDIT = 0.5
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
        return self.gained - 2 * self._wanted_gained(intent), 2 * self._wanted_lost(intent) - self.lost

    def added_errors(self, intent: Intent) -> float:
        """Return the estimated change in the errors per 100 sources. It is negative for a better model."""
        errors = np.sum(self.errors_by_kind(intent)) + self.labels_broken - CORRECTION_CREDIT * self.labels_mended
        return float(100 * errors / max(self.listed.sum(), 1))

    @property
    def tolerance(self) -> float:
        """The most errors per 100 that the new model may add. It may add none if it has mended no label."""
        return TOLERANCE if self.labels_mended else 0.0

    def worst_change(self, intent: Intent) -> str:
        """Describe the change that counts most against the new model."""
        errors = np.array(self.errors_by_kind(intent))
        if self.labels_broken > errors.max():
            return "gets labels wrong that were right before"
        is_loss, kind = divmod(int(errors.argmax()), len(Kind))
        if is_loss:
            return f"loses {Kind(kind).plural} that seem to be real ({self.lost[kind]:.0f} of {self.listed[kind]:.0f})"
        return f"adds {Kind(kind).plural} that your labels do not ask for ({self.gained[kind]:.0f})"

    def _wanted_gained(self, intent: Intent) -> Floats:
        """Estimate how many of the gained sources of each kind the user wants."""
        injected = self.injected_gained - np.sqrt(self.injected_gained)  # This errs by a sigma on the safe side.
        injected[Kind.FAINT] *= FAINT_CREDIT
        # A real star that was missed often looks like another kind, so the injected ones speak for all the kinds.
        share = min(float(injected @ self._real_per_injected / max(float(self.gained.sum()), 1)), 1.0)
        wanted = np.maximum(self.real_gained, share * self.gained)
        return np.where([kind in intent.added for kind in Kind], self.gained, wanted)

    def _wanted_lost(self, intent: Intent) -> Floats:
        """Estimate how many of the lost sources of each kind the user wants."""
        wanted = self.real_lost.copy()
        injected = self.injected_lost + np.sqrt(self.injected_lost) + 1  # This errs by a sigma on the safe side.
        for kind in Kind:
            if kind in intent.wanted_stars and kind in intent.removed:
                wanted[kind] = min(wanted[kind], injected[kind] * self._real_per_injected[kind])
            elif kind not in intent.wanted_stars and kind in {*intent.removed, *STAR_KINDS}:
                wanted[kind] = 0
        return wanted * max(0, 1 - self._real_duplicates_removed / max(float(wanted.sum()), 1))

    @property
    def _real_per_injected(self) -> Floats:
        """The number of real sources that each injected star of a kind stands for."""
        return self.listed / (self.injected_found + 1)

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

    gained, lost = (each[lacks_partner(each, patch.clicks)] for each in changes(before, after, patch))
    gained = gained[gained.parent == NO_ID]  # Clumps are listed only where the user has asked for them.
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
        (was_found, earlier), (is_found, now) = (injection.recovered_by(model) for model in (before, after))
        kinds, duplicates = injection.kinds, earlier - now
    return {
        "injected_found": _per_kind(kinds[was_found]),
        "injected_gained": _per_kind(kinds[is_found & ~was_found]),
        "injected_lost": _per_kind(kinds[was_found & ~is_found]),
        "duplicates_removed": duplicates,
    }


def _per_kind(kinds: Integers, weights: Floats | None = None) -> Floats:
    return np.bincount(kinds, weights, len(Kind)).astype(float)
