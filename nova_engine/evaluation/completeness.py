"""The completeness of Nova and of SEP on the user's own image."""

from collections.abc import Iterator
from itertools import batched
from pathlib import Path

import numpy as np
from astropy.table import Column, Table
from numpy.random import Generator
from scipy import optimize

from nova_engine.catalog.formats import write_catalog
from nova_engine.catalog.table import header_text
from nova_engine.detection.candidates import SEP_PRESETS, SepSettings, find_candidates
from nova_engine.detection.detector import FROM_HEADER, Detector
from nova_engine.errors import NovaError
from nova_engine.evaluation.injection import Injection, inject, injection_places, unit_snr_flux
from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Floats
from nova_engine.io.files import GivenWcs, Hdu, ImageSource, as_frames
from nova_engine.io.frame import name_of
from nova_engine.network.inference import TILE
from nova_engine.parallel import in_threads, thread_count
from nova_engine.photometry.settings import Photometry
from nova_engine.plotting import figure
from nova_engine.progress import Notify, Progress, silent, warn
from nova_engine.sources import Sources

FINDERS = ("NOVA", "SEP")
SNR_EDGES = np.geomspace(2, 200, 17)
"""Of the bins of brightness, which span the same matched-filter S/N on any frame."""
_MOST_ROUNDS = 100
_SMALLEST_RADIUS = 1.5
"""In pixels, within which a detection recovers a star. For a wide PSF it is the star's sigma."""


def completeness(
    image: ImageSource,
    detector: Detector | None = None,
    count: int = 2000,
    hdu: Hdu = None,
    plane: int | None = None,
    photometry: Photometry = FROM_HEADER,
    sep: SepSettings = SEP_PRESETS["SExtractor"],
    seed: int = 0,
    *,
    wcs: GivenWcs | None = None,
    progress: Progress = silent,
    notify: Notify = warn,
) -> Table:
    """Inject stars into an image, and measure the share that Nova and SEP recover at each brightness.

    Parameters
    ----------
    image : path, array, CCDData, NDData, HDU or HDUList
        The image. Of a mosaic, the first chip is used.
    detector : Detector, optional
        The model and its threshold. By default it is the bundled model.
    count : int
        How many stars to inject, over as many copies of the image as that takes.
    hdu : int or str, optional
        The number or name of the HDU to read.
    plane : int, optional
        The plane of a cube, counted from 1.
    photometry : Photometry
        The gain, zero point, saturation level and PSF, where the image's own are not to be used.
    sep : SepSettings
        The settings of the SEP run that Nova is compared with.
    seed : int
        The seed of the stars' places, fluxes and noise.
    wcs : WCS or header, optional
        The WCS, in place of the image's own.
    progress : callable
        Called with the share that is done and a message.
    notify : callable
        Called with each notice. By default they are issued as warnings.

    Returns
    -------
    astropy.table.Table
        A row for each bin of brightness, with `FLUX` in the pixels' unit, `SNR`, `MAG` if there is a zero point,
        `INJECTED`, and the shares `NOVA` and `SEP`. Its `meta` holds the fluxes at which they reach 50% and 90%, as
        `NOVA50`, `NOVA90`, `SEP50` and `SEP90`.

    Raises
    ------
    NovaError
        If no PSF is given and the image has no star to measure one on.
    """
    frame = next(as_frames(image, hdu, plane, wcs)).notify(notify)
    chosen, exposure = detector or Detector(), photometry.exposure_of(frame)
    if not (exposure.given_psf or exposure.psf.stars):
        raise NovaError(f"{name_of(frame.path)} has no star that is bright and whole enough to measure the PSF on.")
    for notice in exposure.notices:
        notify(notice)

    def detections(searched: Exposure, found: Sources) -> list[Floats]:
        return [found.centres[found.score >= chosen.threshold], find_candidates(searched.pixels, sep).centres]

    rng, before = np.random.default_rng(seed), detections(exposure, chosen.score(exposure))
    edges = SNR_EDGES * unit_snr_flux(exposure)
    counts = np.zeros((1 + len(FINDERS), len(edges) - 1), int)
    radius = max(_SMALLEST_RADIUS, float(exposure.psf.star.size[0]))
    # A small image is one tile, and leaves the other cores free for further copies. SEP is not safe in threads.
    at_once = thread_count(_MOST_ROUNDS) if exposure.pixels.size <= TILE**2 else 1
    for copies in batched(_injections(exposure, count, edges, rng), at_once, strict=False):
        progress(counts[0].sum() / count, "Injecting stars")
        for stars, scored in zip(copies, in_threads(chosen.score, [each.exposure for each in copies]), strict=True):
            after = detections(stars.exposure, scored)
            found = [stars.recovered(*both, radius) for both in zip(before, after, strict=True)]
            counts += [np.histogram(flux, edges)[0] for flux in (stars.flux, *(stars.flux[rows] for rows in found))]
    table = _table(edges, counts, photometry.zero_point_of(frame))
    table.meta |= {"IMAGE": header_text(frame.path.name), "MODELSUM": chosen.checksum, "MINSCORE": chosen.threshold}
    return table


