"""Forced photometry of one image: the fluxes of a list of sources whose positions and shapes are held."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import sep
from astropy.units import UnitBase
from numpy.typing import NDArray

from nova_engine.catalog.table import catalog_table
from nova_engine.errors import NovaError, noting_failure
from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Floats, Mask
from nova_engine.io.frame import Frame
from nova_engine.multi_image.inputs import ImageInput
from nova_engine.multi_image.source_list import SourceList
from nova_engine.photometry.flags import Flag
from nova_engine.photometry.measure import measure
from nova_engine.photometry.observation import observation_cards
from nova_engine.photometry.scene import Scene
from nova_engine.photometry.settings import Photometry
from nova_engine.sources import Sources

APERTURE_RADII = (0.7, 1.0, 1.4, 2.0, 3.0)
"""In FWHM of each image: from the best for a faint star to one that holds a trailed bright star whole."""
_FLUX_COLUMNS = ("FLUX_", "FLUXERR_", "MAG_", "MAGERR_", "BACKGROUND", "CHI2_FIT")
_WING_FWHMS = 1.0
"""A source this far off the image still puts light on it, from which it is measured, with a large error."""
_EDGE_FWHMS = 0.5
"""Nearer to the edge than this, a small error in a source's position changes its flux by more than the noise does."""


@dataclass(frozen=True, eq=False)
class ImageResult:
    """The measurements of the numbered sources on one image. Those that are not on it have NaN."""

    name: str
    filter: str
    mjd: float
    zero_point: float
    unit: UnitBase | None
    fwhm: float
    columns: dict[str, NDArray[Any]]
    """Under their catalogue names."""
    fluxes: Floats
    """The candidates for FLUX_REL: a row for the fit, and one for each of `APERTURE_RADII`."""
    errors: Floats
    unreliable: Mask
    """Which sources are saturated or cut by the edge, so that their fluxes change from image to image."""


@dataclass(frozen=True)
class Outcome:
    """What came of one input: a result for each chip that holds sources, and what the user should be told."""

    results: list[ImageResult]
    notices: list[str]
    failures: list[str]


def measure_input(sources: SourceList, aligned: bool, image: ImageInput) -> Outcome:
    """Measure the sources on every chip of an image. A failure becomes a message, so that it stops no other image."""
    results, notices, failures, of_chips = list[ImageResult](), list[str](), list[str](), list[str]()
    with noting_failure(failures, image.name):
        for name, frame in image.frames():
            notices += frame.notices
            with noting_failure(of_chips, name):
                results.append(_measure_frame(sources, aligned, name, frame, image.photometry, notices))
    # Most chips of a mosaic hold none of a small list, which is no failure.
    return Outcome(results, notices + of_chips, failures) if results else Outcome([], notices, failures + of_chips[:1])


def _measure_frame(
    sources: SourceList, aligned: bool, name: str, frame: Frame, settings: Photometry, notices: list[str]
) -> ImageResult:
    exposure, count = settings.exposure_of(frame), len(sources.numbers)
    profiles, transform = sources.placed_on(name, exposure, aligned)
    near = profiles.on_frame(frame.pixels.shape, _WING_FWHMS * exposure.psf.fwhm)
    if not near[: sources.listed].any():
        raise NovaError(f"{name}: none of the sources lies on it.")
    if transform and transform.through_sky and not transform.matched:
        notices.append(f"{name}: it is placed by its WCS alone, since no stars confirm it.")
    rows, neighbours = np.flatnonzero(near[:count]), profiles[count:][near[count:]]
    measured = measure(exposure, profiles[rows], settings, neighbours, hold=True, images=["residual"])
    catalog = catalog_table(frame, Sources.at(profiles[rows].as_seen(exposure.psf)), measured)
    notices += exposure.notices

    def for_all(values: Floats) -> Floats:
        padded = np.full((*values.shape[:-1], count), np.nan, np.float32)
        padded[..., rows] = values
        return padded

    columns: dict[str, NDArray[Any]] = {"X_IMAGE": profiles.x[:count] + 1, "Y_IMAGE": profiles.y[:count] + 1}
    for column in catalog.itercols():
        if column.name.startswith(_FLUX_COLUMNS) and column.name != "FLUX_RADIUS":
            columns[column.name] = for_all(column.value)
    columns["FLAGS"] = np.full(count, Flag.TRUNCATED | Flag.APERTURE_INCOMPLETE, np.int16)
    columns["FLAGS"][rows] = catalog["FLAGS"]
    whole = profiles.on_frame(frame.pixels.shape, -_EDGE_FWHMS * exposure.psf.fwhm)
    cards = observation_cards(frame.header)
    fluxes, errors = _candidate_fluxes(exposure, measured.scene, len(rows))
    return ImageResult(
        name,
        str(cards.get("FILTER", "")),
        float(cards.get("MJD-AVG", np.nan)),
        float(catalog.meta.get("MAGZERO", np.nan)),
        catalog["FLUX_FIT"].unit,
        exposure.psf.fwhm,
        columns,
        for_all(fluxes),
        for_all(errors),
        unreliable=(columns["FLAGS"] & Flag.SATURATED > 0) | ~whole[:count],
    )


def _candidate_fluxes(exposure: Exposure, scene: Scene, count: int) -> tuple[Floats, Floats]:
    """Return the fit's fluxes and errors, and those in apertures that have the neighbours taken off.

    An aperture's flux is the fit's, plus the residual in it over the share of a star's light that it holds. A blank
    or saturated pixel thus counts as the model has it.
    """
    psf, residual = exposure.psf, np.nan_to_num(scene.images["residual"])
    if exposure.saturated is not None:
        residual[exposure.saturated] = 0
    sources, flux, error = scene.profiles[:count], scene.flux[:count], scene.flux_error[:count]
    distance = np.hypot(psf.axis, psf.axis[:, None])
    fluxes, errors = [flux], [error]
    for radius in np.multiply(APERTURE_RADII, psf.fwhm):
        inside = np.clip((radius - distance) * psf.oversampling + 0.5, 0, 1)
        share = (psf.basis[0] * inside).sum() / psf.oversampling**2
        fluxes.append(flux + sep.sum_circle(residual, sources.x, sources.y, radius, subpix=0)[0] / share)
        more_sky = max(0, np.pi * radius**2 / share**2 - psf.noise_area)
        errors.append(np.sqrt(error**2 + more_sky * exposure.sky.typical_noise**2))
    return np.array(fluxes), np.array(errors)
