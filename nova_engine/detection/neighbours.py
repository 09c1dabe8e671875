"""How far a detection's neighbours could account for it."""

import numpy as np

from nova_engine.geometry.ellipses import Ellipses, Floats, Integers, Mask
from nova_engine.geometry.matching import points_inside

_BLEND_SIGMAS = 4.0
"""A source mimics nothing that is further from it than this."""
_WING_SIGMAS = (5.0, 25.0)
"""How far the wings of the faintest and of the brightest source are followed."""


def neighbour_evidence(seen: Ellipses, core: float, flux: Floats, peak: Floats, is_galaxy: Mask) -> dict[str, Floats]:
    """Describe the neighbours of each source.

    `peak` is in sigmas of the noise. `core` is the share of a star's width that counts for its overlap with another.
    """
    peak = peak + 0.1
    reach = np.clip(2 * peak**0.25, *_WING_SIGMAS)
    holder, held, radius = points_inside(seen.grown(reach), seen.centres)
    holder, held, sigmas = (each[holder != held] for each in (holder, held, radius * reach[holder]))
    blended = (sigmas <= _BLEND_SIGMAS * core) & (flux[holder] > flux[held])
    independence = _independence(seen.grown(core), holder[blended], held[blended])
    return {"independence": independence, **_brightest_neighbour(peak, is_galaxy, holder, held, sigmas)}


def _independence(seen: Ellipses, bright: Integers, faint: Integers) -> Floats:
    """Return the share of each source's S/N that its brighter neighbours cannot mimic by moving and brightening."""
    moments, size = seen.moments, seen.size
    joint = Ellipses.from_moments(seen.x[bright], seen.y[bright], moments[:, bright] + moments[:, faint])
    squared = np.square(joint.along_axes(np.arange(len(joint)), seen.x[faint], seen.y[faint])).sum(0)
    # The squared correlation of two Gaussians, and that of one with the other's gradient.
    overlap = (2 * size[bright] * size[faint] / joint.size**2) ** 2 * np.exp(-squared) * (1 + squared)
    return np.exp(np.bincount(faint, np.log1p(-overlap.clip(max=0.9999)), len(seen)) / 2)


def _brightest_neighbour(
    peak: Floats, is_galaxy: Mask, holder: Integers, held: Integers, sigmas: Floats
) -> dict[str, Floats]:
    """Describe the neighbour whose wings are brightest at each source, since a poor model of it leaves false peaks."""
    ratio = np.log(peak[holder] / peak[held])
    wing = ratio - 2.5 * np.log1p(sigmas**2 / 4)  # That of a Moffat profile.
    brightest = np.full(len(peak), -np.inf)
    np.maximum.at(brightest, held, wing)
    pairs = np.flatnonzero(wing == brightest[held])
    alone = {"neighbour_light": -8.0, "neighbour_distance": 3.0, "neighbour_ratio": 0.0, "neighbour_is_galaxy": 0.0}
    values = np.outer(list(alone.values()), np.ones(len(peak)))
    measured = wing.clip(-8, 6), np.log(sigmas + 0.2), ratio.clip(-3, 10), is_galaxy[holder]
    values[:, held[pairs]] = [each[pairs] for each in measured]
    return dict(zip(alone, values, strict=True))
