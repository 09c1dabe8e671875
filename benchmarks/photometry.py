"""The catalogue's measurements, against SExtractor, the truth of simulated fields, and deeper real catalogues."""

import subprocess
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import galsim
import numpy as np
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.stats import mad_std
from astropy.table import Table, vstack
from common import NOVA, arguments, positions, print_table, run, sextractor
from scipy.spatial import KDTree

import nova_engine as nova
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.io.files import as_frames
from nova_engine.photometry.scene import fit_scene
from nova_engine.psf.table import Psf

COLUMNS = ["X_IMAGE", "Y_IMAGE", "XWIN_IMAGE", "YWIN_IMAGE", "FLUX_APER", "FLUX_AUTO", "FLAGS", "SNR_WIN"]
Rows = Iterator[list[object]]


def nearest(table: Table, others: Table) -> tuple[Table, np.ndarray]:
    distance, rows = KDTree(positions(table)).query(positions(others))
    return table[rows], distance


def against_sextractor(shared: Path, detector: nova.Detector) -> Rows:
    image = shared / "files/sep-test/image.fits"
    with tempfile.TemporaryDirectory() as scratch:
        theirs = sextractor(image, COLUMNS, Path(scratch))
    theirs = theirs[(theirs["FLAGS"] == 0) & (theirs["SNR_WIN"] > 20)]
    ours, _ = nearest(detector.catalog(image), theirs)
    ours, theirs = ours[isolated := ours["FLAGS"] == 0], theirs[isolated]
    differences = {name: (ours[name] - theirs[name], "px") for name in COLUMNS[:4]}
    differences |= {name: (100 * (ours[name] / theirs[name] - 1), "%") for name in COLUMNS[4:6]}
    for name, (values, unit) in differences.items():
        yield [
            f"sep-test, {len(ours)} sources: {name} less SExtractor's",
            f"median {np.median(values):+.3f} {unit}, median size {np.median(abs(values)):.3f}",
        ]


def psfex(shared: Path, _detector: nova.Detector) -> Rows:
    """Count the stars that PSFEx loads from Nova's catalogue. It discards those with flags of bad pixels."""
    pixels = fits.getdata(shared / "fields/varying/00.fits").astype("f4")
    for share in (0, 0.02):
        with tempfile.TemporaryDirectory() as scratch:
            is_blank = np.random.default_rng(0).random(pixels.shape) < share
            fits.writeto(image := Path(scratch, "a.fits"), np.where(is_blank, np.nan, pixels))
            run(NOVA, "detect", image, "-o", scratch, "--format", "ldac")
            subprocess.run(
                ["psfex", "a.cat.ldac", "-CHECKPLOT_TYPE", "NONE"], cwd=scratch, check=True, capture_output=True
            )
            header = fits.getheader(Path(scratch, "a.cat.psf"), 1)
        yield [
            f"PSFEx on varying, with {share:.0%} of the pixels blank",
            f"loads {header['LOADED']} stars and accepts {header['ACCEPTED']}",
        ]


def magnitude_errors(field: Path, detector: nova.Detector, kind: str) -> Table:
    """Return the truth's sources of one kind above S/N 20 that Nova finds, with the error of MAG_FIT as `error`."""
    parts = []
    for image in sorted(field.glob("*.fits")):
        truth = Table.read(image.with_suffix(".truth.csv"))
        truth = truth[(truth["snr"] > 20) & (truth["required"] == 1) & (truth["kind"] == kind)]
        ours, distance = nearest(detector.catalog(image, photometry=nova.Photometry(gain=1)), truth)
        truth["error"] = -2.5 * np.log10(np.maximum(np.asarray(ours["FLUX_FIT"]) / truth["flux"], 1e-3))
        parts.append(truth[distance < truth["radius"]])
    return vstack(parts)


def simulated_fields(shared: Path, detector: nova.Detector) -> Rows:
    for field, kind in (("crowded", "star"), ("survey", "galaxy"), ("nebula", "star"), ("varying", "star")):
        found = magnitude_errors(shared / "fields" / field, detector, kind)
        yield [f"{field}, {kind}, {len(found)} above S/N 20", f"median error {np.median(abs(found['error'])):.4f} mag"]
    zones = found["x"] * 3 // 512 + 3 * (found["y"] * 3 // 512)
    medians = [np.median(found["error"][zones == zone]) for zone in range(9)]
    yield ["varying: range of the median error over 3 x 3 zones", f"{np.ptp(medians):.4f} mag"]


