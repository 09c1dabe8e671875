"""Error, weight and mask planes under the names and conventions of real instruments."""

import numpy as np
import pytest
from astropy.io import fits
from fits_files import LIGHT, PLACES, SCIENCE, SIDE, blank, counts, hdu, starlight, write_hdus, write_pixels

from nova_engine import NovaError
from nova_engine.io.files import image_files, read_frame, read_frames

ONES = np.ones((SIDE, SIDE), "f4")
Y, X = np.indices(ONES.shape)
COLUMN, SOURCES = X == 62, LIGHT > 5


def masked(folder, flags, pixels=SCIENCE, own=(), **primary):
    planes = hdu("SCI", pixels), hdu("DQ", flags.astype("i4"), **dict(own))
    return read_frame(write_hdus(folder / "a.fits", *planes, **primary))


def fate(frame):
    """Say what has become of the flagged column."""
    saturated = frame.saturated is not None and frame.saturated[COLUMN].all()
    return "bad" if blank(frame)[COLUMN].all() else "saturated" if saturated else "kept"


NAMED = {"EDGE": "kept", "SATURATED": "saturated", "COSMIC_RAY": "bad", "NO_DATA": "bad", "INEXACT_PSF": "kept"}
NAMED |= {"SAT": "saturated", "SAT_TEMPLATE": "kept", "CR": "bad", "SOURCE": "kept", "NONFUNC": "bad"}


@pytest.mark.parametrize("first", [None, 0, 1], ids=["MP", "MSKN from 0", "MSKN from 1"])
def test_the_header_names_the_bits(tmp_path, first):
    cards = {}
    for bit, name in enumerate(NAMED):
        if first is None:
            cards[f"HIERARCH MP_{name}"] = bit
        else:
            cards |= {f"MSKN{bit + first:04d}": name, f"MSKM{bit + first:04d}": 1 << bit}
    assert {name: fate(masked(tmp_path, COLUMN << bit, own=cards)) for bit, name in enumerate(NAMED)} == NAMED


@pytest.mark.parametrize(
    ("cards", "fates"),
    [
        ({"INSTRUME": "ACS"}, {64: "kept", 16: "bad", 4096: "bad", 256: "saturated", 2048: "saturated", 68: "bad"}),
        ({"INSTRUME": "WFC3", "DETECTOR": "UVIS"}, {64: "kept", 512: "bad", 8192: "bad"}),
        ({"INSTRUME": "WFC3", "DETECTOR": "IR"}, {2048: "kept", 8192: "kept", 32: "bad"}),
        ({"INSTRUME": "WFPC2"}, {1024: "kept", 8: "saturated", 2: "bad"}),
        ({"TELESCOP": "JWST"}, {4: "kept", 2: "saturated", 3: "bad"}),
        ({"TELESCOP": "Euclid", "INSTRUME": "VIS"}, {1 << 24: "kept", 9: "saturated", 3: "bad"}),
        ({"INSTRUME": "DECam"}, {3: "saturated", 1: "bad", 70: "saturated", 16: "bad"}),
        ({}, {64: "bad", -(2**31): "bad"}),
    ],
)
def test_an_instruments_bits_follow_its_handbook(tmp_path, cards, fates):
    assert {flag: fate(masked(tmp_path, COLUMN * flag, **cards)) for flag in fates} == fates


