"""Arrays and astropy's objects give the frames that a file of them would."""

import numpy as np
import pytest
from astropy import units
from astropy.io import fits
from astropy.nddata import CCDData, InverseVariance, NDData, NDDataRef, StdDevUncertainty, VarianceUncertainty
from astropy.wcs import WCS, DistortionLookupTable
from fits_files import PLACES, SCIENCE, TAN, blank, hdu, write_hdus, write_pixels

from nova_engine import NovaError
from nova_engine.exposure import Exposure
from nova_engine.io.files import as_frames
from nova_engine.io.in_memory import write_image

HEADER = fits.Header(TAN)
PLAIN = WCS(HEADER)
COLUMN = np.indices(SCIENCE.shape)[1] == 62
THREES = np.full(SCIENCE.shape, 3.0)


def error(frame, wcs=PLAIN):
    return frame.wcs.pixel_to_world(*PLACES.T).separation(wcs.pixel_to_world(*PLACES.T)).arcsec.max()


IMAGES = {
    "array": lambda: (SCIENCE.astype(">i4"), PLAIN),
    "array and header": lambda: (np.asfortranarray(SCIENCE), HEADER),
    "quantity": lambda: (SCIENCE * units.adu, PLAIN),
    "colours last": lambda: (np.dstack([SCIENCE] * 3), PLAIN),
    "CCDData": lambda: (CCDData(SCIENCE, unit="adu", wcs=PLAIN, meta={"gain": 2, "notes": [1], "é": "é"}), None),
    "NDData": lambda: (NDData(SCIENCE, wcs=PLAIN, mask=False), None),
    "primary HDU": lambda: (fits.PrimaryHDU(SCIENCE.astype("u2"), HEADER), None),
    "image HDU": lambda: (fits.ImageHDU(SCIENCE, HEADER, "SCI"), None),
    "compressed HDU": lambda: (fits.CompImageHDU(SCIENCE, HEADER), None),
    "HDUList": lambda: (fits.HDUList([fits.PrimaryHDU(), hdu("SCI", SCIENCE, **TAN), hdu("ERR", THREES)]), None),
    "HDUList and WCS": lambda: (fits.HDUList([fits.PrimaryHDU(), hdu("SCI", SCIENCE, **TAN | {"CRVAL1": 9})]), PLAIN),
    "frame": lambda: (next(as_frames(CCDData(SCIENCE, unit="adu", mask=COLUMN, uncertainty=THREES))), PLAIN),
}


@pytest.mark.parametrize("kind", IMAGES)
def test_each_kind_gives_its_pixels_and_wcs_and_so_does_its_file(tmp_path, kind):
    image, wcs = IMAGES[kind]()
    [frame] = as_frames(image, wcs=wcs)
    write_image(image, tmp_path / "a.fits", wcs)
    [again] = as_frames(tmp_path / "a.fits")
    assert np.array_equal(frame.pixels, SCIENCE)
    assert (again.fingerprint, again.header.get("BUNIT")) == (frame.fingerprint, frame.header.get("BUNIT"))
    assert max(error(frame), error(again)) < 1e-6


@pytest.mark.parametrize(
    "uncertainty",
    [
        StdDevUncertainty(THREES),
        StdDevUncertainty(1000 * THREES, unit="mJy"),
        VarianceUncertainty(THREES**2),
        InverseVariance(THREES**-2),
    ],
)
def test_the_mask_uncertainty_unit_and_cards_of_a_ccddata_are_used(uncertainty):
    meta = {"gain": 2.0, "TELESCOP": "JWST"}
    [frame] = as_frames(CCDData(SCIENCE, unit="Jy", mask=COLUMN, uncertainty=uncertainty, meta=meta))
    assert np.array_equal(blank(frame), COLUMN)
    assert frame.variance.values == pytest.approx(9)
    assert (frame.header["BUNIT"], frame.header["GAIN"], frame.variance.relative) == ("Jy", 2, False)


