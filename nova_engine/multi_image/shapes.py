"""The intrinsic shapes of listed sources, and their unlisted neighbours, from a fit of one image."""

from dataclasses import replace

import numpy as np

from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses, Floats, Mask
from nova_engine.geometry.matching import inside_any
from nova_engine.geometry.moments import adaptive_moments
from nova_engine.multi_image.pairing import mutual_pairs
from nova_engine.multi_image.star_field import LOWEST_SNR, StarField, find_peaks
from nova_engine.photometry.profiles import Profiles
from nova_engine.photometry.scene import Scene, fit_scene

OWN_SIGMAS = 2.5
"""A peak within this many sigmas of a listed source is that source, or a clump of it."""


def fit_shapes(exposure: Exposure, field: StarField, seen: Ellipses) -> tuple[Profiles, Profiles]:
    """Return the profiles of the sources at their given centres, and those of the image's other sources.

    The axes of `seen` are NaN where they are unknown. A source is taken for a point unless it is clearly a galaxy.
    """
    start, others = _first_guesses(exposure, field, seen)
    rows = np.flatnonzero(np.isfinite(start.a) & field.holds(start.centres))
    if not len(rows) + len(others):
        return Profiles.stars(seen.x, seen.y), Profiles.empty()
    known = Profiles.guess(exposure, Ellipses.join([start[rows], others]))
    scene = fit_scene(exposure, Profiles.join([known, _hidden_stars(exposure, known)]))
    own, neighbours = scene.profiles[: len(rows)], scene.profiles[len(rows) :]
    # A profile that has moved away belongs to a galaxy beside the listed place.
    stayed = np.hypot(*(own.centres - seen.centres[rows]).T) < np.maximum(field.fwhm, own.size) / 2
    shape, index = np.zeros((3, len(seen))), np.full(len(seen), np.nan)
    shape[:, rows] = own.a, own.b, own.theta
    index[rows] = np.where(_is_clear(scene)[: len(rows)] & stayed, own.index, np.nan)
    return Profiles.of_shapes(Ellipses(seen.x, seen.y, *shape), index), neighbours[neighbours.flux > 0]


def _first_guesses(exposure: Exposure, field: StarField, seen: Ellipses) -> tuple[Ellipses, Ellipses]:
    """Return the listed sources with axes where the image shows light, and the peaks that are not in the list.

    A place with no light keeps its NaN and stays out of the fit, which would move it onto the noise.
    """
    sigma = exposure.psf.star.size[0]
    peaks = Ellipses.circles(field.stars, sigma)
    if len(peaks):
        peaks = replace(adaptive_moments(exposure.snr_image, peaks), x=peaks.x, y=peaks.y)
    rows, partners = mutual_pairs(seen.centres, peaks.centres, field.fwhm)
    unknown = np.isnan(seen.a[rows])
    start = seen.with_geometry(peaks[partners[unknown]], rows[unknown])
    listed = inside_any(start[np.isfinite(start.a + start.x)].grown(OWN_SIGMAS), peaks.centres)
    listed[partners] = True
    # A source on the flank of a brighter one has no peak of its own.
    if len(peaks) and len(peakless := np.flatnonzero(np.isnan(start.a) & field.holds(start.centres))):
        trial = fit_scene(exposure, _stars(np.vstack([start.centres[peakless], peaks.centres])), hold=True)
        shining = peakless[_is_clear(trial)[: len(peakless)]]
        start = start.with_geometry(Ellipses.circles(start.centres[shining], sigma), shining)
    return start, peaks[~listed]


def _hidden_stars(exposure: Exposure, known: Profiles) -> Profiles:
    """Return the peaks that are left once the known sources are fitted, and are no part of any of them."""
    scene = fit_scene(exposure, known, quick=True, images=["residual_snr"])
    peaks, _ = find_peaks(np.nan_to_num(scene.images["residual_snr"]), exposure.psf.star.size[0])
    return _stars(peaks[~inside_any(scene.profiles.as_seen(exposure.psf).grown(OWN_SIGMAS), peaks)])


def _stars(points: Floats) -> Profiles:
    return Profiles.stars(points[:, 0], points[:, 1])


def _is_clear(scene: Scene) -> Mask:
    return scene.flux > LOWEST_SNR * scene.flux_error
