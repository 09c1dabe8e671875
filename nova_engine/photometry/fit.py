"""The fluxes of all the sources of a patch, from one simultaneous least-squares fit."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from nova_engine.background.level import local_level
from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.geometry.footprints import Footprints
from nova_engine.photometry.old_patch import Patch
from nova_engine.psf.model import REACH, Profiles, Psf

MODEL_ERROR = 0.02
"""The share of its light by which no pixel is trusted to follow the PSF. It weighs the fit, and is in no error."""
POSITION_PRIOR = 0.4
"""In sigmas: how far the detector's positions may be out."""


@dataclass(frozen=True)
class Fit:
    sources: Ellipses
    flux: Floats
    profiles: Profiles
    model: Floats
    residual: Floats
    """Zero where a pixel has no weight."""
    weight: Floats
    normal: sparse.csc_array
    sky: Floats | float
    """What was taken off besides the frame's own sky."""

    def moved_sources(self) -> Ellipses:
        """After a damped Gauss-Newton step of each centre, with a Gaussian's gradient."""
        pixels, x, y = self.profiles.pixels, self.profiles.x, self.profiles.y
        light = self.profiles.share * pixels.each(self.flux.clip(0).astype(np.float32)) * np.exp(-(x**2 + y**2) / 30)
        weight = pixels.values_in(self.weight)
        residual = pixels.values_in(self.residual)
        steps = []
        for slope in (light * x, light * y):
            pull, stiffness = (pixels.sums(weight * slope * term) for term in (residual, slope))
            steps.append((0.8 * pull / (stiffness + POSITION_PRIOR**-2)).clip(-0.3, 0.3) * self.sources.size)
        return self.sources.shifted(*steps)

    def flux_error(self, variance: Floats) -> Floats:
        """The noise under each source's own weights, raised by how little it differs from its neighbours."""
        pixels, own = self.profiles.pixels, self.normal.diagonal()
        weighted = self.profiles.share * pixels.values_in(self.weight)
        alone = pixels.sums(weighted**2 * pixels.values_in(variance)) / own**2
        shared = (self.normal.power(2) @ (1 / own)) / own - 1
        return np.sqrt(alone / (1 - shared).clip(0.02))


def fit_fluxes(patch: Patch, sources: Ellipses, psf: Psf, sky: Floats | float = 0.0) -> Fit:
    """With the centres and shapes held. Saturated pixels count for nothing."""
    usable = ~np.isnan(patch.light) & ~patch.saturated
    light = np.where(usable, patch.light - sky, 0).astype(np.float32, copy=False)
    weight = usable / (patch.total_variance + (MODEL_ERROR * light) ** 2 + 1e-12)
    # A faint source's wings are lost in the noise, and need no pixels.
    peak = np.nan_to_num(sources.values_in(patch.light) / np.sqrt(sources.values_in(patch.variance) + 1e-12), nan=1e4)
    profiles = psf.profiles(sources, light.shape, np.clip(2 + 0.9 * np.log(peak.clip(1)), 3, REACH))
    pixels = profiles.pixels
    root = np.sqrt(profiles.pixels.values_in(weight))
    design = (profiles.share * root).astype(float)
    normal = _normal_matrix(pixels, design)
    flux = np.atleast_1d(spsolve(normal, pixels.sums(design * root * pixels.values_in(light)), "MMD_AT_PLUS_A"))
    model = profiles.image(flux)
    return Fit(sources, flux, profiles, model, (light - model) * usable, weight, normal, sky)


def _normal_matrix(pixels: Footprints, design: Floats) -> sparse.csc_array:
    """Only the pixels that sources share go through the sparse product."""
    last = np.empty(math.prod(pixels.shape), np.int32)
    last[pixels.pixel] = entry = np.arange(len(design), dtype=np.int32)
    standing_for = last[pixels.pixel]
    is_shared = standing_for != entry
    is_shared[standing_for[is_shared]] = True
    shared = np.flatnonzero(is_shared)
    place = is_shared.cumsum(dtype=np.int32) - 1
    rows = design[shared], place[standing_for[shared]], np.searchsorted(shared, pixels.starts)
    overlaps = sparse.csr_array(rows, shape=(pixels.count, len(shared)))
    # The ridge keeps two ellipses on one place, or one with no good pixel, from making the system singular.
    alone = pixels.sums(design**2 * (~is_shared + 1e-6)) + 1e-20
    return (overlaps @ overlaps.T + sparse.diags_array(alone)).tocsc()


def fit_patch(patch: Patch, sources: Ellipses, psf: Psf) -> Fit:
    """Fit, then fit again with better centres and with the sky of the residuals, which crowding no longer biases."""
    first = fit_fluxes(patch, psf.shaping(sources), psf)
    mesh = max(10, round(10 * float(psf.star.size[0])))
    sky = local_level(np.where(first.weight > 0, first.residual, np.nan), mesh)
    return fit_fluxes(patch, first.moved_sources(), psf, sky)
