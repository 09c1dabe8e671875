import gzip
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
from astropy.io import fits
from skies import tangent_wcs

from nova_engine import NovaError
from nova_engine.io.files import frame_name, image_files, read_frame, read_frames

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
        "a.fits holds 2 images: HDUs 1, 2.",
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
    [(lambda data: data[:5000], "truncated"), (lambda _: b"hello" * 999, "FITS header"), (lambda _: b"", "empty")],
)
def test_a_damaged_file_is_named_with_the_cause(image, damage, cause):
    image.write_bytes(damage(image.read_bytes()))
    with pytest.raises(NovaError, match=f"stars.fits.*{cause}"):
        read_frame(image)


def test_a_mask_alone_is_no_sky_image(tmp_path):
    with pytest.raises(NovaError, match="no sky image"):
        read_frame(written(tmp_path / "a.fits", fits.ImageHDU(PIXELS, name="APERTURE")))


@pytest.mark.parametrize(
    ("written_as", "named"), [("a.fits.gz", "a.fits"), ("a.fits", "a.fits.gz"), ("a.fits.bz2", "A.FIT")]
)
def test_compression_is_told_by_the_content(tmp_path, written_as, named):
    fits.writeto(tmp_path / written_as, PIXELS)
    assert np.array_equal(read_frame((tmp_path / written_as).rename(tmp_path / named)).pixels, PIXELS)


def test_a_truncated_gzip_file_is_refused(tmp_path):
    fits.writeto(path := tmp_path / "a.fits.gz", np.random.default_rng(0).normal(size=(99, 99)))
    path.write_bytes(path.read_bytes()[:30_000])
    with pytest.raises(NovaError, match=r"a.fits.gz: cannot be read"):
        read_frame(path)


@pytest.mark.parametrize(("dtype", "blank", "value"), [("i2", -99, -99), ("u2", -32768, 0)])
def test_blank_pixels_hold_no_data(tmp_path, dtype, blank, value):
    hdu = fits.PrimaryHDU(np.where(PIXELS == 7, value, PIXELS + 1).astype(dtype))
    hdu.header["BLANK"] = blank
    hdu.writeto(tmp_path / "a.fits")
    assert np.array_equal(np.isnan(read_frame(tmp_path / "a.fits").good_pixels), PIXELS == 7)


def test_a_plane_of_a_cube_with_a_degenerate_axis(tmp_path):
    fits.writeto(tmp_path / "a.fits", np.stack([PIXELS, -PIXELS])[None].astype("i2"))
    assert np.array_equal(read_frame(tmp_path / "a.fits", plane=1).pixels, -PIXELS)
    with pytest.raises(NovaError, match="no plane 3, but only 2"):
        read_frame(tmp_path / "a.fits", plane=2)


def test_each_chip_gets_its_own_error_and_mask(tmp_path):
    planes = [
        (name, data, chip)
        for chip in (1, 2)
        for name, data in (("SCI", PIXELS + 1), ("ERR", 0 * PIXELS + chip), ("DQ", 4 * (chip == PIXELS)))
    ]
    path = written(tmp_path / "a.fits", *(fits.ImageHDU(data, name=name, ver=chip) for name, data, chip in planes))
    for chip, frame in zip((1, 2), read_frames(path), strict=True):
        assert (frame.variance.values == chip**2).all()
        assert np.array_equal(frame.bad, chip == PIXELS)


@pytest.mark.parametrize(
    ("image", "weight"), [("a.fits", "a.weight.fits"), ("a_sci.fits", "a_wht.fits"), ("c_ooi_r.fits", "c_oow_r.fits")]
)
def test_a_weight_map_beside_the_image_is_used_and_is_no_image_itself(tmp_path, image, weight):
    fits.writeto(tmp_path / image, PIXELS + 1)
    fits.writeto(tmp_path / weight, 4.0 * (PIXELS > 9))
    frame = read_frame(tmp_path / image)
    assert (frame.companions, frame.bad.sum(), frame.variance.values[-1, -1]) == ((weight,), 10, 0.25)
    assert image_files([tmp_path]) == [tmp_path / image]


def test_a_plane_that_rules_out_everything_is_left_out_with_a_notice(tmp_path):
    frame = read_frame(
        written(tmp_path / "a.fits", fits.ImageHDU(PIXELS, name="SCI"), fits.ImageHDU(0 * PIXELS, name="ERR"))
    )
    assert (frame.bad, frame.variance) == (None, None)
    assert "ERR is left out" in frame.notices[0]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("a.png", PIXELS.astype("u2")),
        ("a.TIF", PIXELS.astype("f4")),
        ("a.png", np.dstack([PIXELS % 256] * 3).astype("u1")),
    ],
)
def test_a_picture_is_read_upright(tmp_path, name, values):
    iio.imwrite(tmp_path / name, values, extension=name[1:].lower())
    assert np.array_equal(read_frame(tmp_path / name).pixels[::-1], np.atleast_3d(values)[..., 0])