def test_an_open_file_counts_with_the_callers_changes_and_is_not_changed(tmp_path):
    with fits.open(write_hdus(tmp_path / "a.fits", hdu("SCI", SCIENCE.astype("u2")), hdu("ERR", THREES))) as hdus:
        hdus[1].data += 5
        before = hdus[1].header.copy()
        assert np.array_equal(next(as_frames(hdus, wcs=PLAIN)).pixels, SCIENCE + 5)
        write_image(hdus, tmp_path / "b.fits")
        assert np.array_equal(next(as_frames(tmp_path / "b.fits")).pixels, SCIENCE + 5)
        assert (hdus[1].header, hdus[2].data.dtype.str, hdus[2].data.max()) == (before, ">f8", 3)


def with_lookup_table():
    wcs = PLAIN.deepcopy()
    wcs.cpdis1 = wcs.cpdis2 = DistortionLookupTable(np.eye(4, dtype="f4"), (1, 1), (1, 1), (40, 40))
    return wcs


@pytest.mark.parametrize(
    "make",
    [
        lambda: WCS(
            TAN | {"CTYPE1": "RA---TAN-SIP", "CTYPE2": "DEC--TAN-SIP", "A_ORDER": 2, "B_ORDER": 2, "A_2_0": 1e-3}
        ),
        lambda: WCS(TAN | {"CTYPE1": "RA---TPV", "CTYPE2": "DEC--TPV", "PV1_1": 1, "PV2_1": 1, "PV1_4": 2.0}),
        lambda: WCS(TAN | {"CTYPE1": "GLON-CAR", "CTYPE2": "GLAT-CAR"}),
        lambda: WCS(TAN | {"EQUINOX": 1950.0}),
        with_lookup_table,
        lambda: NDDataRef(SCIENCE, wcs=PLAIN)[5:, 9:].wcs,
    ],
    ids=["SIP", "TPV", "Galactic", "FK4", "lookup table", "not FITS"],
)
def test_a_given_wcs_keeps_its_distortion_and_system(tmp_path, make):
    path = write_pixels(tmp_path / "a.fits", **TAN | {"CRVAL1": "lost", "EQUINOX": 1900.0})
    for image in (SCIENCE, path):
        [frame] = as_frames(image, wcs=(wcs := make()))
        assert (error(frame, wcs) < 0.01, frame.notices) == (True, ())


def test_an_array_is_prepared_like_a_file_and_tells_so():
    [frame] = as_frames(np.pad(SCIENCE, ((0, 9), (0, 0)), constant_values=-999))
    assert frame.notices == ("The image: Pixels that hold a fill value are left out (1,152 in all).",)


@pytest.mark.parametrize(
    ("image", "wcs", "cause"),
    [
        ([[1, 2]], None, "not a list"),
        (np.ones(5), None, "two axes"),
        (np.ones((5, 6, 7)), None, "two axes"),
        (np.ones((5, 5), complex), None, "real numbers"),
        (fits.PrimaryHDU(), None, "no sky image"),
        (fits.BinTableHDU(), None, "not a BinTableHDU"),
        (SCIENCE, "north up", "not a str"),
        (fits.HDUList([fits.PrimaryHDU(SCIENCE), fits.ImageHDU(SCIENCE)]), PLAIN, "for one image"),
    ],
)
def test_what_is_no_image_is_refused(image, wcs, cause):
    with pytest.raises(NovaError, match=cause):
        list(as_frames(image, wcs=wcs))


def test_a_notice_about_one_chip_of_a_mosaic_names_it():
    chips = [fits.ImageHDU(pixels, name="SCI") for pixels in (SCIENCE, np.full(SCIENCE.shape, np.nan))]
    chips[0].header["DATASEC"] = f"[1:{SCIENCE.shape[1] - 2},1:{SCIENCE.shape[0]}]"
    live, dead = as_frames(fits.HDUList([fits.PrimaryHDU(), *chips]))
    assert "HDU 1: Pixels that the header marks as overscan" in live.notices[-1]
    assert "HDU 2: It is blank" in Exposure(dead).notices[-1]
