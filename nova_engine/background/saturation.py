"""Find the level at which a frame's pixels saturate, from its header or from the flat tops of its brightest stars."""

import numpy as np
from astropy.io import fits
from scipy import ndimage

from nova_engine.geometry.cutting import cut_out
from nova_engine.geometry.ellipses import Ellipses, Floats, Integers, Mask
from nova_engine.io.hdus import number_card

_LEAST_HEIGHT = 10.0
"""In sigmas. No detector saturates closer to its sky, and noise can make lower values repeat."""
_CONVERTER_LIMITS = {
    2**bits - step for bits in (8, 10, 12, 14, 15, 16) for step in (1, 4, 16) if step < 2**bits / 1000
} | {255}
"""The largest values of cameras, also of those that write 12 or 14 bits into the top of 16."""
_BAND, _PILE_UP, _FEWEST_CLIPPED = 0.05, 5.0, 4
"""A clipped value is this many times commoner, and by this many pixels, than those in this share of the range below."""
_BLOCK, _RADIUS = 16, 16
_BRIGHTEST, _SPREAD = 30, 50
"""So many of the highest peaks are examined, and so many more from among the rest."""
_LEAST_PEAK = 20.0
"""In sigmas. The shape of a lower peak's top is lost in the noise."""
_TOP, _SHOULDER = 0.93, 0.75
"""Shares of a peak's height. The area above each is compared with the area above half of it."""
_SMALLEST_TOP = 6
"""In pixels. A star on the corner of a pixel has four equal ones."""
_FLAT, _FLAT_FOR_A_STAR = 0.45, 0.25
"""Shares of the area in the top. A star has 0.1, and a trail or a ring has 0.3."""
_POINTED = 0.52
"""A share of the area in the shoulder. A star has 0.4, a trail or a ring 0.64, and a defocused disc more."""
_USUAL_STARS, _WIDER = 7, 1.4
"""How many of the fainter stars show the PSF's shape, and how many times their area a saturated star has."""
_ROUND = 0.85
"""An area against that of the disc with its rms radius. An axis ratio of 0.55 gives this."""
_FAINTER, _FAR_ABOVE = 0.6, 1.3
"""Heights against the flat tops': of the stars that show the unsaturated shape, and of what disproves a limit."""
_LINEAR_SHARE = 0.9
"""Of a flat top's height. Flat-fielding scatters the level, and the response bends before it."""
_SAMPLE = 20_000


def saturation_card(header: fits.Header) -> float | None:
    """Return the header's saturation level, or None."""
    values = (number_card(header, name) for name in ("SATURATE", "SATLEVEL"))
    return next((float(value) for value in values if value and value > 0), None)


def sample_of(pixels: Floats) -> Floats:
    """Return some thousands of a frame's finite pixels, or a single zero if it has none."""
    step = max(1, int(np.sqrt(pixels.size / _SAMPLE)))
    sample = pixels[::step, ::step]
    return sample[np.isfinite(sample)] if np.isfinite(sample).any() else np.zeros(1, pixels.dtype)


def find_saturation(pixels: Floats, noise: float, card: float | None) -> tuple[float | None, str | None]:
    """Find the level at and above which a pixel is saturated.

    Parameters
    ----------
    pixels : array
        The frame, with NaN where blank.
    noise : float
        The sky's noise, in the pixels' unit.
    card : float or None
        The header's level. It is used unless it lies in the sky, or the stars are flat below it.

    Returns
    -------
    level : float or None
    notice : str or None
        What the user should know, if the header's level was set aside.
    """
    sample = sample_of(pixels)
    sky, highest = float(np.median(sample)), _block_maxima(pixels)
    top = float(highest.max())
    in_the_sky = card is not None and card <= sky
    if card is not None and not in_the_sky and top >= card:
        return card, None
    level = None
    if noise > 0 and top > sky + _LEAST_HEIGHT * noise:
        is_clipped = _is_clipped(pixels, highest, sky, bool((sample == np.rint(sample)).all()))
        level = top if is_clipped else _flat_top_level(pixels, highest, sky, noise)
    if card is None or (level is None and not in_the_sky):
        return card or level, None
    reason = "is below the sky" if level is None or in_the_sky else f"is never reached, and stars are flat at {level:g}"
    return level, f"The header's saturation level of {card:g} is not used, since it {reason}."


def _block_maxima(pixels: Floats) -> Floats:
    """Return the largest finite value in each block of pixels, or minus infinity."""
    strips = (pixels[first : first + _BLOCK] for first in range(0, len(pixels), _BLOCK))
    columns = np.array([strip.max(0, where=np.isfinite(strip), initial=-np.inf) for strip in strips])
    return np.maximum.reduceat(columns, np.arange(0, pixels.shape[1], _BLOCK), axis=1)


