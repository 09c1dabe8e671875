"""The completeness of Nova and of SEP on the user's own image."""

from pathlib import Path

import numpy as np
from astropy.table import Column, Table

from nova_engine.catalog.formats import write_catalog
from nova_engine.catalog.table import header_text
from nova_engine.detection.candidates import SEP_PRESETS, SepSettings, find_candidates
from nova_engine.detection.detector import FROM_HEADER, Detector
from nova_engine.errors import NovaError
from nova_engine.evaluation.injection import SNR_EDGES, Finder, flux_edges, inject, limit, recovered
from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Floats
from nova_engine.io.files import Hdu, ImageSource, as_frames
from nova_engine.photometry.psf_stars import measure_psf
from nova_engine.photometry.settings import Photometry
from nova_engine.plotting import figure
from nova_engine.progress import Progress, silent

FINDERS = ("NOVA", "SEP")
_MOST_ROUNDS = 100


def completeness(
    image: ImageSource,
    detector: Detector | None = None,
    count: int = 2000,
    hdu: Hdu = None,
    plane: int | None = None,
    photometry: Photometry = FROM_HEADER,
    sep: SepSettings = SEP_PRESETS["SExtractor"],
    seed: int = 0,
    progress: Progress = silent,
) -> Table:
    """The share of `count` injected stars that is recovered, by brightness. `meta` has the limits, as fluxes."""
    frame = next(as_frames(image, hdu, plane))
    chosen = detector or Detector()
    rng = np.random.default_rng(seed)
    exposure = Exposure(frame)
    settings = photometry.completed_from(frame.header)
    scored = chosen.score(exposure)
    psf = measure_psf(frame, exposure.sky, scored[scored.score >= chosen.threshold], settings)
    if not psf.stars:
        raise NovaError(
            f"{frame.path.name or 'The image'} has no star that is bright and whole enough to measure the PSF on."
        )

    def with_nova(pixels: Floats) -> Floats:
        found = chosen.score(Exposure.of_pixels(pixels))
        return found.centres[found.score >= chosen.threshold]

    finders: list[Finder] = [with_nova, lambda pixels: find_candidates(pixels, sep).centres]
    before = [scored.centres[scored.score >= chosen.threshold], finders[1](exposure.pixels)]
    edges = flux_edges(psf, exposure.sky.typical_noise)
    counts = np.zeros((3, len(edges) - 1), int)
    radius = max(1.5, float(psf.star.size[0]))
    for _ in range(_MOST_ROUNDS):
        if (done := counts[0].sum()) >= count:
            break
        progress(done / count, "Injecting stars")
        stars = inject(exposure.pixels, np.isnan(exposure.snr_image), psf, edges, settings.gain, count - done, rng)
        found = [
            recovered(stars, earlier, find(stars.pixels), radius) for find, earlier in zip(finders, before, strict=True)
        ]
        counts += [np.histogram(flux, edges)[0] for flux in (stars.flux, *(stars.flux[rows] for rows in found))]
    table = _table(edges, counts, settings.zero_point)
    table.meta |= {"IMAGE": header_text(frame.path.name), "MODELSUM": chosen.checksum, "MINSCORE": chosen.threshold}
    return table


def _table(edges: Floats, counts: Floats, zero_point: float | None) -> Table:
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
    """The table and its plot."""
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
