"""Detecting on many images together, so that a source is listed if it shows in their sum or in any one band."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from scipy import ndimage

from nova_engine.errors import noting_failure
from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.geometry.matching import inside_any, points_inside
from nova_engine.io.frame import Frame
from nova_engine.multi_image.inputs import ImageInput
from nova_engine.multi_image.pairing import mutual_pairs
from nova_engine.multi_image.registration import register
from nova_engine.multi_image.star_field import StarField
from nova_engine.multi_image.transform import Transform
from nova_engine.photometry.observation import observation_cards
from nova_engine.progress import Progress

SAME_SOURCE_SIGMAS = 2.0
"""Two detections within this many sigmas of either are one source, or a blend and its part."""
_GRID_STEP = 16
"""A transform is evaluated every so many pixels, and is linear between them to a thousandth of a pixel."""

Detect = Callable[[Exposure], Ellipses]


class _Stack:
    """A weighted sum of S/N images on one grid."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.total, self.squared_weights = np.zeros((2, *shape), np.float32)

    def add(self, snr_image: Floats, weight: float) -> None:
        """Add an image, in which NaN marks the pixels that it does not cover."""
        self.total += weight * np.nan_to_num(snr_image)
        self.squared_weights += weight**2 * np.isfinite(snr_image)

    def exposure(self, grid: Frame) -> Exposure:
        """Return the sum, scaled to unit noise everywhere."""
        pixels = self.total / np.sqrt(np.where(self.squared_weights > 0, self.squared_weights, np.nan))
        return Exposure(Frame(grid.path, grid.hdu, pixels, grid.wcs))


def detect_together(
    reference: Exposure, inputs: Sequence[ImageInput], detect: Detect, aligned: bool, progress: Progress
) -> tuple[Exposure, Ellipses]:
    """Return the sum of the images on the reference's grid, and the sources of the reference, any band or the sum.

    An image that cannot be read or placed is left out in silence, since measuring it will say so.
    """
    field, grid = StarField.of(reference), reference.frame
    whole, found = _Stack(field.shape), list[Ellipses]()
    bands: dict[object, _Stack] = defaultdict(lambda: _Stack(field.shape))

    def add(exposure: Exposure, transform: Transform) -> None:
        snr_image = _resampled(exposure.snr_image, transform)
        whole.add(snr_image, weight := _weight(transform))
        if band := observation_cards(exposure.frame.header).get("FILTER"):
            bands[band].add(snr_image, weight)
        elif exposure is not reference:  # It may be a band of its own. Searching it now lets go of its pixels.
            found.append(transform.ellipses(detect(exposure), backwards=True))

    add(reference, Transform(field, field))
    for done, each in enumerate(inputs):
        progress(done / len(inputs), f"Adding up {each.name}")
        with noting_failure([], each.name):
            for _, frame in each.frames():
                if frame.checksum != grid.checksum:
                    other = StarField.of(exposure := Exposure(frame))
                    add(exposure, Transform(field, other) if aligned else register(field, other))
    summed = whole.exposure(grid)
    if len(bands) > 1 or found:
        found += [detect(band.exposure(grid)) for band in bands.values()]
    # The sum comes last: it is the deepest, but its stars are as wide as those of the worse images.
    sources = detect(reference)
    for more in (*found, detect(summed)):
        new = field.holds(more.centres) & ~inside_any(sources.grown(SAME_SOURCE_SIGMAS), more.centres)
        new[points_inside(more.grown(SAME_SOURCE_SIGMAS), sources.centres)[0]] = False
        sources = Ellipses.join([sources, more[new]])
    return summed, sources


def _weight(transform: Transform) -> float:
    """Return the weight that gives a typical star the highest S/N: its peak on this image against the reference's."""
    origin, target = transform.origin, transform.target
    ours, theirs = mutual_pairs(transform(origin.stars), target.stars, target.fwhm / 2)
    if not len(ours):
        return 1.0
    return float(np.median(target.snr[theirs] / origin.snr[ours])) * origin.fwhm * transform.scale / target.fwhm


def _resampled(image: Floats, transform: Transform) -> Floats:
    """Return the target's image on the origin's grid. Cubic splines keep the noise nearly white."""
    height, width = transform.origin.shape
    coarse = np.mgrid[0 : height + _GRID_STEP : _GRID_STEP, 0 : width + _GRID_STEP : _GRID_STEP].astype(float)
    mapped = transform(coarse[::-1].reshape(2, -1).T).T.reshape(coarse.shape)[::-1]
    places = [
        ndimage.affine_transform(axis, [1 / _GRID_STEP] * 2, output_shape=(height, width), order=1)
        for axis in np.nan_to_num(mapped, nan=-1e6)
    ]
    blank = ndimage.map_coordinates(np.isnan(image), places, order=0, mode="grid-constant", cval=True)
    return np.where(blank, np.float32(np.nan), ndimage.map_coordinates(np.nan_to_num(image), places, mode="nearest"))
