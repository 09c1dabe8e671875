"""Every measurement of a frame's sources, under its name in the catalogue."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses, Floats, Integers, Mask
from nova_engine.geometry.matching import inside_any
from nova_engine.photometry.apertures import OWN_SIGMAS, RESULTS, Images, measure_apertures
from nova_engine.photometry.clumps import add_clumps_to_parents
from nova_engine.photometry.flags import Flag
from nova_engine.photometry.profiles import Profiles
from nova_engine.photometry.rendering import SKY
from nova_engine.photometry.scene import FittedPatch, ImageName, Scene, fit_scene
from nova_engine.photometry.settings import Photometry
from nova_engine.psf.table import Psf
from nova_engine.sources import Sources

Columns = dict[str, NDArray[Any]]

_CROWDED_SHARE = 0.1
"""SExtractor sets flag 1 where neighbours and bad pixels cover more than this share of an aperture."""
_UNEVEN_SKY = 0.9
"""The sky is uneven where the error of its level is this share of the flux's whole error, and so twice the noise."""
_FAILED_STAR, _FAILED_GALAXY = 50.0, 10.0
"""Above this reduced chi-squared, bad pixels or an unlisted neighbour have most likely spoiled the flux. A galaxy's is
lower for the same residual, since its weights allow for a larger error of the model."""
_PROBABLE = 0.5
"""An unlisted source with a higher score is probably real, and so sets its neighbours' flags."""


@dataclass(frozen=True)
class Measurements:
    """The measurements of the listed sources of one exposure.

    Attributes
    ----------
    columns : dict
        Arrays under their catalogue names, in the pixels' own unit, with 0-based positions.
    scene : Scene
        The fit. Its first rows are the listed sources.
    psf : Psf
        The PSF that was used.
    settings : Photometry
        With the gain, zero point and saturation that were used, wherever they came from.
    """

    columns: Columns
    scene: Scene
    psf: Psf
    settings: Photometry


def aperture_suffixes(settings: Photometry) -> list[str]:
    """Return what follows FLUX_APER in the name of each aperture's column."""
    return ["", *(f"_{number}" for number in range(1, len(settings.diameters)))]


def measure(
    exposure: Exposure,
    sources: Ellipses,
    settings: Photometry,
    unlisted: Sources | Profiles | None = None,
    *,
    hold: bool | Literal["positions"] = False,
    images: Collection[ImageName] = (),
) -> Measurements:
    """Fit the scene, and measure each source with its neighbours subtracted.

    Parameters
    ----------
    exposure : Exposure
        The frame, with its gain, saturation and PSF.
    sources : Ellipses or Profiles
        The catalogue's rows, as they are seen on this frame or as profiles.
    settings : Photometry
        The apertures and the zero point.
    unlisted : Sources or Profiles, optional
        Doubtful or rejected detections. They are fitted too, so that no listed source takes in their light.
    hold, images
        As for `fit_scene`.

    Returns
    -------
    Measurements
    """
    listed, psf = len(sources), exposure.psf
    start = Profiles.guess(exposure, sources)
    sources = sources.as_seen(psf) if isinstance(sources, Profiles) else sources
    others = unlisted or Sources.empty()
    is_real = others.score > _PROBABLE if isinstance(others, Sources) else np.ones(len(others), bool)
    # A doubtful detection on a galaxy is more likely a part of it, and would take that part's light away.
    kept = is_real | ~inside_any(sources[start.is_galaxy].grown(OWN_SIGMAS), others.centres)
    is_real = np.append(np.ones(listed, bool), is_real[kept])
    suffixes, radii = aperture_suffixes(settings), np.array(settings.diameters) / 2
    names = [*RESULTS, *(f"{name}_APER{suffix}" for suffix in suffixes for name in ("FLUX", "FLUXERR"))]
    values = np.zeros((len(names), listed))

    def on_patch(done: FittedPatch) -> None:
        own = done.own[done.rows[done.own] < listed]
        measured = _apertures(done, own, done.tile.local(sources[done.rows[own]]), is_real[done.rows], radii)
        measured[:, [name.startswith(("FLUX_A", "FLUXERR")) for name in names]] *= done.fit.patch.unit
        measured[:, [names.index("XWIN_IMAGE"), names.index("YWIN_IMAGE")]] += done.tile.corner
        values[:, done.rows[own]] = measured.T

    every = Profiles.join([start, Profiles.guess(exposure, others[kept])])
    scene = fit_scene(exposure, every, hold=hold, images=images, on_patch=on_patch)
    columns: Columns = dict(zip(names, values, strict=True))
    columns |= {name: column[:listed] for name, column in _fit_columns(scene).items()}
    columns["FLAGS"] = _flags(sources, columns, radii.max(), exposure.pixels.shape)
    for name in (name for name in names if name.startswith(("FLUX", "SNR"))):
        columns[name][np.isnan(columns["FLUX_FIT"])] = np.nan  # The source has no usable pixel.
    if isinstance(sources, Sources):
        add_clumps_to_parents(sources, columns)
    terms = psf.terms_at(sources.x, sources.y)
    columns |= {
        f"APCOR{suffix}": 1 / (terms @ _shares_within(psf, r)) for suffix, r in zip(suffixes, radii, strict=True)
    }
    used = {"gain": exposure.gain, "saturation": exposure.saturation}
    return Measurements(
        columns, scene, psf, settings.replace(zero_point=settings.zero_point_of(exposure.frame), **used)
    )


