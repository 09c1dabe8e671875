"""Headers as they are written in practice give the positions that their writers meant."""

import shutil
import subprocess

import numpy as np
import pytest
from astropy.coordinates import FK4, FK5, SkyCoord
from astropy.io import fits
from astropy.wcs import WCS
from fits_files import ARCSEC, PLACES, SCIENCE, TAN, hdu, through_file, write_hdus, write_pixels

from nova_engine.io.companions import files_beside
from nova_engine.io.files import read_frame, read_frames
from nova_engine.io.wcs import equatorial

X, Y = PLACES.T
PLAIN = WCS(fits.Header(TAN))
FIRST_ORDER = {f"PV{axis}_{term}": float(term == 1) for axis in (1, 2) for term in range(3)}
SIP = {"A_ORDER": 2, "B_ORDER": 2, "A_2_0": -2 * ARCSEC, "B_0_2": 3 * ARCSEC}
SAME_AS_PV = FIRST_ORDER | {"PV1_4": 2.0, "PV2_4": 3.0}
DISTORTED = X - 2 * ARCSEC * (X - 63) ** 2, Y + 3 * ARCSEC * (Y - 63) ** 2


def projection(name):
    return {"CTYPE1": f"RA---{name}", "CTYPE2": f"DEC--{name}"}


def error(frame, x=X, y=Y):
    """Return how many arcseconds the frame's positions lie from those of other pixels under the plain WCS."""
    return frame.wcs.pixel_to_world(X, Y).separation(PLAIN.pixel_to_world(x, y)).arcsec.max()


@pytest.mark.parametrize(
    "cards",
    [
        {"CUNIT1": "degree", "CUNIT2": "DEG"},
        {"CUNIT1": "Degrees", "CUNIT2": "Degrees", "CTYPE3": "FREQ", "CUNIT3": "furlong", "WCSAXES": 3},
        {"CRVAL1": "61.0"},
        {"EQUINOX": 0.0},
        {"DATE-OBS": "yesterday"},
        FIRST_ORDER,
        dict.fromkeys(FIRST_ORDER, 0.0),
        {"PV1_1": 0.0, "PV1_2": 90.0},
        SIP | {"DRIZCORR": "COMPLETE"},
        SIP | {"NDRIZIM": 8},
    ],
)
def test_cards_that_change_nothing_give_the_plain_positions(tmp_path, cards):
    assert error(through_file(tmp_path, **TAN | cards)) < 1e-6


def test_low_order_pv_terms_on_tan_are_scamps_polynomial(tmp_path):
    frame = through_file(tmp_path, **TAN | FIRST_ORDER | {"PV1_0": 3 * ARCSEC, "PV2_1": 1.01})
    assert error(frame, X - 3, 63 + 1.01 * (Y - 63)) < 1e-6


@pytest.mark.parametrize("name", ["TAN", "TAN-SIP", "TPV"])
@pytest.mark.parametrize("terms", [SIP | SAME_AS_PV, SAME_AS_PV], ids=["both", "PV"])
def test_a_distortion_is_applied_once(tmp_path, name, terms):
    assert error(through_file(tmp_path, **TAN | terms | projection(name)), *DISTORTED) < 1e-6


@pytest.mark.parametrize("cards", [{}, projection("TAN-SIP") | {"DRIZCORR": "COMPLETE"}])
def test_sip_terms_apply_unless_they_are_left_over_from_drizzling(tmp_path, cards):
    assert error(through_file(tmp_path, **TAN | SIP | cards), *DISTORTED) < 1e-6


@pytest.mark.parametrize(
    ("own", "primary", "system"),
    [
        ({"EQUINOX": "1950"}, {}, FK4()),
        ({"EQUINOX": "B1950.0"}, {}, FK4()),
        ({"EPOCH": "1950."}, {}, FK4()),
        ({"EQUINOX": "J1975"}, {}, FK5(equinox="J1975")),
        ({}, {"EQUINOX": 1950.0}, FK4()),
        ({"RADESYS": "FK5"}, {"EQUINOX": "2010.5"}, FK5(equinox="J2010.5")),
        ({"EQUINOX": 2000.0}, {"EQUINOX": 1950.0, "RADESYS": "FK4"}, FK5()),
        ({"RADESYS": "ICRS"}, {"EQUINOX": 1950.0}, "icrs"),
        ({"INHERIT": False}, {"EQUINOX": 1950.0}, "icrs"),
    ],
)
def test_the_equinox_is_read_from_text_and_from_the_primary_header(tmp_path, own, primary, system):
    frame = read_frame(write_hdus(tmp_path / "a.fits", hdu("SCI", SCIENCE, **TAN | own), **primary))
    assert frame.wcs.pixel_to_world(63, 63).separation(SkyCoord(61, -12, unit="deg", frame=system)).arcsec < 1e-4


