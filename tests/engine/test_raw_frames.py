"""Overscan, fill values, Bayer mosaics, colours, asinh pixels and negatives, and frames that only look like them."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from fits_files import (
    LIGHT,
    PLACES,
    SCIENCE,
    SIDE,
    blank,
    counts,
    hdu,
    starlight,
    through_file,
    write_hdus,
    write_pixels,
)
from scipy import ndimage

from nova_engine.io.files import as_frames, read_frame

Y, X = np.indices((SIDE, SIDE))
NOISE = np.random.default_rng(5).normal(size=(SIDE, SIDE))
GALAXY = 3000 * np.exp(-np.hypot(X - 60, Y - 70) / 9)


def bled():
    pixels = counts(starlight(3e7, 2.5, PLACES[5:6]) + LIGHT + 400).clip(max=60000)
    pixels[:90, 44:51] = 60000
    return pixels


ORDINARY = {
    "stars": SCIENCE,
    "noise": 100 + NOISE,
    "constant": 0 * NOISE + 7,
    "blank": NOISE * np.nan,
    "tiny units": SCIENCE * 1e-22,
    "sky subtracted": SCIENCE - 400,
    "no noise": LIGHT.astype("f4"),
    "no noise on a sky": (LIGHT + 100).astype("f4"),
    "no noise, rounded": (LIGHT + 100).round(),
    "no noise on a slope": LIGHT + X + Y,
    "no noise, slope along y": LIGHT + 100 + Y,
    "no noise in a bowl": LIGHT + (X - 50) ** 2 + (Y - 50) ** 2,
    "no noise, cut off": np.where(LIGHT > 1, LIGHT, 0),
    "photon noise alone": counts(LIGHT),
    "sparse counts": counts(LIGHT / 500 + 0.002),
    "sparse counts and a cluster": counts(GALAXY / 30 + 0.01),
    "few counts": counts(LIGHT / 100 + 0.4),
    "less noise than a count": (LIGHT + 100 + 0.2 * NOISE).round(),
    "sky clipped at black": (GALAXY + LIGHT + 10 * NOISE - 40).clip(0).round(),
    "saturated stars": counts(starlight(3e6, 2.5) + 400).clip(max=9000),
    "saturated galaxy": counts(100 * GALAXY + 400).clip(max=20000),
    "saturated corner": counts(3e5 * np.exp(-np.hypot(X, Y) / 9) + 400).clip(max=20000),
    "bleed trail to the edge": bled(),
    "enlarged": np.kron(SCIENCE[:32, :32], np.ones((6, 6))),
    "compressed with loss": np.where(abs(X - 61) + abs(Y - 61) < 14, 400, np.where(X % 3, SCIENCE, SCIENCE[Y, X - 1])),
    "JPEG": imagecodecs.jpeg8_decode(imagecodecs.jpeg8_encode((LIGHT / 8 + 30 + 3 * NOISE).astype("u1"), level=60)),
    "resampled": ndimage.gaussian_filter(SCIENCE, 1.5),
    "odd and even columns": SCIENCE + 30 * (X % 2),
    "odd and even rows": SCIENCE + 30 * (Y % 2),
    "undersampled grid": 100 + NOISE + starlight(9e3, 0.5, 2 * (PLACES / 2).round()),
    "vignetted": counts((LIGHT + 2e4) * (1 - ((X - 64) / 80) ** 8) * (1 - ((Y - 64) / 80) ** 8)),
    "two amplifiers": SCIENCE + 300 * (X > 63),
    "narrow amplifier with stars": counts(starlight(places=PLACES - [8, 0]) + 400) + 300 * (X > 17),
    "difference": 20 * NOISE + starlight(places=PLACES[:3]) - starlight(places=PLACES[3:]),
    "dead clusters": np.where(ndimage.maximum_filter(NOISE < -3, 3), 100 + NOISE, 400 + 20 * NOISE),
    "dark nebula": counts(LIGHT + 4000 - GALAXY),
    "one row": SCIENCE[:1],
    "stamp": SCIENCE[10:27, 8:29],
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("kind", ORDINARY)
def test_a_frame_that_needs_nothing_is_left_as_it_is(tmp_path, kind):
    frame = through_file(tmp_path, ORDINARY[kind])
    assert (frame.notices, frame.bad) == ((), None)
    assert np.array_equal(frame.pixels, ORDINARY[kind], equal_nan=True)


def with_overscan(level):
    return np.hstack([SCIENCE + 1000, level + 5 * NOISE[:, :12]])


@pytest.mark.parametrize(
    ("level", "cards"),
    [
        (1400, {"DATASEC": "[1:128, 1:128]"}),
        (1400, {"TRIMSEC": "[128:1,1:128]"}),
        (1400, {"BIASSEC": "[129:140,1:128]", "DATASEC": "[1:140,1:128]"}),
        (1400, {"BIASSECA": "[129:134,1:128]", "BIASSECB": "[135:140,1:128]"}),
        (1000, {}),
    ],
)
def test_overscan_is_left_out(tmp_path, level, cards):
    assert blank(through_file(tmp_path, with_overscan(level), **cards)).mean(0).tolist() == [0] * 128 + [1] * 12


@pytest.mark.parametrize("turns", range(4))
def test_a_dark_margin_is_found_on_each_edge(tmp_path, turns):
    frame = through_file(tmp_path, np.rot90(with_overscan(1000), turns))
    assert np.rot90(blank(frame), -turns).mean(0).tolist() == [0] * 128 + [1] * 12


@pytest.mark.parametrize("section", ["[13:140,1:128]", "[1:64,1:64]", "[1:100,1:128]", "[0:0,0:0]", "UNKNOWN"])
def test_a_section_from_before_trimming_or_mosaicking_is_ignored(tmp_path, section):
    assert through_file(tmp_path, DATASEC=section).bad is None


AREAS = {"border": (X > 100) | (Y > 110), "corner": X + Y < 40, "gap": abs(X - 62) < 4, "most": Y > 30}


@pytest.mark.parametrize("value", [-32768, -1e30, 0, 400, 65535, 1e30])
@pytest.mark.parametrize("area", AREAS)
def test_filled_areas_are_left_out(tmp_path, area, value):
    frame = through_file(tmp_path, np.where(AREAS[area], np.float32(value), SCIENCE))
    # The thin tips of a corner may be left, and a pixel of sky that has the same value may join an area.
    assert (blank(frame) != AREAS[area]).sum() <= 25


@pytest.mark.parametrize("value", [0, 400, 5000])
def test_constant_rows_and_columns_are_left_out(tmp_path, value):
    lines = (Y == 0) | (Y == 60) | (Y == 61) | (X == 33)
    assert np.array_equal(blank(through_file(tmp_path, np.where(lines, value, SCIENCE))), lines)


def test_a_constant_row_is_found_beside_the_overscan(tmp_path):
    pixels = with_overscan(1000)
    pixels[60, :SIDE] = 1100
    assert blank(through_file(tmp_path, pixels, DATASEC="[1:128,1:128]"))[60].all()


def test_scattered_flag_values_are_left_out(tmp_path):
    assert np.array_equal(blank(through_file(tmp_path, np.where(NOISE > 2.5, -9999, SCIENCE))), NOISE > 2.5)


def bayer(red, blue, shift=0):
    return np.roll(np.tile([[red, 1], [1, blue]], (SIDE // 2, SIDE // 2)), shift, axis=1)


@pytest.mark.parametrize(
    ("sky", "shift", "cards"),
    [
        ((0.7, 0.5), 0, {"BAYERPAT": "RGGB"}),
        ((1.4, 0.6), 1, {}),
        ((0.8, 0.8), 0, {}),
        ((1, 1), 1, {"COLORTYP": "GRBG"}),
    ],
)
def test_a_bayer_mosaic_becomes_the_mean_of_its_colours(tmp_path, sky, shift, cards):
    glow = 2000 + 4 * X
    mosaic = counts(10 * LIGHT * bayer(0.8, 0.5, shift) + glow * bayer(*sky, shift)) + 500
    frame = through_file(tmp_path, mosaic[:127, :125].astype("u2"), **cards)
    error = frame.pixels - (8.25 * LIGHT + glow * bayer(*sky).mean() + 500)[:127, :125]
    for part in (error[:, :30], error[:, -30:]):  # The noise of one pixel is 50 to 90.
        assert np.ptp([part[row::2, column::2].mean() for row in (0, 1) for column in (0, 1)]) < 20
    assert abs(error.mean()) < 10
    assert abs(error).max() < 0.06 * 8.25 * LIGHT.max()
    assert np.array_equal(frame.stored_pixels, mosaic[:127, :125])


def test_a_bayer_mosaic_keeps_its_saturation_and_loses_its_overscan(tmp_path):
    mosaic = counts((LIGHT + starlight(3e6, 2, PLACES[:1]) + 2000) * bayer(0.8, 0.5)).clip(max=16383)
    mosaic[:, -8:] = 100 + NOISE[:, :8]
    frame = through_file(tmp_path, mosaic)
    assert np.array_equal(frame.saturated, mosaic == 16383)
    assert np.array_equal(blank(frame), X >= SIDE - 8)


def test_a_bayer_card_on_a_frame_that_has_no_mosaic_changes_nothing(tmp_path):
    assert np.array_equal(through_file(tmp_path, BAYERPAT="RGGB").pixels, SCIENCE)


@pytest.mark.parametrize("sky", [0, 100])
def test_the_wings_of_stars_without_noise_are_no_bayer_mosaic(sky):
    y, x = np.indices((96, 96))
    stars = [(40, 40, 311), (20, 70.3, 124), (70.4, 20, 56)]
    pixels = sky + sum(peak * np.exp(-((x - a) ** 2 + (y - b) ** 2) / 5.12) for a, b, peak in stars)
    assert next(as_frames(pixels)).notices == ()


COLOURS = np.stack([SCIENCE, 2 * SCIENCE, 6 * SCIENCE]).astype("u2")


@pytest.mark.parametrize("cards", [{}, {"CTYPE3": "RGB"}])
def test_a_colour_cube_is_averaged_unless_a_plane_is_chosen(tmp_path, cards):
    path = write_pixels(tmp_path / "a.fits", COLOURS, **cards)
    assert np.array_equal(read_frame(path).pixels, 3 * SCIENCE)
    assert np.array_equal(read_frame(path, plane=0).pixels, SCIENCE)


@pytest.mark.parametrize("cards", [{"CTYPE3": "FREQ"}, {"BANDS": "grz"}])
def test_three_planes_of_another_kind_are_no_colours(tmp_path, cards):
    assert np.array_equal(through_file(tmp_path, COLOURS, **cards).pixels, SCIENCE)


def test_the_errors_of_colours_are_combined(tmp_path):
    errors = np.ones(COLOURS.shape) * np.array([1, 2, 2])[:, None, None]
    frame = read_frame(write_hdus(tmp_path / "a.fits", hdu("SCI", COLOURS), hdu("ERR", errors)))
    assert frame.variance.values == pytest.approx(1)


@pytest.mark.parametrize("kind", ["png", "tif", "planar.tif", "alpha.png"])
def test_a_colour_picture_keeps_all_sixteen_bits(tmp_path, kind):
    path, picture = tmp_path / f"a.{kind}", np.dstack(COLOURS[:, ::-1])
    if kind == "planar.tif":
        tifffile.imwrite(path, COLOURS[:, ::-1], photometric="rgb", planarconfig="separate")
    elif kind == "tif":
        tifffile.imwrite(path, picture, photometric="rgb")
    else:
        channels = [picture, np.full((SIDE, SIDE), 65535, "u2")][: 1 + kind.startswith("alpha")]
        path.write_bytes(imagecodecs.png_encode(np.dstack(channels)))
    assert np.array_equal(read_frame(path).pixels, 3 * SCIENCE)


def test_a_page_of_a_tiff_can_be_chosen(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", COLOURS[:2, ::-1], photometric="minisblack")
    assert np.array_equal(read_frame(tmp_path / "a.tif", plane=1).pixels, 2 * SCIENCE)


def asinh(flux):
    return 2.5 / np.log(10) * np.arcsinh((flux - 2.0) / (2 * 55.0))


def test_a_pan_starrs_stack_and_its_variance_are_made_linear(tmp_path):
    name, cards = "rings.v3.skycell.1784.059.stk.g.unconv", {"BSOFTEN": 55.0, "BOFFSET": 2.0}
    write_pixels(tmp_path / f"{name}.wt.fits", asinh(LIGHT + 400), **cards)
    frame = read_frame(write_pixels(tmp_path / f"{name}.fits", asinh(SCIENCE - 400.0), **cards))
    assert frame.pixels == pytest.approx(SCIENCE - 400, abs=0.01)
    assert frame.variance.values == pytest.approx(LIGHT + 400)


def test_a_stack_that_is_linear_already_is_not_converted_again(tmp_path):
    assert np.array_equal(through_file(tmp_path, BSOFTEN=55.0, BOFFSET=2.0).pixels, SCIENCE)


@pytest.mark.parametrize(
    "negative",
    [
        30000 - SCIENCE,
        -SCIENCE,
        (2e4 * np.exp(-LIGHT / 100) + 200 * NOISE).clip(300),
        2e4 * np.exp(-starlight(3e5, 3) / 100).clip(0.02) + 200 * NOISE,
        ndimage.zoom(30000 - SCIENCE, 5, order=1),
        (200 - LIGHT / 10 + 2 * NOISE).astype("u1"),
    ],
    ids=["subtracted", "negated", "dense cores", "large stars", "fine scan", "eight bits"],
)
def test_a_negative_is_inverted(tmp_path, negative):
    frame = through_file(tmp_path, negative)
    assert frame.bad is None
    assert frame.pixels == pytest.approx(float(negative.max()) - negative, abs=0.01)
    assert "negative" in frame.notices[0]


def test_a_cube_may_have_its_colours_last(tmp_path):
    assert np.array_equal(through_file(tmp_path, np.dstack(COLOURS)).pixels, 3 * SCIENCE)
