"""The model, residual and sky images that go with a catalogue."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from astropy.io import fits
from astropy.table import Table

from nova_engine.atomic import replacing
from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import Floats
from nova_engine.io.frame import Frame

KINDS: tuple[Literal["model", "residual", "sky"], ...] = ("model", "residual", "sky")
_CARDS = ("IMAGE", "IMAGEHDU", "IMAGEPLN", "IMAGESUM", "CREATOR", "MODELSUM", "MAGZERO", "FILTER", "EXPTIME")


@dataclass(frozen=True)
class FittedImage:
    """A catalogue with the images of its fit. They have the image's shape and unit, and add up to its pixels.

    Attributes
    ----------
    catalog : astropy.table.Table
        The sources, as `Detector.catalog` lists them.
    model : array
        The fitted stars and galaxies, including doubtful ones that are not listed.
    residual : array
        The pixels less the model and the sky. It is NaN where a pixel is blank.
    sky : array
        The sky's level.
    """

    catalog: Table
    model: Floats
    residual: Floats
    sky: Floats


def image_paths(catalog: Path, inputs: Container[Path] = ()) -> list[Path]:
    """Return NAME.model.fits, NAME.residual.fits and NAME.sky.fits beside NAME.cat.fits, unless one is an input."""
    paths = [catalog.with_suffix("").with_suffix(f".{kind}.fits") for kind in KINDS]
    for path in paths:
        if path.resolve() in inputs:
            raise NovaError(f"{path} is one of the inputs, and would be replaced. Choose another folder.")
    return paths


def write_images(chips: Sequence[tuple[FittedImage, Frame]], catalog: Path) -> None:
    """Write the three images beside a catalogue's path, with an HDU for each chip of a mosaic."""
    for kind, path in zip(KINDS, image_paths(catalog), strict=True):
        hdus = fits.HDUList([fits.PrimaryHDU()] if len(chips) > 1 else [])
        for fitted, frame in chips:
            meta = fitted.catalog.meta
            header = fits.Header() if frame.wcs is None else frame.wcs.to_header(relax=True)
            header.update({name: meta[name] for name in _CARDS if name in meta})
            header.update({"BUNIT": meta["IMAGEUNI"]} if "IMAGEUNI" in meta else {})
            hdus.append(fits.ImageHDU(getattr(fitted, kind), header))
        with replacing(path) as scratch:
            hdus.writeto(scratch)