def stripe82(shared: Path, detector: nova.Detector) -> Rows:
    folder = shared / "sets/stripe82-ugriz"
    deep = Table.read(folder / "reference.csv")
    deep = deep[(deep["kind"] == "galaxy") & (deep["saturated"] == 0) & (deep["r"] < 21)]
    ours = detector.catalog(folder / "r.fits.fz")
    places = SkyCoord(ours["ALPHA_J2000"], ours["DELTA_J2000"])
    rows, distance, _ = SkyCoord(deep["ra"], deep["dec"], unit="deg").match_to_catalog_sky(places)
    for name in ("MAG_FIT", "MAG_AUTO"):
        error = np.asarray(ours[name][rows] - deep["r"])[distance.arcsec < 1]
        yield [
            f"Stripe 82, {len(error)} galaxies under r = 21: {name} less the coadd's",
            f"scatter {mad_std(error, ignore_nan=True):.3f} mag, median {np.nanmedian(error):+.3f}",
        ]


def starnets_rule(shared: Path, detector: nova.Detector) -> Rows:
    """Match within 0.5 px on both axes and 0.5 mag, not one to one, less a border of 5 px, to the truth's limit."""
    truth = Table.read(shared / "fields/real-m2/00.truth.csv")
    found = detector.catalog(shared / "fields/real-m2/00.fits", photometry=nova.Photometry(gain=4.62))
    truth, found = (
        table[(abs(positions(table) - 49.5) < 45).all(axis=1)] for table in (truth[truth["mag"] < 22.13], found)
    )
    found = found[found["FLUX_FIT"] > truth["flux"].min()]
    alike = abs(2.5 * np.log10(np.asarray(found["FLUX_FIT"])[:, None] / np.asarray(truth["flux"]))) < 0.5
    for kind in ("IMAGE", "FIT"):
        places = np.c_[found[f"X_{kind}"], found[f"Y_{kind}"]] - 1
        close = alike & (abs(places[:, None] - positions(truth)) < 0.5).all(axis=2)
        precision, recall = close.any(axis=1).mean(), close.any(axis=0).mean()
        yield [
            f"real-m2 by StarNet's rule, at X_{kind} and Y_{kind}",
            f"F1 {2 * precision * recall / (precision + recall):.3f}: precision {precision:.2f}, recall {recall:.2f}",
        ]


def pulls(_shared: Path, _detector: nova.Detector) -> Rows:
    """Give (measured - true) / error for 144 copies of a source at S/N 30, with the true PSF and ellipses given."""
    seeing, psf = galsim.Moffat(3, fwhm=3.2), Psf.moffat(3.2)
    grid = np.array([(x, y) for x in range(50, 720, 56) for y in range(50, 720, 56)])
    for index in (None, 1, 2, 4):
        galaxy = index and galsim.Sersic(index, half_light_radius=3).shear(q=0.6, beta=0 * galsim.degrees)
        stamp = (galsim.Convolve(galaxy, seeing) if galaxy else seeing).drawImage(nx=97, ny=97, scale=1)
        moments, light, cells = stamp.FindAdaptiveMom(), np.zeros((770, 770)), []
        sigma, stretch = moments.moments_sigma, moments.observed_shape.q**0.5
        for x, y in grid:
            light[y - 48 : y + 49, x - 48 : x + 49] += stamp.array.clip(0)
        for sky in (0.1, 100, 100_000):
            flux = (30**2 + np.sqrt(30**4 + 4 * 30**2 * sky / (stamp.array**2).sum())) / 2
            frame = next(as_frames(np.random.default_rng(0).poisson(flux * light + sky)))
            exposure = nova.Photometry(gain=1).exposure_of(frame, psf)
            scene = fit_scene(exposure, Ellipses.of(*grid.T, sigma / stretch, sigma * stretch))
            pull = (scene.flux - flux) / scene.flux_error
            cells.append(f"{pull.mean():+.2f} and {pull.std():.2f} on a sky of {sky:g}")
        yield [f"mean and spread of the pulls, {f'Sersic index {index}' if index else 'stars'}", "; ".join(cells)]


PARTS = {part.__name__: part for part in (against_sextractor, psfex, simulated_fields, stripe82, starnets_rule, pulls)}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder, chosen = arguments(__doc__, list(PARTS))
    bundled = nova.Detector()
    print_table(["measure", "result"], [row for name in chosen for row in PARTS[name](folder, bundled)])
