"""SEP's candidates: what a classical source finder sees, shown beside the model's detections."""

import numpy as np
import sep
from astropy.table import Table
from pydantic import Field
from scipy import ndimage

from nova_engine.background.sky import snr_image_of
from nova_engine.catalog.table import catalog_table
from nova_engine.display.quadrants import FOUR_QUADRANTS
from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.geometry.tiles import tiles
from nova_engine.io.files import GivenWcs, Hdu, ImageSource, as_frames
from nova_engine.progress import Notify, warn
from nova_engine.settings import Settings
from nova_engine.sources import Sources

# SEP's cleaning is quadratic in the number of sources, so a large frame goes in overlapping tiles.
TILE, MARGIN = 1024, 64


class SepSettings(Settings):
    """The settings of SEP's search. The defaults are SExtractor's.

    Parameters
    ----------
    threshold : float
        The level that a source's pixels must exceed, in sigmas of the sky.
    minimum_area : int
        The fewest pixels above the threshold that make a source.
    contrast : float
        The least share of a blend's flux that a part needs to become a source of its own.
    median : bool
        Whether a 3 x 3 median filter is applied first.
    """

    threshold: float = Field(default=1.5, ge=0.3, le=1000)
    minimum_area: int = Field(default=5, ge=1, le=10_000)
    contrast: float = Field(default=0.005, ge=0, le=1)
    median: bool = False


SEP_PRESETS = {
    "SExtractor": SepSettings(),
    "paper": SepSettings(threshold=5, minimum_area=20, contrast=0.002, median=True),
}


def find_candidates(pixels: Floats, settings: SepSettings = SEP_PRESETS["SExtractor"]) -> Ellipses:
    """Return SEP's ellipses. They are isophotal and shrink with S/N, so they are shown but never trained on."""
    image = np.zeros(pixels.shape, np.float32)
    # A sky for each quadrant: one sky for all turns amplifier steps into candidates.
    for quadrant in FOUR_QUADRANTS:
        part = quadrant.slices(pixels.shape)
        image[part] = np.nan_to_num(snr_image_of(pixels[part]))
    return Ellipses.join(tile.own(_extract(tile.cut(image), settings)) for tile in tiles(image.shape, TILE, MARGIN))


def _extract(image: Floats, settings: SepSettings) -> Ellipses:
    image = np.ascontiguousarray(ndimage.median_filter(image, 3) if settings.median else image)
    # Correlated noise and confusion scatter more than the noise between neighbouring pixels says.
    threshold = settings.threshold * max(0.4 if settings.median else 1.0, sep.Background(image).globalrms)
    usual = sep.get_extract_pixstack(), sep.get_sub_object_limit()
    # A large galaxy overflows the usual limits, but raising them slows every call.
    for pixel_stack, sub_objects in (usual, (image.size + 1, image.size // settings.minimum_area + usual[1])):
        sep.set_extract_pixstack(pixel_stack)
        sep.set_sub_object_limit(sub_objects)
        try:
            found = sep.extract(image, threshold, minarea=settings.minimum_area, deblend_cont=settings.contrast)
            return Ellipses.of(found["x"], found["y"], found["a"], found["b"], found["theta"])
        except Exception as error:  # SEP raises nothing narrower.
            failure = error
        finally:
            sep.set_extract_pixstack(usual[0])
            sep.set_sub_object_limit(usual[1])
    raise NovaError(f"SEP could not extract candidates: {failure}")


def sep_candidates(
    image: ImageSource,
    hdu: Hdu = None,
    plane: int | None = None,
    settings: SepSettings = SEP_PRESETS["SExtractor"],
    *,
    wcs: GivenWcs | None = None,
    notify: Notify = warn,
) -> Table:
    """List the candidates that SEP finds, which the panel shows beside the model's detections.

    Parameters
    ----------
    image, hdu, plane, wcs, notify
        As for `Detector.catalog`, except that by default only the first chip of a mosaic is taken.
    settings : SepSettings
        The threshold, the least area and the deblending. The defaults are SExtractor's.

    Returns
    -------
    astropy.table.Table
        Positions that count from 1, and SEP's isophotal ellipses in pixels and degrees. There is no score.
    """
    frame = next(as_frames(image, hdu, plane, wcs)).notify(notify)
    table = catalog_table(frame, Sources.at(find_candidates(frame.good_pixels, settings)))
    table.remove_column("SCORE")
    return table
