"""The fluxes of all the sources of a patch, from one simultaneous least-squares fit."""

from dataclasses import dataclass

import numpy as np
import sep
from scipy import sparse
from scipy.sparse.linalg import spsolve

from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.photometry.patch import Patch
from nova_engine.photometry.psf import REACH, Profiles, Psf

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

    def moved_sources(self) -> Ellipses:
        """After a damped Gauss-Newton step of each centre, with a Gaussian's gradient."""
        pixels, count = self.profiles.pixels, len(self.flux)
        light = self.profiles.share * self.flux.clip(0)[pixels.row]
        light *= np.exp(-(self.profiles.x**2 + self.profiles.y**2) / 30)
        weight, residual = self.weight[pixels.y, pixels.x], self.residual[pixels.y, pixels.x]
        steps = []
        for slope in (light * self.profiles.x, light * self.profiles.y):
            pull, stiffness = (np.bincount(pixels.row, weight * slope * term, count) for term in (residual, slope))
            steps.append((0.8 * pull / (stiffness + POSITION_PRIOR**-2)).clip(-0.3, 0.3) * self.sources.size)
        return self.sources.shifted(*steps)

    def flux_error(self, variance: Floats) -> Floats:
        """The noise under each source's own weights, raised by how little it differs from its neighbours."""
        pixels, own = self.profiles.pixels, self.normal.diagonal()
        weighted = self.profiles.share * self.weight[pixels.y, pixels.x]
        alone = np.bincount(pixels.row, weighted**2 * variance[pixels.y, pixels.x], len(own)) / own**2
        shared = (self.normal.power(2) @ (1 / own)) / own - 1
        return np.sqrt(alone / (1 - shared).clip(0.02))


def fit_fluxes(patch: Patch, sources: Ellipses, psf: Psf, sky: Floats | float = 0.0) -> Fit:
    """With the centres and shapes held. Saturated pixels count for nothing."""
    usable = ~np.isnan(patch.light) & ~patch.saturated
    light = np.where(usable, patch.light - sky, 0)
    weight = usable / (patch.total_variance + (MODEL_ERROR * light) ** 2 + 1e-12)
    # A faint source's wings are lost in the noise, and need no pixels.
    peak = np.nan_to_num(sources.values_in(patch.light) / np.sqrt(sources.values_in(patch.variance) + 1e-12), nan=1e4)
    profiles = psf.profiles(sources, light.shape, np.clip(2 + 0.9 * np.log(peak.clip(1)), 3, REACH))
    at, starts = (
        profiles.pixels.y * light.shape[1] + profiles.pixels.x,
        np.searchsorted(profiles.pixels.row, range(len(sources) + 1)),
    )
    root = np.sqrt(weight).ravel()
    design = sparse.csr_array((profiles.share * root[at], at, starts), shape=(len(sources), light.size))
    normal = design @ design.T
    # The ridge keeps two ellipses on one place, or one with no good pixel, from making the system singular.
    normal = (normal + sparse.diags_array(1e-6 * normal.diagonal() + 1e-20)).tocsc()
    flux = np.atleast_1d(spsolve(normal, design @ (light.ravel() * root), "MMD_AT_PLUS_A"))
    model = profiles.image(flux, light.shape)
    return Fit(sources, flux, profiles, model, (light - model) * usable, weight, normal)


def fit_patch(patch: Patch, sources: Ellipses, psf: Psf) -> Fit:
    """Fit, then fit again with better centres and with the sky of the residuals, which crowding no longer biases."""
    first = fit_fluxes(patch, psf.shaping(sources), psf)
    mesh = max(10, round(10 * float(psf.star.size[0])))
    residual = np.ascontiguousarray(first.residual, np.float32)
    sky = sep.Background(residual, mask=np.ascontiguousarray(first.weight == 0), bw=mesh, bh=mesh).back()
    return fit_fluxes(patch, first.moved_sources(), psf, np.nan_to_num(sky))
