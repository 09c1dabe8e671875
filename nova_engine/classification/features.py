"""Numbers that describe how a source looks. Sizes are relative to the PSF, and light to the noise, so that what is
learned on one image carries over to another. Each is scaled so that a difference of 1 is plain to the eye."""

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit, logit

from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.geometry.footprints import footprints
from nova_engine.sources import NO_ID, Sources

FEATURES = (
    "point_source",
    "score",
    "snr",
    "size",
    "width",
    "elongation",
    "flatness",
    "concentration",
    "sharpness",
    "lopsidedness",
    "spikes",
    "surroundings",
    "texture",
    "isolation",
    "contrast",
    "clump",
)
"""The names of the columns that `source_features` returns."""
_CORE_SIGMAS, _RING_SIGMAS = 3.0, 4.5
"""A source's own light is measured inside the first, and its surroundings from there out to the second."""
_CLEAR_SNR = 10.0
"""Shapes measured below this S/N are mostly noise, and are shrunk towards zero."""
_SUREST_LOG_ODDS = 6.0
_PIXELS_AT_ONCE = 2_000_000
_LEAST_SIGMA, _MOST_SIGMA = 0.7, 60.0
"""In pixels. A narrower weight would fall between the pixels, and a wider source is measured on its inner part."""


def source_features(exposure: Exposure, sources: Sources, neighbours: Ellipses, class_star: Floats) -> Floats:
    """Describe sources by the columns named in `FEATURES`.

    Parameters
    ----------
    exposure : Exposure
        The image that they lie on.
    sources : Sources
        The sources to describe.
    neighbours : Ellipses
        The image's listed sources, which may include these.
    class_star : array
        Each source's probability of being a point source, or NaN where that is not known.

    Returns
    -------
    array of shape (sources, features)
        In single precision, and finite.
    """
    light = _light_features(exposure.snr_image, sources)
    columns = {
        "point_source": _log_odds(class_star) / 2,
        "score": _log_odds(sources.score) / 3,
        "clump": sources.parent != NO_ID,
        **light,
        **_shape_features(sources, exposure.psf.star),
        **_neighbour_features(exposure.snr_image, sources, neighbours),
    }
    return np.nan_to_num(np.column_stack([columns[name] for name in FEATURES]).astype(np.float32), posinf=0, neginf=0)


def class_star_of(features: Floats) -> Floats:
    """Return the probability of being a point source that is recorded in rows of features."""
    return np.asarray(expit(2 * features[:, FEATURES.index("point_source")].astype(float)))


def snr_of(features: Floats) -> Floats:
    """Return the matched S/N that is recorded in rows of features."""
    return np.exp(features[:, FEATURES.index("snr")].astype(float)) * _CLEAR_SNR


def squared_distances(features: Floats, others: Floats) -> Floats:
    """Return how unlike each row of features is to each row of `others`."""
    return np.maximum((features**2).sum(1)[:, None] + (others**2).sum(1) - 2 * features @ others.T, 0)


def _log_odds(probability: Floats) -> Floats:
    return np.asarray(logit(probability.clip(0, 1))).clip(-_SUREST_LOG_ODDS, _SUREST_LOG_ODDS)


def _shape_features(sources: Ellipses, star: Ellipses) -> dict[str, Floats]:
    """Compare ellipses with the PSF's. Second moments add in a convolution, so their excess is the source's own."""
    xx, yy, xy = (sources.moments - star.moments) / star.size**2
    mean, stretch = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    return {
        "size": np.arcsinh(mean / 0.5),
        "width": np.arcsinh((mean - stretch) / 0.5),
        "elongation": 5 * stretch / (1 + mean).clip(0.2),
        # The floor keeps the ratio of a star, which is noise over noise, near zero.
        "flatness": 4 * stretch / (abs(mean) + 0.5),
    }


def _light_features(snr_image: Floats, sources: Ellipses) -> dict[str, Floats]:
    """Measure the pixels in batches of about equal area, which bounds the memory."""
    a, b = np.clip([sources.a, sources.b], _LEAST_SIGMA, _MOST_SIGMA)
    shapes = Ellipses.of(sources.x, sources.y, a, b, sources.theta)
    batch = np.cumsum(np.pi * (_RING_SIGMAS * shapes.size) ** 2) // _PIXELS_AT_ONCE
    parts = [
        _measured(snr_image, shapes[rows])
        for rows in np.split(np.arange(len(shapes)), np.flatnonzero(np.diff(batch)) + 1)
    ]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _measured(snr_image: Floats, sources: Ellipses) -> dict[str, Floats]:
    """Project each source on Gauss-Laguerre functions (shapelets) that follow its ellipse."""
    inside = footprints(sources.grown(_RING_SIGMAS), snr_image.shape)
    inside = inside[np.isfinite(inside.values_in(snr_image))]
    values, place = inside.values_in(snr_image), _RING_SIGMAS * (inside.u + 1j * inside.v)
    squared = abs(place) ** 2
    ring = squared > _CORE_SIGMAS**2
    ring_area = inside.sums(ring).clip(1)
    level = inside.sums(values * ring) / ring_area
    light = values - inside.each(level.astype(np.float32))
    weight = np.exp(-squared / 2)
    weighted, noise = weight * light, np.sqrt(inside.sums(weight**2)) + 1e-6
    snr = inside.sums(weighted) / noise

    def projection(function: Floats) -> Floats:
        return inside.sums(weighted * function) / noise / np.hypot(snr, _CLEAR_SNR)

    def amplitude(function: Floats) -> Floats:
        return np.hypot(projection(function.real), projection(function.imag))

    peak = np.hypot(snr, _CLEAR_SNR) / noise
    return {
        "snr": np.log(snr.clip(1) / _CLEAR_SNR),
        "concentration": np.arcsinh(12 * projection(1 - 2 * squared + squared**2 / 2)),
        "sharpness": np.arcsinh(4 * (sources.values_in(snr_image) - level - snr / noise) / peak),
        "lopsidedness": np.arcsinh(8 * np.hypot(amplitude(place * (1 - squared / 2)), amplitude(place**3 / 2.5))),
        "spikes": np.arcsinh(12 * amplitude(place**4 / 5)),
        "surroundings": np.arcsinh(8 * level / peak),
        "texture": np.arcsinh(8 * np.sqrt((inside.sums(light**2 * ring) / ring_area - 1).clip(0)) / peak),
    }


def _neighbour_features(snr_image: Floats, sources: Ellipses, neighbours: Ellipses) -> dict[str, Floats]:
    """Measure how far the nearest other source is, in the sizes of both, and how much brighter it is."""
    if len(neighbours) < 2:
        return dict.fromkeys(("isolation", "contrast"), np.zeros(len(sources)))
    distances, rows = KDTree(neighbours.centres).query(sources.centres, 2)
    which = np.arange(len(sources)), (distances[:, 0] < 1e-3).astype(int)
    nearest = neighbours[rows[which]]
    # Beyond four times the sum of their sizes, two sources no longer affect each other.
    isolation = np.log((distances[which] / (4 * (sources.size + nearest.size))).clip(0.1, 1))
    peaks = [np.nan_to_num(each.values_in(snr_image)).clip(1) for each in (nearest, sources)]
    return {"isolation": 1.5 * isolation, "contrast": -isolation * np.log(peaks[0] / peaks[1]).clip(-2, 2)}
