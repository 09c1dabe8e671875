"""Recognise a frame on which every star has several lobes, as after a jump in the tracking or with a ghost image."""

import numpy as np
from scipy import fft, ndimage

from nova_engine.geometry.cutting import cut_out
from nova_engine.geometry.ellipses import Floats, Mask
from nova_engine.psf.candidates import Candidates

_FEWEST, _COMPARED, _MOST = 5, 21, 120
"""How many peaks are needed, are compared, and are then sorted by lobe. With fewer, a chance pair would be a rule."""
_FAINTEST_SNR = 15.0
_REACH = 32
"""The furthest that a lobe is looked for, in pixels."""
_OFFSETS = np.arange(-_REACH, _REACH + 1)
_DISTANCE = np.hypot(_OFFSETS, _OFFSETS[:, None])
_NEAREST_SIGMAS, _WIDER = 3.0, 5.0
"""In the star's sigmas: how near a separate lobe can be, and the half-width of what is too wide to be one."""
_FAINTEST_LOBE = 0.06
"""As a share of the peak."""
_NOISE = 1.0
"""Two sigmas of the difference between two means of nine pixels."""
_SIGNIFICANCE = 4.0
"""How many times the usual difference between opposite sides that of a lobe must be."""
_MOST_ON_BOTH_SIDES, _GRID_SHAKE = 0.3, 0.6
"""A third of the stars of the smallest grid, of 3 x 3, have both neighbours, to within this share of their distance."""
_TEMPLATES = 5
_FEWEST_STARS, _CHECKED, _LEAST_SHARE = 3, 12, 0.15
"""How many peaks must show the lobes, on how many they are checked, and the share of all peaks that they must be."""
_SAME_PIXELS = 5e-4
"""In pixels. Noise makes the centres and widths of two different stars differ by more."""
_LOBE_SCATTER = 0.3
"""How much a lobe's height may differ between stars, as a share of it. Their places in their pixels give about 0.2."""


def main_lobes(snr_image: Floats, stars: Candidates) -> tuple[Candidates, float]:
    """Return the peaks that are their star's main lobe, and how far the other lobes reach in pixels, or 0."""
    bright = _without_copies(stars[stars.snr > _FAINTEST_SNR])[:_MOST]
    if len(bright) < _FEWEST or not _is_lopsided(snr_image, bright[:_COMPARED]):
        return stars, 0.0
    stamps, peaks = _stamps(snr_image, bright)
    shifts = _shifts_onto_one_pattern(stamps)
    # Peaks of the same lobe have the same shift. The main lobe is the one beside which the least light lies.
    same = abs(shifts - shifts[:, None]).max(2) <= 2
    most = int(same.sum(1).max())
    lobes = np.unique(same[same.sum(1) >= max(most / 3, min(most, _FEWEST_STARS))], axis=0)
    patterns = [np.median(stamps[members], axis=0) for members in lobes]
    main = int(np.argmin([pattern.max() for pattern in patterns]))
    members = np.flatnonzero(lobes[main])[:_CHECKED]
    repeated = _repeated_light(stamps[members], peaks[members], float(np.median(bright.a)))
    repeated &= _furthest_lobe(bright) > _DISTANCE
    # The more peaks there are, the more of them have a neighbour at the same offset by chance.
    fewest = np.clip(len(bright) / 4, _FEWEST_STARS, 2 * _FEWEST_STARS)
    on_any_lobe = lobes.any(0)
    is_common = on_any_lobe.sum() >= fewest and on_any_lobe.mean() >= _LEAST_SHARE
    if len(members) < _FEWEST_STARS or not is_common or not repeated.any():
        return stars, 0.0
    return bright[lobes[main]], float(_DISTANCE[repeated].max())


def _without_copies(stars: Candidates) -> Candidates:
    """Keep one of each set of peaks that are the same pixels, as in a tiled image. Their neighbours repeat too."""
    measures = np.column_stack([stars.x % 1, stars.y % 1, stars.a, stars.b])
    return stars.first_of(abs(measures - measures[:, None]).max(2) < _SAME_PIXELS)