@pytest.mark.parametrize(
    ("flags", "own"),
    [
        (SOURCES, {}),
        (SOURCES, {"MP_BAD": 0}),
        (LIGHT > 500, {}),
        (SOURCES * (1 + X // 32 + 4 * (Y // 32)), {}),
        (SOURCES & (X < 90), {}),
        (~SOURCES | (X > 20), {}),
    ],
    ids=["unnamed", "named BAD", "cores", "segmentation", "most", "nearly all"],
)
def test_a_mask_that_covers_the_sources_is_never_applied(tmp_path, flags, own):
    frame = masked(tmp_path, flags, own=own)
    assert (frame.bad, "DQ is left out" in frame.notices[0]) == (None, True)


@pytest.mark.parametrize("harmless", [32 * SOURCES, 32 + 0 * X])
def test_the_other_flags_of_such_a_mask_still_count(tmp_path, harmless):
    frame = masked(tmp_path, harmless + COLUMN)
    assert np.array_equal(blank(frame), COLUMN)
    assert "without its flag 32" in frame.notices[0]


def test_a_mask_of_cosmic_rays_is_applied_even_if_they_outnumber_the_stars(tmp_path):
    starts = np.random.default_rng(1).uniform(5, 120, (60, 2))
    tracks = starlight(3000, 0.4, np.concatenate([starts + step for step in np.arange(0, 3, 0.5)]))
    frame = masked(tmp_path, tracks > 20, counts(starlight(places=PLACES[:2]) + tracks + 400))
    assert np.array_equal(blank(frame), tracks > 20)


@pytest.mark.parametrize("flags", [SOURCES & (X < 32), X < 96], ids=["some stars", "three quarters of the frame"])
def test_a_mask_that_covers_sources_among_other_things_is_applied(tmp_path, flags):
    assert np.array_equal(blank(masked(tmp_path, flags)), flags)


@pytest.mark.parametrize(
    ("sky", "error", "mask"),
    [
        ("DET1{}.SCI", "DET1{}.RMS", "DET1{}.DQ"),
        ("1-{}.E.SCI", "1-{}.E.RMS", "1-{}.E.FLG"),
        ("CAMERA.CCD 1.{} cal", "CAMERA.CCD 1.{} uncert", "CAMERA.CCD 1.{} mask"),
        ("SCI{}", "ERR{}", "DQ{}"),
        ("SCI_{}", "SCI_{}_ERR", "BPM_{}"),
        ("CCD{}", "ERRMAP_CCD{}", "CCD{}-FLAGS"),
    ],
)
@pytest.mark.parametrize("order", [[0, 1, 2, 3, 4, 5], [0, 3, 4, 1, 5, 2]], ids=["by chip", "shuffled"])
def test_planes_are_paired_under_prefixed_suffixed_and_numbered_names(tmp_path, sky, error, mask, order):
    planes = [
        hdu(name.format(chip), pixels)
        for chip in (1, 2)
        for name, pixels in ((sky, SCIENCE), (error, chip * ONES), (mask, (chip == X).astype("i2")))
    ]
    frames = read_frames(write_hdus(tmp_path / "a.fits", *(planes[place] for place in order)))
    assert [(frame.variance.values.max(), X[blank(frame)].max()) for frame in frames] == [(1, 1), (4, 2)]


@pytest.mark.parametrize(
    ("sky", "variance"),
    [
        ({"EXTTYPE": "IMAGE"}, {"EXTTYPE": "VARIANCE"}),
        ({"HDUCLAS2": "DATA"}, {"HDUCLAS2": "ERROR", "HDUCLAS3": "MSE"}),
    ],
)
def test_planes_without_a_name_are_known_by_their_cards(tmp_path, sky, variance):
    [frame] = read_frames(write_hdus(tmp_path / "a.fits", hdu("", 9 * ONES, **variance), hdu("", SCIENCE, **sky)))
    assert (frame.hdu, frame.variance.values.max()) == (2, 9)


def test_a_chip_without_a_plane_does_not_get_another_chips(tmp_path):
    path = write_hdus(tmp_path / "a.fits", hdu("A.SCI", SCIENCE), hdu("B.SCI", SCIENCE), hdu("B.RMS", ONES))
    assert [frame.variance is None for frame in read_frames(path)] == [True, False]


@pytest.mark.parametrize("name", ["PSF", "PSF_G", "MODEL", "g_model", "ZODI", "VAR_POISSON", "SEGMAP", "BKG", "SKY"])
def test_a_by_product_is_neither_searched_nor_applied(tmp_path, name):
    [frame] = read_frames(write_hdus(tmp_path / "a.fits", hdu(name, ONES), hdu("IMAGE", SCIENCE)))
    assert (frame.hdu, frame.companions) == (2, ())


@pytest.mark.parametrize("name", ["SKY", "EXP1", "PSF_MATCHED", "SKY_SUB", "NGC 253", "TERRA", "DAMASK"])
def test_a_name_that_only_resembles_a_planes_is_the_sky(tmp_path, name):
    assert read_frame(write_hdus(tmp_path / "a.fits", hdu(name, SCIENCE))).hdu == 1


ZTF = "ztf_20200204197199_000812_zr_c04_o_q3"


@pytest.mark.parametrize(
    ("image", "mask", "harmless"),
    [
        (f"{ZTF}_sciimg.fits", f"{ZTF}_mskimg.fits", 2 + 2048 + 4096),
        (f"{ZTF}_scimrefdiffimg.fits.fz", f"{ZTF}_mskimg.fits", 2),
        ("u5780205r_c0m.fits", "u5780205r_c1m.fits", 1024),
        ("u5780205r_c0f.fits", "u5780205r_c1f.fits.gz", 1024),
        ("a.fits.gz", "a.flag.fits", 0),
    ],
)
def test_an_archives_mask_file_is_used_and_is_no_image_itself(tmp_path, image, mask, harmless):
    write_hdus(tmp_path / image, hdu("SCI", SCIENCE))
    write_hdus(tmp_path / mask, hdu("SCI", (4 * COLUMN + harmless * (Y == 33)).astype("i2")))
    assert np.array_equal(blank(read_frame(tmp_path / image)), COLUMN)
    assert image_files([tmp_path]) == [tmp_path / image]


@pytest.mark.parametrize(
    ("name", "cards"), [(f"{ZTF}_mskimg.fits", {}), ("u5780205r_c1m.fits", {}), ("a.fits", {"FILETYPE": "SDQ"})]
)
def test_such_a_file_is_no_image_even_alone(tmp_path, name, cards):
    with pytest.raises(NovaError, match="no sky image"):
        read_frame(write_hdus(tmp_path / name, hdu("SCI", SCIENCE), **cards))


def test_a_mask_file_that_names_its_bits_is_used(tmp_path):
    write_pixels(tmp_path / "a.mask.fits", (COLUMN + 2 * SOURCES).astype("i2"), MP_BAD=0, MP_OBJ=1)
    assert np.array_equal(blank(read_frame(write_pixels(tmp_path / "a.fits"))), COLUMN)


def test_the_headers_of_a_file_with_many_chips_are_parsed_once(tmp_path, monkeypatch):
    chips = [hdu(name, chip * ONES[:8, :8], EXTVER=chip) for chip in range(1, 31) for name in ("SCI", "ERR")]
    path, opened = write_hdus(tmp_path / "a.fits.gz", *chips), []
    read_frame(path)
    monkeypatch.setattr(fits, "open", lambda *given, real=fits.open, **more: opened.append(1) or real(*given, **more))
    assert [read_frame(path, 2 * chip - 1).variance.values.max() for chip in range(1, 31)] == [
        n**2 for n in range(1, 31)
    ]
    assert not opened
    assert read_frame(write_hdus(path, *chips[2:])).pixels.max() == 2


@pytest.mark.parametrize(
    "light", [starlight(places=PLACES[:1]), starlight(3e5, 9, PLACES[[5, 15]])], ids=["one", "wide"]
)
def test_a_mask_of_a_lone_source_or_of_wide_ones_is_not_applied(tmp_path, light):
    assert masked(tmp_path, light > 100, counts(light + 400)).bad is None


def test_a_bad_column_through_a_lone_source_is_applied(tmp_path):
    assert np.array_equal(blank(masked(tmp_path, COLUMN, counts(starlight(places=[(62, 50)]) + 400))), COLUMN)
