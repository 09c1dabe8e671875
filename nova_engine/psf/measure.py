"""Measure a frame's PSF from its pixels alone."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from nova_engine.geometry.ellipses import FWHM_PER_SIGMA, Ellipses, Floats
from nova_engine.geometry.moments import adaptive_moments
from nova_engine.psf.table import Psf

ASSUMED_FWHM = 3.0


def measure_psf(snr_image: Floats) -> Psf:
    """Return the Moffat profile as wide as the frame's brightest compact peaks."""
    image = np.nan_to_num(snr_image[:1024, :1024])
    smooth = ndimage.gaussian_filter(image, 1.0)
    y, x = np.nonzero((smooth == ndimage.maximum_filter(smooth, 7)) & (smooth > 3))
    rows = np.argsort(-smooth[y, x])[:100]
    size = adaptive_moments(image, Ellipses.of(x[rows], y[rows], 2.0, 2.0)).size if len(rows) else np.empty(0)
    if not len(size := size[size > 0.45]):
        return Psf.moffat(ASSUMED_FWHM)
    return replace(Psf.moffat(0.9 * FWHM_PER_SIGMA * float(np.quantile(size, 0.3))), stars=len(size))
