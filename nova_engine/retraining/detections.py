"""What a model lists on a patch, and how that agrees with the labels and with another model."""

from dataclasses import dataclass, field, replace

import numpy as np

from nova_engine.detection.search import find_sources
from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses, Floats, Mask
from nova_engine.geometry.matching import inside_any, pair_up, unpaired
from nova_engine.network.encoding import CLICK_SCATTER, claim, cores
from nova_engine.network.model import Model
from nova_engine.retraining.patches import Patch
from nova_engine.sources import Sources


@dataclass(frozen=True, eq=False)
class CachedModel:
    """A model at the project's threshold, which searches each exposure only once."""

    model: Model
    project_threshold: float | None
    _found: dict[Exposure, Sources] = field(default_factory=dict, init=False, repr=False)

    @property
    def threshold(self) -> float:
        """The project's threshold, or the model's own if the project has none."""
        return self.model.threshold if self.project_threshold is None else self.project_threshold

    def scored(self, patch: Patch, exposure: Exposure | None = None) -> Sources:
        """Return all that the model notices on a patch, or on an `exposure` of it with injected stars."""
        if (exposure := exposure or patch.exposure) not in self._found:
            self._found[exposure] = find_sources(self.model, exposure, scale=patch.scale)
        return self._found[exposure]

    def listed(self, patch: Patch, exposure: Exposure | None = None) -> Sources:
        """Return the detections that reach the threshold."""
        found = self.scored(patch, exposure)
        return found[found.score >= self.threshold]

    def is_right(self, patch: Patch) -> Mask:
        """Return for each label whether the model agrees: it lists a marked source, and nothing at a rejection."""
        found, right = self.listed(patch), np.empty(len(patch.labels), bool)
        is_unmarked, is_missed = unpaired(claim(found), patch.clicks[patch.is_source])
        right[patch.is_source], unmarked = ~is_missed, found[is_unmarked]
        on_centre = cores(unmarked).grown(np.minimum(1, CLICK_SCATTER / cores(unmarked).b), 1)
        right[~patch.is_source] = ~inside_any(on_centre, patch.clicks[~patch.is_source])
        return right


def changes(before: CachedModel, after: CachedModel, patch: Patch) -> tuple[Sources, Sources]:
    """Return the sources of a patch that are gained and that are lost. Each has the score that `before` gives it."""
    old, new = before.listed(patch), after.listed(patch)
    is_lost, is_gained = unpaired(claim(old), new.centres)
    gained, lost = new[is_gained], old[is_lost]
    scored = before.scored(patch)
    unlisted = scored[scored.score < before.threshold]
    gained = replace(gained, score=np.append(unlisted.score, 0)[pair_up(claim(unlisted), gained.centres)])
    return gained[patch.counts(gained)], lost[patch.counts(lost)]


def lacks_partner(sources: Ellipses, points: Floats) -> Mask:
    """Return which sources are left over when they are paired, one to one, with (x, y) points such as clicks."""
    return unpaired(claim(sources), points)[0]
