"""How much more sums of pixels scatter than white noise would.

Resampling, undetected sources and a nebula's fine structure all add to the error of a flux in this way.
"""

import numpy as np
from scipy import ndimage

from nova_engine.geometry.ellipses import Floats
from nova_engine.photometry.local_sky import cell_means, enlarged

_BOX, _SMALLEST_BOX = 3.0, 4
"""The side of the boxes that are summed, in the PSF's sigmas and in pixels. One has about the area of a star."""
_FEWEST_BOXES = 50
_OUTLIER = 20
"""A squared difference above this many times the median is a source's or a defect's. It is 3 sigma."""
_NEIGHBOURHOOD, _CHANCE = 9, 1.8
"""A square of this many boxes has a noise of its own if its variance is this many times the usual, which is 3 sigma."""


class ExcessNoise:
    """The scatter of the residual of a fit, against the `variance` of single pixels.

    Attributes
    ----------
    factor : float
        The factor on the noise's sigma, over the whole image. It is at least 1.
    """

    def __init__(self, light: Floats, model: Floats, variance: Floats, count: float, psf_sigma: float) -> None:
        self._side, self._shape = max(_SMALLEST_BOX, round(_BOX * psf_sigma)), light.shape
        means, weights = cell_means(light, model, variance, (self._side, self._side), count)
        ends = slice(2, None), slice(None, -2)
        corners = [(rows, columns) for rows in ends for columns in ends]
        # A mixed difference of four boxes cancels the sky's slope.
        mixed = sum(sign * means[corner] for sign, corner in zip((1, -1, -1, 1), corners, strict=True))
        with np.errstate(divide="ignore"):
            expected = np.asarray(sum(1 / weights[corner] for corner in corners))
        self._known, self._squares = np.isfinite(expected), mixed**2 / expected
        squares, self.factor = self._squares[self._known], 1.0
        if len(squares) > _FEWEST_BOXES:
            self.factor = max(1.0, float(np.sqrt(squares[squares <= _OUTLIER * np.median(squares)].mean())))

    def variance_factors(self) -> Floats | np.float32:
        """Return the factor on each pixel's variance, which is higher where the image is rougher than elsewhere."""
        if self._known.sum() <= _FEWEST_BOXES:
            return np.float32(1)
        size, known = ndimage.uniform_filter(
            np.array([np.sqrt(self._squares), self._known]), _NEIGHBOURHOOD, axes=(1, 2)
        )
        local = np.pi / 2 * (size / known.clip(0.2)) ** 2
        usual = np.clip(np.median(local[self._known]), 1, self.factor**2)
        cells = np.pad(np.where(local > _CHANCE * usual, local, usual), 1, "edge")
        return enlarged(cells, self._side, self._shape)
