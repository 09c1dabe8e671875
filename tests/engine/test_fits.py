from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from skies import tangent_wcs

from nova_engine import NovaError
from nova_engine.imaging.fits import frame_name, read_frame

PIXELS = np.arange(1200).reshape(30, 40)


def written(path, *extensions):
    fits.HDUList([fits.PrimaryHDU(), *extensions]).writeto(path)
    return path


@pytest.mark.parametrize(
    ("file", "name"),
    [("a.fits", "a"), ("a.FITS.gz", "a"), ("a.b.fits.fz", "a.b"), ("ra=1.5.fit", "ra=1.5"), ("a.img", "a.img")],
)
def test_name_drops_fits_and_compression_suffixes(file, name):
    assert frame_name(Path(file)) == name


@pytest.mark.parametrize("suffix", [".fits", ".fits.gz", ".fits.bz2"])
@pytest.mark.parametrize("dtype", ["u2", "i2", "i4", "f4", "f8"])
def test_values_survive_each_type_and_compression(tmp_path, suffix, dtype):
    fits.writeto(tmp_path / f"a{suffix}", PIXELS.astype(dtype))
    assert np.array_equal(read_frame(tmp_path / f"a{suffix}").pixels, PIXELS)


def test_tile_compression(tmp_path):
    frame = read_frame(written(tmp_path / "a.fits.fz", fits.CompImageHDU(PIXELS.astype("i2"))))
    assert np.array_equal(frame.pixels, PIXELS)


def test_sci_is_the_default_and_other_hdus_can_be_named(tmp_path):
    path = written(tmp_path / "a.fits", fits.ImageHDU(PIXELS, name="ERR"), fits.ImageHDU(PIXELS, name="SCI"))
    assert [read_frame(path, hdu).hdu for hdu in (None, "err", "1", 2)] == [2, 1, 1, 2]
    with pytest.raises(NovaError, match="1 ERR, 2 SCI"):
        read_frame(path, 0)


def test_a_choice_among_images_or_planes_is_told(tmp_path):
    frame = read_frame(written(tmp_path / "a.fits", fits.ImageHDU(np.stack([PIXELS, -PIXELS])), fits.ImageHDU(PIXELS)))
    assert np.array_equal(frame.pixels, PIXELS)
    assert frame.notices == (
        "a.fits holds 2 images; HDU 1 is used.",
        "a.fits is a cube of 2 planes; the first is used.",
    )


@pytest.mark.parametrize(
    ("cards", "cause"),
    [
        ({"CTYPE1": "RA---XYZ"}, "XYZ"),
        ({"CTYPE1": "ELON-TAN", "CTYPE2": "ELAT-TAN"}, "ELON and ELAT"),
        ({"CTYPE1": "MALN-TAN", "CTYPE2": "MALT-TAN"}, "WCS cannot be used"),
        ({"CRVAL1": "08:00:00"}, "CRVAL1 is not a number"),
        ({"CDELT1": ""}, "CDELT1 is missing"),
    ],
)
def test_a_wcs_that_would_give_wrong_positions_is_left_out(tmp_path, cards, cause):
    header = fits.Header(
        {key: value for key, value in (dict(tangent_wcs().to_header()) | cards).items() if value != ""}
    )
    fits.writeto(tmp_path / "a.fits", PIXELS, header)
    frame = read_frame(tmp_path / "a.fits")
    assert frame.wcs is None
    assert cause in frame.notices[0]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [(lambda data: data[:5000], "truncated"), (lambda _: b"hello" * 999, "FITS header"), (lambda _: b"", "Empty")],
)
def test_a_damaged_file_is_named_with_the_cause(image, damage, cause):
    image.write_bytes(damage(image.read_bytes()))
    with pytest.raises(NovaError, match=f"stars.fits.*{cause}"):
        read_frame(image)


def test_a_mask_alone_is_no_sky_image(tmp_path):
    with pytest.raises(NovaError, match="no sky image"):
        read_frame(written(tmp_path / "a.fits", fits.ImageHDU(PIXELS, name="APERTURE")))