def _injections(exposure: Exposure, count: int, edges: Floats, rng: Generator) -> Iterator[Injection]:
    """Yield copies of the exposure that hold `count` stars in all, with fluxes between the outer `edges`."""
    for _ in range(_MOST_ROUNDS):
        points = injection_places(exposure, rng)[:count]
        yield inject(exposure, points, np.exp(rng.uniform(np.log(edges[0]), np.log(edges[-1]), len(points))), rng)
        if not (count := count - len(points)):
            return


def limit(flux: Floats, share: Floats, counts: Floats, wanted: float) -> float:
    """Return the flux at which the recovered share reaches `wanted`, once smoothed to rise, or NaN if it never does."""
    used = counts > 0
    rising = optimize.isotonic_regression(share[used], weights=counts[used]).x
    if not len(rising) or not rising[0] < wanted <= rising[-1]:
        return np.nan
    above = int(np.searchsorted(rising, wanted))
    return float(np.exp(np.interp(wanted, rising[above - 1 : above + 1], np.log(flux[used])[above - 1 : above + 1])))


def _table(edges: Floats, counts: Floats, zero_point: float | None) -> Table:
    """Make the table from the numbers of stars injected, and recovered by each finder, in each bin."""
    flux, snr = (np.sqrt(values[1:] * values[:-1]) for values in (edges, SNR_EDGES))
    table = Table(
        [
            Column(flux, "FLUX", description="Total flux"),
            Column(snr, "SNR", description="Matched-filter S/N on empty sky"),
        ]
    )
    if zero_point is not None:
        table["MAG"], table.meta["MAGZERO"] = Column(zero_point - 2.5 * np.log10(flux), unit="mag"), zero_point
    table["INJECTED"] = Column(counts[0], description="Stars injected")
    for name, found in zip(FINDERS, counts[1:], strict=True):
        table[name] = Column(found / counts[0].clip(1), description="Share recovered")
        for percent in (50, 90):
            if not np.isnan(value := limit(flux, np.asarray(table[name]), counts[0], percent / 100)):
                table.meta[f"{name}{percent}"] = value
    return table


def limits_in_words(table: Table) -> str:
    """Return the 50% and 90% limits of a completeness table as one sentence for each finder."""

    def brightness(key: str) -> str:
        if key not in table.meta:
            return "is outside the range tried"
        if "MAGZERO" in table.meta:
            return f"at mag {table.meta['MAGZERO'] - 2.5 * np.log10(table.meta[key]):.2f}"
        return f"at flux {table.meta[key]:.3g} (S/N {table.meta[key] * table['SNR'][0] / table['FLUX'][0]:.1f})"

    return " ".join(
        f"{title}: 50% {brightness(f'{name}50')}, 90% {brightness(f'{name}90')}."
        for name, title in zip(FINDERS, ("Nova", "SEP"), strict=True)
    )


def write_completeness(table: Table, folder: Path, name: str) -> list[Path]:
    """Write a completeness table and its plot into a folder, and return their paths."""
    paths = [folder / f"{name}.completeness.{suffix}" for suffix in ("ecsv", "png")]
    write_catalog(table, paths[0])
    along = "MAG" if "MAG" in table.colnames else "FLUX"
    with figure(paths[1]) as [axes]:
        for finder, title in zip(FINDERS, ("Nova", "SEP"), strict=True):
            error = np.sqrt(table[finder] * (1 - table[finder]) / table["INJECTED"].clip(1))
            axes.errorbar(np.asarray(table[along]), table[finder], error, marker=".", label=title)
        for level in (0.5, 0.9):
            axes.axhline(level, color="grey", linestyle=":")
        axes.set(
            xlabel="Magnitude" if along == "MAG" else "Flux",
            xscale="linear" if along == "MAG" else "log",
            ylabel="Share recovered",
        )
        axes.legend()
    return paths
