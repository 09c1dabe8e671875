"""Megapixels a second from an image in memory to ellipses, for Nova and SEP in one run, on mosaics of the fields."""

import timeit
from functools import partial

import numpy as np
import sep
from astropy.io import fits
from common import print_table, shared_folder

import nova_engine as nova


def with_sep(pixels: np.ndarray) -> None:
    sky = sep.Background(pixels)
    sep.extract(pixels - sky, 1.5, err=sky.globalrms)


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
            rows.append([field, len(mosaic), ours, theirs, f"{ours / theirs:.2f}"])
    print_table(["field", "side", "Nova", "SEP", "ratio"], rows)
