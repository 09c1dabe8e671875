"""The figures of docs/measure.md: forced photometry against plain apertures and photutils, and on real sets.

    python benchmarks/many_images.py transit | speed
    python benchmarks/many_images.py stripe82 | m2 | ogle FOLDER [TRUTH]

docs/measure.md says where the real images come from, and what each folder holds.
"""

import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import sep
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.stats import mad_std
from astropy.table import Table
from scipy.spatial import KDTree

import nova_engine as nova

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from series import night, star_list

FAINTEST_IN_M2 = 22.13


def positions(points):
    return Table({"X_IMAGE": points[:, 0] + 1, "Y_IMAGE": points[:, 1] + 1})


def by_image(result, name):
    return result.table[name].value.reshape(len(result.images), -1)


def plain_apertures(path, points, radii):
    """Return the flux in each radius, centred on each star's own centroid, less a smooth sky."""
    pixels = fits.getdata(path).astype("f4")
    pixels -= sep.Background(pixels).back()
    x, y, _ = sep.winpos(pixels, *points.T, 2.0)
    return [sep.sum_circle(pixels, x, y, radius, subpix=0)[0] for radius in radii]


def transit(folder):
    """A 1% transit of the brightest of 12 stars on 120 frames, of which 7 are trailed by 5 pixels."""
    points, flux = star_list(12, 256, spacing=30, brightest=1.5e6, faintest=5e4)
    changes = np.ones((120, len(flux)))
    changes[45:80, 0] = 0.99
    for seed in range(2):
        paths, shifts = night(folder, points, flux, 256, changes, seed, trailed=range(9, 120, 18))
        curve = nova.measure(positions(points), paths, notify=lambda _: None).source(1)
        radii = np.arange(3, 16)
        sums = np.array(
            [plain_apertures(path, points + shift, radii) for path, shift in zip(paths, shifts, strict=True)]
        )
        plain = sums[..., 0] / sums[..., 1:].sum(axis=2) / changes[:, :1]
        ours = curve["FLUX_REL"].value / changes[:, 0]
        misses = ours / ours.mean() - 1
        print(
            f"rms {misses.std():.4%}, best plain aperture {(plain.std(axis=0) / plain.mean(axis=0)).min():.4%},",
            f"worst point {abs(misses).max() / misses.std():.1f} sigma,",
            f"quoted error {np.median(curve['FLUXERR_REL']):.4%},",
            f"depth {1 - curve['FLUX_REL'][45:80].mean() / np.delete(curve['FLUX_REL'], np.s_[45:80]).mean():.3%}",
        )


