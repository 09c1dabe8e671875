"""From an image in memory to ellipses, for Nova and SEP in one run, and the whole command, on mosaics of the fields."""

import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import sep
from astropy.io import fits
from common import NOVA, print_table, seconds, shared_folder

import nova_engine as nova


def with_sep(pixels: np.ndarray) -> None:
    sky = sep.Background(pixels)
    sep.extract(pixels - sky, 1.5, err=sky.globalrms)


def command_seconds(pixels: np.ndarray) -> float:
    with tempfile.TemporaryDirectory() as folder:
        fits.writeto(path := Path(folder, "mosaic.fits"), pixels)
        return seconds(NOVA, "detect", path, "-o", folder, "--device", "cpu")


if __name__ == "__main__":
    shared, detector, rows = shared_folder(__doc__), nova.Detector(device="cpu"), []
    sep.set_extract_pixstack(3_000_000)
    for field in ("survey", "crowded"):
        for copies in (1, 8):
            mosaic = np.tile(fits.getdata(shared / "fields" / field / "00.fits").astype("f4"), (copies, copies))
            ours, theirs = (
                mosaic.size / 1e6 / min(timeit.repeat(partial(find, mosaic), number=1, repeat=2))
                for find in (detector.catalog, with_sep)
            )
            rows.append([field, len(mosaic), ours, theirs, f"{ours / theirs:.2f}", command_seconds(mosaic)])
    print_table(["field", "side", "Nova, Mpix/s", "SEP, Mpix/s", "ratio", "`nova detect`, seconds"], rows)
