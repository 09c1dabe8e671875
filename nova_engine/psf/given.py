"""Take a PSF from the user: an array, a FITS file, or a model of astropy or photutils."""

from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.modeling import Model
from scipy import ndimage

from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import Floats
from nova_engine.io.hdus import number_card
from nova_engine.psf.table import HIGHEST_DEGREE, Psf, oversampling_for, polynomial_terms, table_axis, term_count

type GivenPsf = Psf | np.ndarray[Any, Any] | str | Path | Model
_LARGEST_SIDE, _MOST_OVERSAMPLING = 2049, 32
"""Of a PSF's image. A larger one is more likely a frame that was named by mistake."""
_LEAST_CENTRAL_SHARE = 0.5
"""Of the light of a PSF's image, which must lie within the middle half of each axis."""
_MODEL_RADII = (8, 16, 32, 64, 128)
_NEGLIGIBLE_SHARE = 0.002
"""A model is drawn on ever larger tables, until one adds no more than this share of flux."""
_GRID_SIDE = 5
"""A model that varies over the frame is drawn at this many places along each axis."""


def as_psf(psf: GivenPsf, oversampling: int | None = None) -> Psf:
    """Make Nova's PSF from a user's.

    Parameters
    ----------
    psf : Psf, array, path or model
        An image shows one star at its centre, without sky, as the frame's pixels see it. A path names a FITS file,
        whose first image is used. A model has the parameters `x_0` and `y_0`, as those of photutils do.
    oversampling : int, optional
        The number of an image's samples to a pixel of the frame, along each axis. By default it is the file's
        `DET_SAMP` or `OVERSAMP` card, or else 1.

    Returns
    -------
    Psf
        Scaled to unit total flux.
    """
    if isinstance(psf, Psf):
        return psf
    if isinstance(psf, Model):
        return _from_model(psf)
    if isinstance(psf, str | Path):
        return _from_file(Path(psf), oversampling)
    return Psf.from_image(_checked(np.asarray(psf), "The PSF"), _checked_oversampling(oversampling))


def _from_file(path: Path, oversampling: int | None) -> Psf:
    try:
        with fits.open(path) as hdus:
            hdu = next((hdu for hdu in hdus if hdu.is_image and hdu.shape), None)
            if hdu is None:
                raise NovaError(f"{path} holds no image of a PSF.")
            _check_shape(tuple(side for side in hdu.shape if side > 1), str(path))
            image, header = np.array(hdu.data).squeeze(), hdu.header
    except (OSError, TypeError, ValueError) as error:
        raise NovaError(f"{path} cannot be read as a FITS image of a PSF: {error}") from error
    fineness = number_card(header, "DET_SAMP")
    factor = _checked_oversampling(oversampling or fineness or number_card(header, "OVERSAMP"))
    image = _checked(image, str(path))
    # STPSF, which writes DET_SAMP, gives the light in each fine sample and not in a whole pixel round it.
    return Psf.from_image(_summed_over_pixels(image, factor) if fineness else image, factor)


def _summed_over_pixels(image: Floats, factor: int) -> Floats:
    """Return, at each fine sample, the light in the detector's pixel that is centred on it."""
    box = (factor / 2 + 0.5 - abs(np.arange(-(factor // 2), factor // 2 + 1))).clip(0, 1)
    return ndimage.convolve(image, np.outer(box, box), mode="constant")


def _check_shape(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2 or not 3 <= min(shape) <= max(shape) <= _LARGEST_SIDE:
        raise NovaError(f"{name} has the shape {shape}, but a PSF's image has two axes of 3 to {_LARGEST_SIDE} pixels.")


def _checked(image: np.ndarray[Any, Any], name: str) -> Floats:
    """Return a PSF's image as floats, with zero where it is blank, or refuse one that does not show a centred star."""
    _check_shape(image.shape, name)
    if image.dtype.kind not in "iuf":
        raise NovaError(f"{name} must hold real numbers, and not {image.dtype}.")
    values = np.nan_to_num(image.astype(float), posinf=0, neginf=0)
    middle = values[tuple(slice(side // 4, side - side // 4) for side in values.shape)]
    if not middle.sum() > _LEAST_CENTRAL_SHARE * values.sum() > 0:
        raise NovaError(f"{name} must show one star at its centre, with the sky subtracted.")
    return values


def _checked_oversampling(oversampling: float | None) -> int:
    if oversampling is None:
        return 1
    if oversampling not in range(1, _MOST_OVERSAMPLING + 1):
        raise NovaError(f"A PSF's oversampling is a whole number from 1 to {_MOST_OVERSAMPLING}, not {oversampling}.")
    return int(oversampling)


def _from_model(model: Model) -> Psf:
    """Draw a model as photutils fits it: by its value at each pixel's centre."""
    if model.n_inputs != 2 or not {"x_0", "y_0"} <= set(model.param_names):
        raise NovaError("A PSF model must be a function of x and y with the parameters x_0 and y_0.")
    model = model.copy()

    def drawn(x: float, y: float, radius: int, oversampling: int) -> Floats:
        axis = table_axis(radius, oversampling)
        model.x_0, model.y_0 = x, y
        table = np.nan_to_num(np.asarray(model(*np.meshgrid(x + axis, y + axis)), float))
        return table * (np.maximum(abs(axis), abs(axis[:, None])) <= radius)

    fluxes = np.array([drawn(0, 0, radius, 2).sum() for radius in _MODEL_RADII])
    if not fluxes[-1] > 0:
        raise NovaError("The PSF model has no flux.")
    radius = _MODEL_RADII[int(np.argmax(fluxes > (1 - _NEGLIGIBLE_SHARE) * fluxes[-1]))]
    oversampling = oversampling_for(float(Psf.normalised(drawn(0, 0, radius, 2)[None], 2).star.b[0]))
    grid = getattr(model, "grid_xypos", None)  # A GriddedPSFModel has it.
    if grid is None:
        return Psf.normalised(drawn(0, 0, radius, oversampling)[None], oversampling)
    width, height = (int(np.ceil(side)) + 1 for side in np.max(grid, axis=0))
    x, y = (np.ravel(place) for place in np.meshgrid(*(np.linspace(0, n - 1, _GRID_SIDE) for n in (width, height))))
    tables = np.array([drawn(*place, radius, oversampling) for place in zip(x, y, strict=True)])
    tables /= tables.sum((1, 2), keepdims=True)
    basis = np.linalg.lstsq(polynomial_terms(x, y, (height, width), HIGHEST_DEGREE), tables.reshape(len(x), -1))[0]
    return Psf.normalised(
        basis.reshape(term_count(HIGHEST_DEGREE), *tables.shape[1:]), oversampling, 0, (height, width)
    )