def speed(folder):
    """500 stars on frames of 512 x 512, timed on 15, which one process takes alone.

    photutils is given the positions and the PSF, and does 2.
    """
    from photutils.background import LocalBackground
    from photutils.psf import ImagePSF, PSFPhotometry, SourceGrouper

    from nova_engine.psf.table import Psf

    points, flux = star_list(500, 512, spacing=6, brightest=2e5, faintest=1e3)
    paths, shifts = night(folder, points, flux, 512, np.ones((15, len(flux))))

    def ours(count):
        return nova.measure(positions(points), paths[:count], notify=lambda _: None).table

    ours(1)
    start = time.process_time()
    ours(15)
    print(f"Nova: {(time.process_time() - start) / 15:.2f} s of CPU for a frame")
    model = ImagePSF(Psf.moffat(3.5, 3.5).image_at(0, 0, 12))
    model.x_0.fixed = model.y_0.fixed = True
    fitter = PSFPhotometry(
        model, 11, grouper=SourceGrouper(9), aperture_radius=4, local_bkg_estimator=LocalBackground(10, 16)
    )
    start = time.process_time()
    for path, shift in zip(paths[:2], shifts, strict=False):
        pixels = fits.getdata(path).astype(float)
        fitter(pixels, error=np.sqrt(pixels), init_params=Table(points + shift, names=("x", "y")))
    print(f"photutils: {(time.process_time() - start) / 2:.2f} s of CPU for a frame")
    for count in (2, 8):
        tracemalloc.start()
        ours(count)
        print(f"Peak memory for {count} frames: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
        tracemalloc.stop()


def stripe82(folder):
    """The colours of stars against the deeper coadd, and the fluxes of blank sky."""
    images, truth = [folder / f"{band}.fits.fz" for band in "ugriz"], Table.read(folder / "reference.csv")
    wide = nova.measure(images[2], images).wide
    places = SkyCoord(truth["ra"], truth["dec"], unit="deg")
    rows, distance, _ = places.match_to_catalog_sky(SkyCoord(wide["ALPHA_J2000"], wide["DELTA_J2000"]))
    miss = (wide["MAG_FIT_g"] - wide["MAG_FIT_r"])[rows].value - (truth["g"] - truth["r"]).value
    stars = (distance.arcsec < 1) & (truth["kind"] == "star") & (truth["saturated"] == 0)
    for bright, faint in ((15, 19), (19, 21.5)):
        chosen = stars & (truth["r"] > bright) & (truth["r"] <= faint)
        print(f"g - r of {chosen.sum()} stars at r {bright} to {faint}: {mad_std(miss[chosen], ignore_nan=True):.4f}")
    on_u = wide["FLAGS_u"] & nova.Flag.TRUNCATED == 0
    print(f"With a flux in u: {np.isfinite(wide['FLUX_FIT_u']).sum()} of {len(wide)}; inside its edges: {on_u.sum()}")
    rng = np.random.default_rng(0)
    ra, dec = (rng.uniform(*np.quantile(wide[name], [0.02, 0.98]), 3000) for name in ("ALPHA_J2000", "DELTA_J2000"))
    blank = SkyCoord(ra, dec, unit="deg").match_to_catalog_sky(places)[1].arcsec > 8
    wide = nova.measure(Table({"ra": ra[blank], "dec": dec[blank]}), images).wide
    for band in "ugriz":
        pulls = wide[f"FLUX_FIT_{band}"].value / wide[f"FLUXERR_FIT_{band}"].value
        print(f"{len(pulls)} blank places in {band}: mean pull {np.nanmean(pulls):+.3f}, spread {np.nanstd(pulls):.3f}")


def m2(folder, truth):
    """StarNet's rule: within 0.5 pixels on both axes and 0.5 mag, not one to one, less a border of 5 pixels."""
    images, truth = [folder / f"{band}.fits" for band in "ugriz"], Table.read(truth)
    true = np.column_stack([truth["x"], truth["y"], truth["mag"]])[truth["mag"] < FAINTEST_IN_M2]
    for together in (False, True):
        wide = nova.measure(images[2], images, together=together, photometry=nova.Photometry(zero_point=22.5)).wide
        wide = wide[wide["MAG_FIT_r"] < FAINTEST_IN_M2]
        found = np.column_stack([wide["X_IMAGE"] - 1, wide["Y_IMAGE"] - 1, wide["MAG_FIT_r"]])
        ours, theirs = (each[(abs(each[:, :2] - 49.5) < 45).all(axis=1)] for each in (found, true))
        precision, recall = (
            (KDTree(second).query(first, p=np.inf)[0] < 0.5).mean()
            for first, second in ((ours, theirs), (theirs, ours))
        )
        print(f"together={together}: {len(ours)} rows, precision {precision:.3f}, recall {recall:.3f},", end=" ")
        print(f"F1 {2 * precision * recall / (precision + recall):.3f}")


def ogle(folder):
    """The stars above S/N 20 on the sharpest frame, on all 80."""
    result = nova.measure(folder / "o209136.7s.fts.gz", folder)
    first = [image.name for image in result.images].index("o209136.7s")
    bright = (by_image(result, "FLUX_FIT") / by_image(result, "FLUXERR_FIT"))[first] > 20
    flux, error = (by_image(result, name)[:, bright] for name in ("FLUX_REL", "FLUXERR_REL"))
    x, y = (by_image(result, name)[:, bright] for name in ("X_IMAGE", "Y_IMAGE"))
    on_frame = (abs(x - 101) < 100.5) & (abs(y - 101) < 100.5)
    for name, spread in (
        ("mad_std", lambda values: mad_std(values, 0, ignore_nan=True)),
        ("std", lambda values: np.nanstd(values, 0)),
    ):
        print(f"{name} of {bright.sum()} stars: median {np.median(spread(flux)):.2%},", end=" ")
        print(f"and in errors {np.median(spread((flux - 1) / error)):.2f}")
    print(f"Points missing, as on blank pixels: {np.isnan(flux[on_frame]).sum()}. Off the frames: {(~on_frame).sum()}.")
    result.variability[:3].pprint_all()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        run = {each.__name__: each for each in (transit, speed, stripe82, m2, ogle)}[sys.argv[1]]
        run(*map(Path, sys.argv[2:] or [scratch]))