def _in_blocks(pixels: Floats, blocks: Integers, radius: int) -> tuple[Floats, Ellipses]:
    """Return cutouts round the middles of blocks, given as rows of (y, x), and those middles."""
    middles = Ellipses.circles((blocks[:, ::-1] + 0.5) * _BLOCK)
    return cut_out(pixels, middles, radius), middles


def _is_clipped(pixels: Floats, highest: Floats, sky: float, is_integer: bool) -> bool:
    """Say whether the largest value is a limit at which the pixels pile up."""
    top = highest.max()
    if is_integer and top in _CONVERTER_LIMITS:
        return True
    band = _BAND * (top - sky)
    blocks = _in_blocks(pixels, np.argwhere(highest >= top - band)[: _SAMPLE // _BLOCK], _BLOCK // 2)[0]
    values, before = blocks[:, :-1, 1:], blocks[:, :-1, :-1]
    clipped = values == top
    by_chance = ((values >= top - band) & (values < top)).sum() / max(float(band), 1) if is_integer else 0.0
    # Identical stars without noise share their peak value, but they share their other values too.
    flanks = np.unique(before[clipped & (before < top)])
    return bool(clipped.sum() >= _FEWEST_CLIPPED + _PILE_UP * by_chance and len(flanks) > 2)


def _flat_top_level(pixels: Floats, highest: Floats, sky: float, noise: float) -> float | None:
    """Return the level of the brightest stars' tops if those are flat and the fainter stars' are not."""
    blocks = np.argwhere((highest == ndimage.maximum_filter(highest, 3)) & (highest > sky + _LEAST_PEAK * noise))
    if not len(blocks):
        return None
    ranks = np.append(np.arange(min(_BRIGHTEST, len(blocks))), np.geomspace(1, len(blocks), _SPREAD).astype(int) - 1)
    blocks = blocks[np.argsort(-highest[*blocks.T])[np.unique(ranks)]]
    peaks = highest[*blocks.T].astype(float) - sky
    shapes = _upper_halves(pixels, blocks, highest[*blocks.T], sky, noise)
    half, shoulder, top = ((shapes > level).sum((1, 2)) for level in (0.5, _SHOULDER, _TOP))
    # What reaches the cutout's edge is a nebula, a trail or a bad column.
    is_compact = (half >= _SMALLEST_TOP) & ((shapes[:, 1:-1, 1:-1] > 0).sum((1, 2)) == half)
    is_fainter = is_compact & (peaks < _FAINTER * peaks[is_compact].max(initial=0))
    usual = np.flatnonzero(is_fainter)[:_USUAL_STARS]
    is_pointed = len(usual) > 0 and np.median(shoulder[usual] / half[usual]) < _POINTED
    needed = np.where(is_pointed & (_roundness(shapes > 0) > _ROUND), _FLAT_FOR_A_STAR, _FLAT)
    is_flat = is_compact & ~is_fainter & (top >= np.maximum(needed * half, _SMALLEST_TOP))
    if not is_flat.any():
        return None
    # Saturated stars are wider than the others. Defocused ones are as flat, but all have one size.
    if len(usual) and not is_pointed and np.median(half[is_flat]) < _WIDER * np.quantile(half[usual], 0.75):
        return None
    height = float(np.quantile(peaks[is_flat], 0.25))
    # Nothing but a hot pixel stands far above a true limit.
    return None if ((half > 2) & (peaks > _FAR_ABOVE * height)).any() else sky + _LINEAR_SHARE * height


def _upper_halves(pixels: Floats, blocks: Integers, maxima: Floats, sky: float, noise: float) -> Floats:
    """Return a cutout of each block's peak, scaled to a height of 1, and zero but for its own part above a half."""
    values, middles = _in_blocks(pixels, blocks, _BLOCK // 2)
    row, column = np.divmod((values == maxima[:, None, None]).reshape(len(blocks), -1).argmax(1), _BLOCK + 1)
    stamps = cut_out(pixels, middles.shifted(column - _BLOCK // 2, row - _BLOCK // 2), _RADIUS)
    stamps = np.where(np.isfinite(stamps), stamps, sky)
    stamps -= np.quantile(stamps, 0.1, axis=(1, 2), keepdims=True)
    stamps /= stamps[:, _RADIUS, _RADIUS, None, None].clip(_LEAST_PEAK * noise)
    within_stamps = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))
    labels = ndimage.label(stamps > 0.5, within_stamps)[0]
    return np.where((labels == labels[:, _RADIUS, _RADIUS, None, None]) & (labels > 0), stamps, 0)


def _roundness(masks: Mask) -> Floats:
    """Return each mask's area against that of the disc with the same rms radius."""
    area, offsets = masks.sum((1, 2)).clip(1), np.arange(masks.shape[1])
    profiles = np.array([masks.sum(1), masks.sum(2)]) / area[:, None]
    return area / (2 * np.pi * (profiles @ offsets**2 - (profiles @ offsets) ** 2).sum(0).clip(1e-9))
