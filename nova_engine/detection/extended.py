"""Joining the sources of the coarse scales with the finer ones, so that a galaxy of any size is listed once."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import ndimage

from nova_engine.detection.parents import DiffuseLight
from nova_engine.detection.refinement import LARGEST_RATIO, refine
from nova_engine.detection.scales import coarse_scales, snr_image_at
from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses, Floats, Integers, Mask
from nova_engine.geometry.matching import pair_up
from nova_engine.geometry.moments import adaptive_moments, surroundings
from nova_engine.network.decoding import detections
from nova_engine.network.encoding import CLICK_SCATTER
from nova_engine.network.inference import scan
from nova_engine.network.model import Model
from nova_engine.sources import Sources

EXTENDED_SIGMA, THINNEST_SIGMA = 2.0, 0.9
"""The least size and minor axis, in binned pixels. A smaller source is measured better at the finer scale, and a
thinner one is a piece of a trail."""
LIKELY, CERTAIN = 0.7, 0.98
"""The confidence that an extended source needs with, and without, a peak of the light at its centre."""
_DETECTED, _NUCLEUS_SIGMAS = 0.5, 0.2
_AGREEMENT = 0.4
"""How far a measured centre, in sigmas, and the log of a measured size may be from the network's."""


def find_extended(model: Model, exposure: Exposure, main: float) -> Iterator[Sources]:
    """Yield, for each coarse scale, the sources that are wide even there, in the frame's own pixels."""
    for scale in coarse_scales(model, exposure, main):
        binned = snr_image_at(exposure, scale)
        found = refine(scan(model.network, binned, detections, _DETECTED), binned, EXTENDED_SIGMA / LARGEST_RATIO)
        wide = found[(found.size >= EXTENDED_SIGMA) & (found.b >= THINNEST_SIGMA) & (found.confidence > LIKELY)]
        if len(wide):
            yield wide[_is_peak(wide, binned) | (wide.confidence > CERTAIN)].rescaled(1 / scale)


def with_extended(found: Sources, extended: Sources, exposure: Exposure) -> Sources:
    """Put each extended source in place of the finer detections of its centre, and make it the parent of its clumps.

    One whose light is mostly that of the finer detections is a cluster or a blend, and is left out.
    """
    extended = replace(extended, id=found.id.max(initial=0) + 1 + np.arange(len(extended)))
    parent = found.parent.copy()
    is_real, is_replaced = np.zeros(len(extended), bool), np.zeros(len(found), bool)
    by_x = np.argsort(found.x)
    for row in range(len(extended)):
        light = DiffuseLight.round(source := extended[[row]], exposure)
        near = by_x[slice(*np.searchsorted(found.x, source.x + np.array([-1, 1]) * light.reach, sorter=by_x))]
        near = near[abs(found.y[near] - source.y) < light.reach]
        # A wide detection near the nucleus is the same light, seen through too small a window.
        central = light.sigmas(found[near]) < np.where(found.size[near] > 0.4 * source.size, 1, _NUCLEUS_SIGMAS)
        others = near[~central]
        if not light.is_made_of(detected := found[others[found.confidence[others] > _DETECTED]]):
            is_real[row], is_replaced[near[central]] = True, True
            parent[np.isin(parent, found.id[near[central]])] = source.id
            if light.is_clumpy(detected):
                parent[others[light.holds_as_clump(found[others])]] = source.id
                extended = extended.with_geometry(light.disc(), [row])
    return Sources.join([replace(found, parent=parent)[~is_replaced], extended[is_real]])


def extended_at(extended: Ellipses, points: Floats) -> Integers:
    """Return, for each (x, y) point, the row of the extended source on whose centre it lies, or -1."""
    return pair_up(extended.grown(_NUCLEUS_SIGMAS, CLICK_SCATTER), points)


def _is_peak(wide: Sources, binned: Floats) -> Mask:
    smooth = ndimage.grey_opening(np.nan_to_num(binned), 4)  # This takes off the stars.
    measured = adaptive_moments(smooth, wide, surroundings(smooth, wide, 3)[0], sigmas=3.5)
    shift = np.hypot(*(measured.centres - wide.centres).T) / wide.size
    return np.maximum(shift, abs(np.log(measured.size / wide.size))) < _AGREEMENT
