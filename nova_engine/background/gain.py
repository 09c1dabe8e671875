"""Read a frame's gain from its header, and check it against the noise that the pixels show.

Cameras write the setting of their amplifier as GAIN, and processed frames keep the raw frame's card.
"""

import re

import numpy as np
from astropy.io import fits

from nova_engine.geometry.ellipses import Floats
from nova_engine.io.hdus import number_card, text_card

_COUNTS, _ELECTRONS = re.compile(r"|ADUS?|DN|COUNTS?|CT|DATA VALUE"), re.compile(r"E-?|ELECTRONS?")
_LEAST_NOISE = 0.1
"""In electrons. Only a photon counter is quieter, and its pixels are whole numbers of them."""
_MOST_READ_NOISE = 50.0
"""In electrons."""
_TOO_QUIET, _TOO_NOISY = 3.0, 10.0
"""By these factors a variance may fall short of the gain's, or pass it. Many things add noise, and few remove it."""
_SHAPE_ERROR, _FLAT_ERROR = 0.2, 0.01
"""Shares of a star's fine structure, and of its light, by which its model may be wrong."""
_MEDIAN_SQUARE = 0.455
"""Of a unit normal deviate."""
_SIGNIFICANCE = 4.0


def gain_card(header: fits.Header) -> float | None:
    """Return the electrons to a unit of the pixels that a header states, or None."""
    unit = text_card(header, "BUNIT")
    if not _COUNTS.fullmatch(unit):  # The detector's gain says nothing of pixels that have been scaled since.
        return 1.0 if _ELECTRONS.fullmatch(unit) else None
    # Where a camera writes both, GAIN is only its amplifier's setting.
    values = (number_card(header, name) for name in ("EGAIN", "GAIN"))
    return next((float(value) for value in values if value and value > 0), None)


def sky_objection(gain: float, sample: Floats, noise: float) -> str | None:
    """Return why the sky rules a gain out, or None. `sample` and `noise` are in the pixels' unit.

    A sky that is quieter than its level implies proves nothing, since the level may hold a bias.
    """
    electrons, level, scatter = sample * gain, float(np.median(sample)) * gain, noise * gain
    if 0 < scatter < _LEAST_NOISE and not np.allclose(electrons, np.rint(electrons), rtol=0, atol=1e-4):
        return f"the sky's noise would be only {scatter:.2g} electrons"
    is_subtracted = level < 3 * scatter
    if not is_subtracted and scatter**2 > _TOO_NOISY * (level + _MOST_READ_NOISE**2):
        return f"a sky of {level:.0f} electrons cannot have a noise of {scatter:.0f}"
    return None


def stars_objection(gain: float, noise: float, starlight: Floats, residual: Floats) -> str | None:
    """Return why the photon noise of fitted stars rules a gain out, or None.

    The stacks of cutouts are in units of the sky's `noise`, and the residuals are NaN where blank. The test is on
    the mixed difference of four adjacent pixels, which cancels most of a model's error.
    """
    (squares, _), (structure, level) = _four_pixels(residual), _four_pixels(starlight)
    known = np.isfinite(squares)
    squares, structure, level = squares[known], structure[known], level[known].clip(0)
    on_sky = level < 0.1
    if not (noise > 0 and on_sky.any() and (floor := np.median(squares[on_sky]) / _MEDIAN_SQUARE) > 0):
        return None
    # Resampling lowers these differences against the pixels' variance, and that variance against the photons' by less.
    photons, share = level / (gain * noise), min(float(floor), 1.0)
    least = share * (1 + share * photons / _TOO_QUIET)
    if _is_majority((squares < _MEDIAN_SQUARE * least)[share * photons > _TOO_QUIET]):
        return "the stars have far less photon noise than it implies"
    most = floor + _TOO_NOISY * photons + _SHAPE_ERROR**2 * structure + (_FLAT_ERROR * level) ** 2
    if _is_majority((squares > _MEDIAN_SQUARE * most)[level > _TOO_NOISY]):
        return "the stars have far more photon noise than it implies"
    return None


def _four_pixels(stack: Floats) -> tuple[Floats, Floats]:
    """Return the squared mixed difference and the mean of each separate square of four pixels."""
    rising, falling = stack[:, :-1:2, :-1:2] + stack[:, 1::2, 1::2], stack[:, :-1:2, 1::2] + stack[:, 1::2, :-1:2]
    return (rising - falling) ** 2 / 4, (rising + falling) / 4


def _is_majority(votes: np.ndarray) -> bool:
    """Say whether significantly more than half are true."""
    return bool(votes.sum() > (len(votes) + _SIGNIFICANCE * np.sqrt(len(votes))) / 2)
