"""Arrays and astropy's image objects as FITS HDUs, so that they are read exactly as a file is."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.nddata import NDData, StdDevUncertainty, VarianceUncertainty
from astropy.units import Quantity

from nova_engine.atomic import replacing
from nova_engine.errors import NovaError
from nova_engine.io.frame import IN_MEMORY, Frame, as_floats, check_size
from nova_engine.io.given_wcs import GivenWcs, with_given_wcs
from nova_engine.io.hdus import planes_first, reading

type InMemory = np.ndarray | NDData | fits.PrimaryHDU | fits.ImageHDU | fits.CompImageHDU | fits.HDUList | Frame
"""The kinds of image that come from no file. CCDData is a kind of NDData."""

_STORAGE_CARDS = ("BLANK", "EXTNAME", "EXTVER", "EXTTYPE", "CHECKSUM", "DATASUM")


def as_hdus(image: InMemory, wcs: GivenWcs | None = None) -> fits.HDUList:
    """Arrange an image as the HDUs of a FITS file, without changing the caller's object.

    Parameters
    ----------
    image
        An array, CCDData, NDData, image HDU, HDUList or frame.
    wcs
        A WCS that takes the place of the image's own.

    Returns
    -------
    astropy.io.fits.HDUList
        HDUs that share their pixels with `image` where they can.
    """
    if not isinstance(image, InMemory.__value__):
        kinds = "a path, an array, a CCDData, an NDData, an image HDU or an HDUList"
        raise NovaError(f"An image is {kinds}, and not a {type(image).__name__}.")
    with reading(IN_MEMORY):
        if isinstance(image, fits.HDUList):
            hdus = image
        elif isinstance(image, Frame):
            hdus, wcs = _frame_hdus(image), image.wcs if wcs is None else wcs
        elif isinstance(image, NDData):
            hdus, wcs = _nddata_hdus(image), image.wcs if wcs is None else wcs
        elif isinstance(image, np.ndarray):
            hdus = fits.HDUList([_primary(image, {}, image.unit if isinstance(image, Quantity) else None)])
        else:
            hdus = fits.HDUList([fits.PrimaryHDU(image.data, image.header)])
        return hdus if wcs is None else with_given_wcs(hdus, wcs)


def write_image(image: InMemory, path: Path, wcs: GivenWcs | None = None) -> None:
    """Write an image as a FITS file that gives the same frames as the image itself.

    Parameters
    ----------
    image, wcs
        As for `as_hdus`.
    path
        The file to write. It appears whole or not at all.
    """
    hdus = as_hdus(image, wcs)
    with replacing(path) as scratch, scratch.open("wb") as file:
        with reading(IN_MEMORY):
            copies = fits.HDUList([_uncompressed(hdu) for hdu in hdus])
            copies.verify("silentfix+ignore")
        copies.writeto(file, output_verify="ignore")


def _uncompressed(hdu: Any) -> Any:
    """Copy an HDU. Compressing floats again would round them anew."""
    return fits.ImageHDU(hdu.data, hdu.header) if isinstance(hdu, fits.CompImageHDU) else hdu.copy()


def _primary(pixels: np.ndarray, meta: Mapping[Any, Any], unit: Any = None) -> fits.PrimaryHDU:
    if pixels.ndim < 2 or not pixels.size:
        raise NovaError(f"An image has two axes and some pixels, but this array's shape is {pixels.shape}.")
    if pixels.dtype.kind not in "biuf":
        raise NovaError(f"An image holds real numbers, and not {pixels.dtype}.")
    check_size(IN_MEMORY, *planes_first(pixels.shape)[-2:])
    header = _as_header(meta)
    if unit is not None and unit.to_string():
        header["BUNIT"] = unit.to_string()
    return fits.PrimaryHDU(as_floats(pixels), header)


def _as_header(meta: Mapping[Any, Any]) -> fits.Header:
    """Keep the entries that a header can hold, less those that describe how an earlier file stored the pixels."""
    if isinstance(meta, fits.Header):
        header = meta.copy()
    else:
        header = fits.Header()
        for key, value in meta.items():
            with suppress(ValueError):
                if isinstance(key, str) and np.isscalar(value):
                    header[key.upper()] = value
    header.strip()
    for key in _STORAGE_CARDS:
        header.remove(key, ignore_missing=True)
    return header


def _nddata_hdus(image: NDData) -> fits.HDUList:
    pixels = np.asarray(image.data)
    hdus = fits.HDUList([_primary(pixels, image.meta, image.unit)])
    if image.mask is not None:
        hdus.append(_mask_hdu(np.broadcast_to(np.asarray(image.mask) != 0, pixels.shape)))
    if (uncertainty := image.uncertainty) is not None:
        if uncertainty.uncertainty_type == "unknown":  # CCDData takes a bare array for a standard deviation too.
            uncertainty = StdDevUncertainty(uncertainty.array)
        with np.errstate(divide="ignore"):
            variance = uncertainty.represent_as(VarianceUncertainty)
        scale = (variance.unit.to(image.unit**2)) if variance.unit and image.unit else 1.0
        hdus.append(fits.ImageHDU(np.broadcast_to(variance.array, pixels.shape) * scale, name="VARIANCE"))
    return hdus


def _frame_hdus(frame: Frame) -> fits.HDUList:
    hdus = fits.HDUList([_primary(frame.stored_pixels, frame.header)])
    if frame.bad is not None or frame.saturated is not None:
        hdus.append(_mask_hdu(frame.bad, frame.saturated))
    if (variance := frame.variance) is not None:
        name, power = ("WEIGHT", -1) if variance.relative else ("RMS", 0.5) if variance.of_sky else ("VARIANCE", 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            hdus.append(fits.ImageHDU(variance.values**power, name=name))
    return hdus


def _mask_hdu(bad: np.ndarray | None, saturated: np.ndarray | None = None) -> fits.ImageHDU:
    """The header names the bits, so that they are not taken for those of the image's instrument."""
    flags = sum(mask.astype(np.uint8) << bit for bit, mask in enumerate([bad, saturated]) if mask is not None)
    return fits.ImageHDU(flags, fits.Header({"MP_BAD": 0, "MP_SAT": 1}), "MASK")
