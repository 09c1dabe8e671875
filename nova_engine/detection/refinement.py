"""Measuring the bright, isolated detections on the pixels, which there are more exact than the network."""

import numpy as np

from nova_engine.geometry.ellipses import Ellipses, Floats, Mask
from nova_engine.geometry.matching import points_inside
from nova_engine.geometry.moments import adaptive_moments, matched_snr, surroundings
from nova_engine.parallel import in_threads
from nova_engine.sources import Sources

BRIGHT_SNR = 30.0
NEIGHBOUR_SCORE = 0.3
CLEAR_SIGMAS = 5.0
# How far a measurement may be from the network's ellipse. Further, it has taken in light that is not the source's.
LARGEST_SHIFT_SIGMAS, LARGEST_RATIO = 0.35, 1.3
_AT_ONCE = 300


def refine(found: Sources, snr_image: Floats, smallest: float = 0.0) -> Sources:
    """Measure the centres and shapes of the bright, isolated detections that have at least the `smallest` size."""
    rows = np.flatnonzero(found.confidence > NEIGHBOUR_SCORE)
    neighbours = found[rows]
    rows = rows[_may_be_bright(found[rows], snr_image) & (found.size[rows] >= smallest)]
    if not len(rows):
        return found
    # Each counts itself once, both ways.
    holding = np.bincount(points_inside(found[rows].grown(CLEAR_SIGMAS), neighbours.centres)[0], minlength=len(rows))
    rows = rows[holding == 1]
    held = np.bincount(points_inside(neighbours.grown(CLEAR_SIGMAS), found[rows].centres)[1], minlength=len(rows))
    rows = rows[held == 1]
    columns = found.columns
    batches = [rows[first : first + _AT_ONCE] for first in range(0, len(rows), _AT_ONCE)]
    for batch, measured in zip(
        batches, in_threads(lambda batch: _measured(found[batch], snr_image), batches), strict=True
    ):
        columns[:, batch] = measured
    return found.with_geometry(Ellipses(*columns))


def _measured(sources: Ellipses, snr_image: Floats) -> Floats:
    """Return the sources' columns, with measurements in place of the network's where the two roughly agree."""
    sky, has_blanks = surroundings(snr_image, sources, CLEAR_SIGMAS)
    whole = ~has_blanks & sources.on_frame(snr_image.shape, -3 * sources.a)
    rows = np.flatnonzero(whole & (matched_snr(snr_image, sources, sky) > BRIGHT_SNR))
    guess = sources[rows]
    measured = adaptive_moments(snr_image, guess, sky[rows], CLEAR_SIGMAS - 1, iterations=6)
    shift = np.hypot(measured.x - guess.x, measured.y - guess.y) / guess.size
    ratio = np.exp(np.abs(np.log([measured.a / guess.a, measured.b / guess.b])).max(axis=0))
    # Under a pixel, moments depend on where in its pixel the source falls.
    trusted = (shift < LARGEST_SHIFT_SIGMAS) & (ratio < LARGEST_RATIO) & (measured.b > 0.7)
    columns = sources.columns
    columns[:, rows[trusted]] = measured[trusted].columns
    return columns


def _may_be_bright(sources: Ellipses, snr_image: Floats) -> Mask:
    """Guess from three pixels which sources are bright, so that the faint majority need not be measured."""
    beside = np.fmin(*(sources.shifted(side * 4 * sources.a, 0).values_in(snr_image) for side in (-1, 1)))
    return (sources.values_in(snr_image) - beside + 2) * np.sqrt(np.pi) * sources.size > 0.8 * BRIGHT_SNR