def _furthest_lobe(stars: Candidates) -> float:
    """Return how far out a lobe may lie. On a grid, whose neighbours repeat as lobes do, that is half of its pitch.

    The peaks are on a grid if many have another just opposite their nearest neighbour.
    """
    places = stars.x + 1j * stars.y
    offsets = np.where(np.eye(len(stars), dtype=bool), np.inf, places - places[:, None])
    nearest = np.take_along_axis(offsets, abs(offsets).argmin(1)[:, None], 1)
    is_grid = (abs(offsets + nearest) < _GRID_SHAKE * abs(nearest)).any(1).mean() >= _MOST_ON_BOTH_SIDES
    return float(np.median(abs(nearest))) / 2 if is_grid else np.inf


def _repeated_light(stamps: Floats, peaks: Floats, sigma: float) -> Mask:
    """Say at which offsets nearly every star has the same share of its light, and little at the opposite one.

    Neighbours that happen to line up differ in brightness and in place, and a lobe does not.
    """
    low, middle, high = np.quantile(stamps, [0.15, 0.5, 0.85], axis=0)
    is_alike = (high - low < _LOBE_SCATTER * middle + _NOISE / np.median(peaks)) & (low > _FAINTEST_LOBE)
    is_one_sided = middle > 2 * middle[::-1, ::-1]
    return is_alike & is_one_sided & (_NEAREST_SIGMAS * sigma < _DISTANCE)


def _stamps(snr_image: Floats, stars: Candidates) -> tuple[Floats, Floats]:
    """Return smoothed cutouts that are scaled to 1 at their middle, and what each was divided by."""
    stamps = np.nan_to_num(cut_out(snr_image, stars, _REACH) - stars.sky[:, None, None], posinf=0).astype(np.float32)
    # Light that is wider than the stars is a nebula, a galaxy or a wrong sky.
    wide = 2 * round(_WIDER * float(np.median(stars.b))) + 1
    stamps = ndimage.uniform_filter(stamps, (1, 3, 3))
    stamps -= ndimage.grey_opening(stamps, (1, wide, wide))
    peaks = stamps[:, _REACH, _REACH, None, None].clip(1e-6)
    return stamps / peaks, peaks


def _is_lopsided(snr_image: Floats, stars: Candidates) -> bool:
    """Say whether most peaks have light at one offset or at its opposite, but not at both.

    A peak may be either lobe, so its twin lies on either side. The stars of a crowded field have neighbours anywhere.
    """
    stamps, peaks = _stamps(snr_image, stars)
    # The opposite side is taken at its highest, since a star may lie half a pixel from the middle.
    excess = (stamps - ndimage.maximum_filter(stamps[:, ::-1, ::-1], (1, 3, 3)) - _NOISE / peaks).clip(0)
    lopsided = np.sort(excess + excess[:, ::-1, ::-1], axis=0)[2 * len(stars) // 5]
    lopsided[_NEAREST_SIGMAS * np.median(stars.a) + 1 > _DISTANCE] = 0
    return bool(lopsided.max() > max(_FAINTEST_LOBE, _SIGNIFICANCE * np.quantile(lopsided, 0.9)))


def _shifts_onto_one_pattern(stamps: Floats) -> Floats:
    """Return the (y, x) by which each cutout best matches the most typical of the first few."""
    size = fft.next_fast_len(3 * _REACH, real=True)
    unit = stamps / np.sqrt((stamps**2).sum((1, 2), keepdims=True)).clip(1e-9)
    spectra = fft.rfft2(unit, (size, size))
    matches = (fft.irfft2(spectra * template.conj(), (size, size)) for template in spectra[:_TEMPLATES])
    best = max(matches, key=lambda match: np.median(match.max((1, 2)))).reshape(len(stamps), -1)
    return (np.column_stack(np.divmod(best.argmax(1), size)) + size // 2) % size - size // 2
