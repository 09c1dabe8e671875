"""The measurements that tell whether a detection is real, from which the calibration works out its score.

Each is scaled to about unity, and none depends on the unit of the pixels.
"""

from collections.abc import Mapping

import numpy as np
from scipy import special

from nova_engine.detection.neighbours import neighbour_evidence
from nova_engine.detection.residuals import Residual
from nova_engine.detection.surroundings import noise_evidence
from nova_engine.exposure import Exposure
from nova_engine.geometry.density import Density
from nova_engine.geometry.ellipses import Ellipses, Floats, Rows
from nova_engine.geometry.matching import points_inside
from nova_engine.photometry.scene import Scene
from nova_engine.sources import Sources

SURE, DENSITY_CELL = 0.9, 192
"""Detections above this confidence are counted in cells of this side, to tell how rare sources are."""
OF_FRAME = (
    *("correlation", "faint_share", "galaxy_share", "typical_misfit", "psf_size", "psf_stars", "slope"),
    *("hot_pixels", "high_tail", "low_tail", "wide_correlation"),
)
"""The measurements that are the same for every source of a frame."""


class Evidence(dict[str, Floats]):
    """Columns of measurements, with a row for each source. What has not been measured is zero."""

    def __init__(self, rows: int) -> None:
        self.rows = rows

    def __missing__(self, name: str) -> Floats:
        return self.setdefault(name, np.zeros(self.rows, np.float32))

    def grow(self, rows: int) -> None:
        """Add rows of zeros, up to this number in all."""
        self.update({name: np.pad(values, (0, rows - self.rows)) for name, values in self.items()})
        self.rows = rows

    def record(self, rows: Rows, columns: Mapping[str, Floats]) -> None:
        """Store measurements of some of the rows."""
        for name, values in columns.items():
            self[name][rows] = np.nan_to_num(values, posinf=0, neginf=0)


def network_evidence(exposure: Exposure, found: Sources) -> dict[str, Floats]:
    """Return the network's log odds, the density of its sure detections, and how unlike a star each detection is."""
    image, star = exposure.snr_image, float(exposure.psf.star.size[0])
    density = Density.of(found[found.confidence > SURE].centres, image.shape, DENSITY_CELL, prior=1.0).at(found.centres)
    ratio = np.log(found.size / star) * bool(exposure.psf.stars)
    return {
        "odds": special.logit(found.confidence.clip(1e-6, 1 - 1e-9)),
        "density": np.log((density * found.size.clip(0.7, 6) ** 2).clip(1e-4, 1e-2)),
        "sharpness": (_sharpness(found, image, star) - 1).clip(0, 4) * bool(exposure.psf.stars),
        "narrower": ratio.clip(-0.5, 0),
        "wider": ratio.clip(0, 1),
        "is_unseen": (found.confidence < 0.01) * 1.0,
        "elongation": np.log(found.a / found.b),
        "psf_size": np.full(len(found), np.log(star)),
        "psf_stars": np.full(len(found), np.log1p(min(exposure.psf.stars, 30))),
        "blend_odds": special.logit(blend_confidence(found).clip(1e-3, 1 - 1e-3)),
    }


def population_evidence(evidence: Evidence) -> dict[str, Floats]:
    """Return the share of the clear sources that are faint, which says how many fainter ones to expect."""
    snr = 3 * np.sinh(evidence["isolated_snr"][evidence["dropped"] == 0])
    return {"slope": np.full(evidence.rows, np.log((np.sum((snr > 10) & (snr < 22)) + 2) / (np.sum(snr > 10) + 5)))}


def blend_confidence(found: Sources) -> Floats:
    """Return the highest confidence among each source and the detections that it is blended with."""
    highest, sure = found.confidence.copy(), found[found.confidence > 0.1]
    holder, held, _ = points_inside(sure.grown(4), found.centres)
    np.maximum.at(highest, held, sure.confidence[holder])
    return highest


def fit_evidence(exposure: Exposure, found: Sources, scene: Scene, residual: Residual) -> dict[str, Floats]:
    """Return how much the fit needs each source, how well it fits, and which sources lie round it."""
    psf, profiles = exposure.psf, scene.profiles
    seen, flux = profiles.as_seen(psf), np.nan_to_num(scene.flux).clip(0)
    snr = np.nan_to_num(flux / scene.flux_error)
    noise = exposure.sky.noise_at(seen) * residual.correlation * np.sqrt(psf.noise_area) * seen.size / psf.star.size
    alone = flux / noise
    # A ring or a doubled star overlaps its neighbours less than the Gaussian that matches it does.
    core = min(1, np.sqrt(psf.noise_area / (4 * np.pi)) / psf.star.size[0])
    neighbours = neighbour_evidence(seen, core, flux, alone / seen.size * psf.star.size, profiles.is_galaxy)
    density = Density.of(seen.centres[alone > 5], exposure.pixels.shape, round(32 * psf.star.size[0]), prior=1.0)
    likely, bright = alone[found.confidence > 0.5], alone > 15
    of_frame = noise_evidence(residual, exposure.snr_image, float(psf.star.size[0])) | {
        "correlation": np.log(residual.correlation),
        "faint_share": (np.sum(likely < 8) + 1) / (len(likely) + 3),
        "galaxy_share": (np.sum(profiles.is_galaxy[bright]) + 1) / (bright.sum() + 3),
        "typical_misfit": np.log(np.nanmedian(np.append(scene.chi2[alone > 30], 1)).clip(0.05, 30)),
    }
    return {name: np.broadcast_to(value, len(found)) for name, value in of_frame.items()} | {
        "fitted": np.isfinite(scene.flux) * 1.0,
        "snr": np.arcsinh(snr / 3),
        "isolated_snr": np.arcsinh(alone / 3),
        "needed_snr": np.maximum(snr, alone * neighbours["independence"]).clip(0, 10),
        "misfit": np.log(scene.chi2.clip(0.05, 300)),
        "spread": scene.spread.clip(-2, 2),
        "spread_snr": np.arcsinh(scene.spread / scene.spread_error / 2),
        "is_galaxy": profiles.is_galaxy * 1.0,
        "growth": np.log(seen.size / found.size).clip(-1.5, 1.5),
        "shift": np.arcsinh(3 * np.hypot(seen.x - found.x, seen.y - found.y) / found.size),
        "scatter": np.log(residual.scatter_at(seen).clip(0.5, 20)),
        "crowding": np.log(density.at(seen.centres) * psf.noise_area),
        "saturated": np.zeros(len(found)) if exposure.saturated is None else seen.values_in(exposure.saturated) * 1.0,
        **neighbours,
    }


def _sharpness(found: Ellipses, snr_image: Floats, star: float) -> Floats:
    """Return by how many sigmas the four pixels beside the peak fall short of a star's, as beside a warm pixel."""
    expected = np.exp(-0.5 / star**2)
    beside = np.mean([found.shifted(*step).values_in(snr_image) for step in ((1, 0), (-1, 0), (0, 1), (0, -1))], 0)
    return np.nan_to_num((expected * found.values_in(snr_image) - beside) / np.sqrt(expected**2 + 1 / 4))
