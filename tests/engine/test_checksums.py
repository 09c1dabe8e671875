"""An image is known by its values, and by the checksum that an earlier release stored for it."""

import hashlib

import imagecodecs
import numpy as np
import pytest
from astropy.io import fits
from fits_files import SCIENCE, through_file, write_hdus, write_pixels

from nova_engine.io.checksums import read_unchanged
from nova_engine.io.files import read_frame


def former(values, dtype):
    return hashlib.sha256(np.ascontiguousarray(values, dtype).data).hexdigest()


def test_the_checksum_follows_the_values_through_types_and_compressions(tmp_path):
    sums = {through_file(tmp_path, SCIENCE.astype(dtype)).checksum for dtype in ("i2", "u2", "i4", "i8", "f4", "f8")}
    for kind, dtype in (("RICE_1", "u2"), ("RICE_1", "i4"), ("HCOMPRESS_1", "i2"), ("GZIP_2", "f8")):
        packed = fits.CompImageHDU(SCIENCE.astype(dtype), compression_type=kind, quantize_level=0)
        sums.add(read_frame(write_hdus(tmp_path / "a.fits.fz", packed)).checksum)
    assert sums == {former(SCIENCE, "f4")}
    assert through_file(tmp_path, SCIENCE + np.eye(128)).checksum not in sums


def test_the_checksum_does_not_see_how_blanks_and_zeros_are_stored(tmp_path):
    pixels, marked = SCIENCE / np.float64(1), SCIENCE.astype("i2")
    pixels[0, :2], marked[0, :2] = (-np.nan, -0.0), (-1, 0)
    assert through_file(tmp_path, pixels).checksum == through_file(tmp_path, marked, BLANK=-1).checksum


def test_a_conversion_changes_the_fingerprint_and_not_the_checksum(tmp_path):
    stored = SCIENCE / 500
    plain, converted = through_file(tmp_path, stored), through_file(tmp_path, stored, BSOFTEN=55.0, BOFFSET=2.0)
    assert (plain.checksum == converted.checksum, plain.fingerprint == converted.fingerprint) == (True, False)


@pytest.mark.parametrize("name", ["a.flag.fits", "a.weight.fits"])
def test_the_fingerprint_follows_masks_and_weights(tmp_path, name):
    prints = set()
    for shift in (0, 1):
        write_pixels(tmp_path / name, np.eye(128, k=shift) + ("weight" in name))
        prints.add(through_file(tmp_path).fingerprint)
    assert len(prints) == 2


@pytest.mark.parametrize(
    ("pixels", "cards", "dtype"),
    [
        (SCIENCE.astype("i4"), {}, "f8"),
        (SCIENCE / np.float64(7), {}, "f8"),
        (np.where(np.eye(128), -np.nan, SCIENCE).astype("f4"), {}, "f4"),
        (SCIENCE / 500, {"BSOFTEN": 55.0, "BOFFSET": 2.0}, "f4"),
        (SCIENCE + np.tile(np.float32([[0, 90], [90, 30]]), (64, 64)), {}, "f4"),
        (np.stack([SCIENCE, 2 * SCIENCE, SCIENCE]), {}, "f4"),
    ],
    ids=["int32", "double", "NaN", "asinh", "Bayer", "colour cube"],
)
def test_a_fits_file_is_found_by_the_checksum_of_an_earlier_release(tmp_path, pixels, cards, dtype):
    path, plane = write_pixels(tmp_path / "a.fits", pixels, **cards), pixels.reshape(-1, 128, 128)[0]
    assert np.array_equal(read_unchanged(path, 0, 0, former(plane, dtype)).stored_pixels, plane, equal_nan=True)
    assert read_unchanged(path, 0, 0, former(plane + 1, dtype)) is None


def test_a_colour_png_is_found_by_the_checksum_of_its_upper_eight_bits(tmp_path):
    (path := tmp_path / "a.png").write_bytes(imagecodecs.png_encode(np.dstack([SCIENCE[::-1].astype("u2")] * 3)))
    assert np.array_equal(read_unchanged(path, 0, 0, former(SCIENCE // 256, "f4")).pixels, SCIENCE)


def test_the_mean_of_a_colour_cube_is_found_by_its_own_checksum(tmp_path):
    path = write_pixels(tmp_path / "a.fits", np.stack([SCIENCE, 4 * SCIENCE, SCIENCE]))
    assert np.array_equal(read_unchanged(path, 0, 0, read_frame(path).checksum).pixels, 2 * SCIENCE)
