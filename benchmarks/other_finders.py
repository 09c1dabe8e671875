"""Nova's peers. Each yields its 0-based (x, y) detections for every setting that is tried, its default first."""

import io
import warnings
from collections.abc import Iterator
from contextlib import redirect_stdout
from importlib.util import find_spec
from itertools import product

import numpy as np
import sep
from astropy.convolution import Gaussian2DKernel

_ANY_SHAPE = {"sharpness_range": (-2, 2), "roundness_range": (-2, 2), "min_separation": 1}


def with_sep(pixels: np.ndarray, sigma: float) -> Iterator[np.ndarray]:
    sep.set_extract_pixstack(pixels.size)
    sep.set_sub_object_limit(pixels.size // 10)
    sky = sep.Background(pixels)
    found = sep.extract(pixels - sky, 1.5, err=sky.globalrms)
    yield np.c_[found["x"], found["y"]]
    for mesh, blur, snr in product((16, 64), (0.4, 1.0), (2.5, 3.5, 4.5)):
        sky, kernel = sep.Background(pixels, bw=mesh, bh=mesh), Gaussian2DKernel(blur * sigma).array
        threshold = snr * np.linalg.norm(kernel) * sky.globalrms
        found = sep.extract(pixels - sky, threshold, minarea=1, filter_kernel=kernel, deblend_cont=1e-5, clean=False)
        yield np.c_[found["x"], found["y"]]


def with_daofind(pixels: np.ndarray, sigma: float) -> Iterator[np.ndarray]:
    from photutils.detection import DAOStarFinder

    sky = sep.Background(pixels)
    for width, threshold in product((2.35, 3.2), (4, 1, 1.5, 2.2)):
        with warnings.catch_warnings(action="ignore"):
            found = DAOStarFinder(threshold * sky.globalrms, max(width * sigma, 1.5), **_ANY_SHAPE)(pixels - sky)
            yield np.empty((0, 2)) if found is None else np.c_[found["x_centroid"], found["y_centroid"]]


def with_crowdsource(pixels: np.ndarray, sigma: float) -> Iterator[np.ndarray]:
    from crowdsource import crowdsource_base, psf

    start = psf.SimplePSF(psf.moffat_psf(2.2 * sigma, beta=3, stampsz=59)[0])
    weight = np.full_like(pixels, 1 / sep.Background(pixels).globalrms)
    with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        flags = np.zeros(pixels.shape, np.int64)
        stars = crowdsource_base.fit_im(pixels, start, weight, flags, refit_psf=True, threshold=4)[0]
    yield np.c_[stars["y"], stars["x"]]  # Its x runs along the first axis of the array.


PEERS = {"SEP": ("sep", with_sep), "DAOStarFinder": ("photutils", with_daofind)}
PEERS["crowdsource"] = ("crowdsource", with_crowdsource)
INSTALLED = {name: finder for name, (package, finder) in PEERS.items() if find_spec(package)}
