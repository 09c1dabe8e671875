"""Zero points, filters and times, as real instruments' headers give them."""

from pathlib import Path

import numpy as np
import pytest
from astropy import units
from astropy.io import fits
from astropy.time import Time
from skies import tangent_wcs

from nova_engine.io.frame import Frame
from nova_engine.photometry.observation import observation_cards
from nova_engine.photometry.settings import Photometry

HUBBLE = {"PHOTFLAM": 1e-19, "PHOTPLAM": 6000.0}
ONE_COUNT = (1e-19 * units.erg / units.s / units.cm**2 / units.AA).to("Jy", units.spectral_density(6000 * units.AA))


def frame_with(cards):
    """Its pixels are 1 arcsec wide."""
    return Frame(Path(), 0, np.zeros((2, 2)), tangent_wcs(), header=fits.Header(cards))


@pytest.mark.parametrize(
    ("cards", "flux"),
    [
        ({"BUNIT": "nanomaggy"}, 3631e-9 * units.Jy),
        ({"BUNIT": "nanomaggies"}, 3631e-9 * units.Jy),
        ({"BUNIT": "Jy/pixel"}, 1 * units.Jy),
        ({"BUNIT": "mJy"}, 1 * units.mJy),
        ({"BUNIT": "nJy"}, 1 * units.nJy),
        ({"BUNIT": "MJy/sr", "PIXAR_SR": 2e-14}, 2e-14 * units.MJy),
        ({"BUNIT": "MJy sr-1"}, units.MJy / units.sr * units.arcsec**2),
        ({"BUNIT": "JY/BEAM", "BMAJ": 4 / 3600, "BMIN": 3 / 3600}, units.Jy / (1.1331 * 12)),
        (HUBBLE | {"BUNIT": "ELECTRONS/S", "EXPTIME": 500}, ONE_COUNT),
        (HUBBLE | {"BUNIT": "ELECTRONS", "EXPTIME": 500}, ONE_COUNT / 500),
        ({"FLUXMAG0": 1e10}, 3631e-10 * units.Jy),
    ],
)
def test_a_unit_gives_ab_magnitudes(cards, flux):
    assert Photometry().zero_point_of(frame_with(cards)) == pytest.approx((1 * flux).to(units.ABmag).value, abs=1e-3)


@pytest.mark.parametrize(
    ("cards", "expected"),
    [
        ({}, None),
        ({"MAGZERO": 27.5, "BUNIT": "Jy"}, 27.5),
        ({"MAGZERO": "high"}, None),
        ({"MAGZPT": 25, "EXPTIME": 60}, None),
        ({"MAGZPT": 25, "BUNIT": "adu/s"}, 25),
        ({"BUNIT": "Jy/beam"}, None),
        ({"BUNIT": "MJY"}, None),
        (HUBBLE | {"EXPTIME": 500}, None),
        (HUBBLE | {"BUNIT": "ELECTRONS"}, None),
    ],
)
def test_no_zero_point_is_guessed_and_the_users_comes_first(cards, expected):
    assert Photometry().zero_point_of(frame_with(cards)) == expected
    assert Photometry(zero_point=0).zero_point_of(frame_with(cards)) == 0


@pytest.mark.parametrize(
    ("cards", "middle"),
    [
        ({"DATE-OBS": "2005-05-19T06:38:37", "EXPTIME": 120.0}, Time("2005-05-19T06:39:37")),
        ({"DATE-OBS": "19/09/98", "TAIHMS": "05:36:25", "EXPTIME": "54"}, Time("1998-09-19T05:36:52", scale="tai")),
        ({"DATE-OBS": "2017-12-19T21:45:12-0700", "MJD-OBS": 58107.198, "EXPTIME": 60}, Time("2017-12-20T04:45:42")),
        ({"DATE-OBS": "26/07/102", "UT": " 9:36:37"}, Time("2002-07-26T09:36:37")),
        ({"EXPSTART": 51229.0, "EXPEND": 51229.5, "EXPTIME": 300}, Time(51229.25, format="mjd")),
        ({"MJD-AVG": 55000.5, "MJD-OBS": 55000.0, "TIMESYS": "TT"}, Time(55000.5, format="mjd", scale="tt")),
        ({"JD": 2452482.25, "EXPSTART": 1180707422.9}, Time(2452482.25, format="jd")),
    ],
)
def test_the_middle_of_the_exposure_is_in_utc(cards, middle):
    assert observation_cards(fits.Header(cards))["MJD-AVG"] == pytest.approx(middle.utc.mjd, abs=1e-7)


@pytest.mark.parametrize(
    ("cards", "expected"),
    [
        ({"DATE-OBS": "yesterday", "EXPOSURE": 65, "FILTER1": 69}, {}),
        ({"FILTER1": "CLEAR1L", "FILTER2": "F814W"}, {"FILTER": "F814W"}),
        ({"FILTER": "F444W", "PUPIL": "F470N"}, {"FILTER": "F470N"}),
        ({"FILTER": "r DECam SDSS c0002 6415.0 1480.0", "EXPTIME": 60}, {"FILTER": "r", "EXPTIME": 60}),
    ],
)
def test_the_filter_is_the_one_in_the_beam(cards, expected):
    assert observation_cards(fits.Header(cards)) == expected