def test_the_primary_headers_wcs_serves_only_a_single_image(tmp_path):
    assert error(read_frame(write_hdus(tmp_path / "a.fits", hdu("", SCIENCE), **TAN))) < 1e-6
    assert read_frame(write_hdus(tmp_path / "a.fits", hdu("", SCIENCE), hdu("", SCIENCE), **TAN)).wcs is None


def write_head(path, *sections):
    lines = ["COMMENT   (c) Sorbonne Université/Université de Bordeaux"]
    for cards in sections:
        lines += [*(str(card).rstrip() for card in fits.Header(cards).cards), "END     "]
    path.write_text("\n".join(lines), encoding="utf-8")


@pytest.mark.parametrize(
    "own", [{}, TAN, TAN | SIP | projection("TAN-SIP"), TAN | SAME_AS_PV, {"PC1_2": 0.3, "CDELT1": 2.0}]
)
def test_a_scamp_header_replaces_the_images_own_solution(tmp_path, own):
    write_head(tmp_path / "a.head", TAN | FIRST_ORDER | {"PV2_0": 20 * ARCSEC})
    assert error(through_file(tmp_path, **own), X, Y + 20) < 1e-6
    assert [path.name for _, path in files_beside(tmp_path / "a.fits")] == ["a.head"]


@pytest.mark.parametrize("shifts", [[1, 2], [1, 9, 2, 9]], ids=["for the sky images", "for every image"])
def test_each_chip_gets_its_own_section_of_a_scamp_header(tmp_path, shifts):
    write_head(tmp_path / "a.head", *({"CRPIX1": 64.0 - shift} for shift in shifts))
    planes = [hdu(name, SCIENCE, EXTVER=chip, **TAN) for chip in (1, 2) for name in ("SCI", "ERR")]
    first, second = read_frames(write_hdus(tmp_path / "a.fits", *planes))
    assert max(error(first, X + 1), error(second, X + 2)) < 1e-6


def test_an_editors_byte_order_mark_hides_no_card_of_a_scamp_header(tmp_path):
    (tmp_path / "a.head").write_text("CRPIX1  = 63.0\nEND\n", encoding="utf-8-sig")
    assert error(through_file(tmp_path, **TAN), X + 1) < 1e-6


@pytest.mark.skipif(not shutil.which("source-extractor"), reason="needs SExtractor")
@pytest.mark.parametrize(
    ("cards", "head", "tolerance"),
    [
        (FIRST_ORDER | {"PV1_0": 1e-3, "PV2_2": 0.01}, None, 0.01),
        (SIP | SAME_AS_PV, None, 0.01),
        ({}, {"CRVAL2": -12.01}, 0.01),
        ({"EQUINOX": "B1950"}, None, 0.5),  # SExtractor only precesses FK4, and leaves out its other terms.
    ],
)
def test_positions_agree_with_sextractor(tmp_path, cards, head, tolerance):
    path = write_pixels(tmp_path / "a.fits", **TAN | cards)
    if head:
        write_head(tmp_path / "a.head", head)
    (tmp_path / "default.param").write_text("X_IMAGE\nY_IMAGE\nALPHA_J2000\nDELTA_J2000\n")
    options = "-FILTER", "N", "-DETECT_THRESH", "10"
    subprocess.run(["source-extractor", path, *options], cwd=tmp_path, check=True, capture_output=True)
    x, y, ra, dec = np.loadtxt(tmp_path / "test.cat").T
    ours = equatorial(read_frame(path).wcs, x - 1, y - 1)
    assert SkyCoord(ours.ra, ours.dec).separation(SkyCoord(ra, dec, unit="deg")).arcsec.max() < tolerance