def test_a_broken_picture_is_refused(tmp_path):
    for name in ("a.jpg", "a.tiff"):
        (tmp_path / name).write_text("no picture")
        with pytest.raises(NovaError, match=f"{name}: cannot be read as a picture"):
            read_frame(tmp_path / name)


def test_a_frame_past_the_limit_is_refused_before_it_is_read(tmp_path):
    header = fits.PrimaryHDU(PIXELS.astype("u1")).header
    header["NAXIS1"] = header["NAXIS2"] = 30_000
    with (tmp_path / "a.fits").open("wb") as file:
        file.write(header.tostring().encode())
        file.truncate(2880 + 30_000**2)
    with pytest.raises(NovaError, match="larger than the limit"):
        read_frame(tmp_path / "a.fits")


def test_a_mask_of_unknown_meaning_and_a_preview_are_left_out(tmp_path):
    fits.writeto(tmp_path / "a.fits", PIXELS + 1)
    fits.writeto(tmp_path / "a_mask.fits", PIXELS % 2)
    iio.imwrite(tmp_path / "a.png", PIXELS.astype("u1"))
    [frame] = map(read_frame, image_files([tmp_path]))
    assert (frame.bad, "a_mask.fits is not used" in frame.notices[0]) == (None, True)


def test_a_pipelines_own_words_say_what_its_planes_hold(tmp_path):
    sky, flags = (
        fits.ImageHDU(PIXELS + 1, fits.Header({"INSTRUME": "ACS"}), "SCI"),
        np.select([PIXELS == 5, PIXELS == 6], [256, 4]),
    )
    variance = fits.ImageHDU(0 * PIXELS + 9, fits.Header({"UTYPE": "VarianceUncertainty"}), "UNCERT")
    frame = read_frame(written(tmp_path / "a.fits", sky, variance, fits.ImageHDU(flags, name="DQ")))
    assert (PIXELS[frame.saturated].tolist(), PIXELS[frame.bad].tolist(), frame.variance.values.max()) == ([5], [6], 9)


def with_card(content, key, value):
    start = content.rindex(key.ljust(8).encode() + b"=")
    return content[: start + 10] + str(value).encode().rjust(20) + content[start + 30 :]


@pytest.mark.parametrize(
    ("key", "value"),
    [("ZNAXIS2", 300), ("ZNAXIS1", "'x'"), ("NAXIS1", -96), ("NAXIS", 999999999), ("ZTILE1", 0), ("ZCMPTYPE", 3)],
)
def test_a_header_that_does_not_fit_its_data_is_refused(tmp_path, key, value):
    path = written(tmp_path / "a.fits.fz", fits.CompImageHDU(PIXELS.astype("i2")))
    path.write_bytes(with_card(path.read_bytes(), key, value))
    with pytest.raises(NovaError, match=r"a.fits.fz: cannot be read as FITS: it is damaged"):
        read_frame(path)


@pytest.mark.parametrize("kept", [4, 500, 2880 + 100])
def test_a_file_that_has_lost_its_last_chip_is_refused(tmp_path, kept):
    path = written(tmp_path / "a.fits", *[fits.ImageHDU(PIXELS.astype("i2")) for _ in range(2)])
    path.write_bytes(path.read_bytes()[: 3 * 2880 + kept])
    with pytest.raises(NovaError, match="truncated"):
        read_frame(path)


@pytest.mark.parametrize("change", [lambda content: content[:-400], lambda content: content + b"the end"])
def test_missing_padding_and_trailing_bytes_do_no_harm(tmp_path, change):
    path = written(tmp_path / "a.fits", fits.ImageHDU(PIXELS.astype("i2")))
    path.write_bytes(change(path.read_bytes()))
    assert np.array_equal(read_frame(path).pixels, PIXELS)


def test_a_gzip_file_that_fails_its_crc_is_refused(tmp_path):
    content = bytearray(gzip.compress(written(tmp_path / "a.fits", fits.ImageHDU(PIXELS)).read_bytes(), 0))
    content[7000] ^= 1
    (tmp_path / "a.fits").write_bytes(content)
    with pytest.raises(NovaError, match="CRC"):
        read_frame(tmp_path / "a.fits")


def test_a_compressed_frame_past_the_limit_is_refused_before_it_is_unpacked(tmp_path):
    header = fits.PrimaryHDU(PIXELS.astype("u1")).header
    header["NAXIS1"] = header["NAXIS2"] = 30_000
    # Unpacking would come upon the broken end, and give another message.
    (tmp_path / "a.fits.gz").write_bytes(gzip.compress(header.tostring().encode() + bytes(3_000_000))[:-20])
    with pytest.raises(NovaError, match="larger than the limit"):
        read_frame(tmp_path / "a.fits.gz")


def test_what_nova_has_written_into_a_folder_is_no_image_of_it(tmp_path):
    for kind in ("", ".cat", ".model", ".residual", ".sky"):
        (tmp_path / f"a{kind}.fits").touch()
    assert image_files([tmp_path]) == [tmp_path / "a.fits"]