def _apertures(done: FittedPatch, own: Integers, ellipses: Ellipses, is_real: Mask, radii: Floats) -> Floats:
    fit, patch = done.fit, done.fit.patch
    real_model = fit.model if is_real.all() else fit.model - fit.model_of(np.flatnonzero(~is_real))
    saturated = np.zeros(fit.model.shape, bool) if patch.saturated is None else np.ascontiguousarray(patch.saturated)
    variance = patch.variance * ~fit.defects
    residual, sky_change = fit.light - fit.model, fit.sky - patch.sky
    images = Images(residual, fit.model, real_model, sky_change, variance, fit.noise_variance(), saturated)
    rows = np.ascontiguousarray(ellipses.columns.T)
    sky_error = fit.models.prior_width[own, SKY]
    results = measure_apertures(images, fit.models, own, rows, sky_error, radii)
    # An aperture counts as wholly crowded if two errors of an uneven sky would change its flux as much as crowding.
    flux, error, kron = (results[:, RESULTS.index(name)] for name in ("FLUX_AUTO", "FLUXERR_AUTO", "KRON_RADIUS"))
    bias = np.pi * (kron * ellipses.size) ** 2 * sky_error
    results[bias > np.maximum(_CROWDED_SHARE * abs(flux) / 2, _UNEVEN_SKY * error), RESULTS.index("crowded_share")] = 1
    return results


def _fit_columns(scene: Scene) -> Columns:
    profiles = scene.profiles
    return {
        "FLUX_FIT": profiles.flux.copy(),
        "FLUXERR_FIT": scene.flux_error,
        "X_FIT": profiles.x,
        "Y_FIT": profiles.y,
        "RADIUS_FIT": profiles.a,
        "SERSIC_FIT": profiles.index,
        "CHI2_FIT": scene.chi2,
        "SPREAD_FIT": scene.spread,
        "SPREADERR_FIT": scene.spread_error,
        "BACKGROUND": scene.sky,
    }


def _flags(sources: Ellipses, columns: Columns, radius: float, shape: tuple[int, ...]) -> Integers:
    """Return FLAGS, and take the working columns that it is made from out of `columns`."""
    sides = np.array(shape[::-1])[:, None]
    room = np.minimum(sources.centres.T + 0.5, sides - 0.5 - sources.centres.T)
    extent = np.sqrt(sources.moments[:2])
    has_failed = columns["CHI2_FIT"] > np.where(np.isnan(columns["SERSIC_FIT"]), _FAILED_STAR, _FAILED_GALAXY)
    conditions = {
        Flag.NEIGHBOURS: (columns.pop("crowded_share") > _CROWDED_SHARE) | has_failed,
        Flag.BLENDED: columns.pop("is_blended") > 0,
        Flag.SATURATED: columns.pop("is_saturated") > 0,
        Flag.TRUNCATED: (OWN_SIGMAS * extent > room).any(0),
        Flag.APERTURE_INCOMPLETE: (np.maximum(columns["KRON_RADIUS"] * extent, radius) > room).any(0),
    }
    return np.sum([int(flag) * condition for flag, condition in conditions.items()], axis=0, dtype=np.int16)


def _shares_within(psf: Psf, radius: float) -> Floats:
    """Return the flux that each plane of the PSF's basis puts in a circle, whose edge is blurred by one pixel."""
    radius = np.sqrt(max(radius**2 - 1 / 12, 0))  # The blur adds to the area.
    inside = (radius + 0.5 - np.hypot(psf.axis, psf.axis[:, None])).clip(0, 1)
    return (psf.basis * inside).sum((1, 2)) / psf.oversampling**2
