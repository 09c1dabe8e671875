"""What the marked sources have in common: their stacked stamp, from which copies with exact labels are made."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.geometry.moments import adaptive_moments, matched_snr
from nova_engine.training.examples import REVIEWED, LabelledImage
from nova_engine.training.targets import SOURCE_SNR

RADIUS, FEWEST, MOST, STACKED_SNR = 20, 5, 80, 12.0
_OFFSETS = np.arange(-RADIUS, RADIUS + 1)
_DISTANCE = np.hypot(_OFFSETS, _OFFSETS[:, None])
_FIELD_SIDE, _COPIES = 256, 30


@dataclass(frozen=True)
class Template:
    stamp: Floats
    """At a matched-filter S/N of 1, centred where the user clicks on average."""
    shape: Ellipses
    """One row."""
    stacked: int
    """How many sources."""

    @classmethod
    def of(cls, places: list[tuple[Floats, Floats]]) -> Self | None:
        """From images of S/N, each with (x, y) places. None with too few bright sources."""
        images = [pixels for pixels, points in places for _ in points][:MOST]
        if len(images) < FEWEST:
            return None
        clicks = points = np.concatenate([points for _, points in places])[:MOST]
        stamps = np.array(list(map(_stamp, images, points)))
        stack = _cleaned(stamps / np.linalg.norm(stamps * (_DISTANCE < 8), axis=(1, 2), keepdims=True).clip(1))
        for _ in range(2):
            bright = np.tensordot(stamps, stack) > STACKED_SNR
            if bright.sum() < FEWEST:
                return None
            # A click scatters by as much as a star is wide, which would blur the stack.
            points = np.array([_aligned(image, point, stack) for image, point in zip(images, points, strict=True)])
            points -= np.mean((points - clicks)[bright], axis=0)
            stamps = np.array(list(map(_stamp, images, points)))
            stack = _cleaned(stamps[bright] / np.tensordot(stamps[bright], stack).clip(1)[:, None, None])
        return cls(stack, _shape_of(stack), int(bright.sum()))

    @property
    def reach(self) -> float:
        """The radius that holds its light."""
        return float(_DISTANCE[self.stamp > 0.03 * self.stamp.max()].max(initial=1)) + 2

    def fitted(self, pixels: Floats, points: Floats) -> tuple[Ellipses, Floats]:
        """Return its ellipse at each (x, y) place, moved to where it fits best, and the S/N there."""
        centres = np.reshape([_aligned(pixels, point, self.stamp) for point in points], (-1, 2))
        snr = [np.vdot(_stamp(pixels, centre), self.stamp) for centre in centres]
        return Ellipses.of(centres[:, 0], centres[:, 1], self.shape.a, self.shape.b, self.shape.theta), np.array(snr)

    def added_to(self, pixels: Floats, points: Floats, snr: Floats) -> Floats:
        padded = np.pad(pixels, RADIUS)
        for point, height in zip(points, snr, strict=True):
            x, y = np.rint(point).astype(int)
            padded[y : y + len(_OFFSETS), x : x + len(_OFFSETS)] += height * ndimage.shift(
                self.stamp, (point - (x, y))[::-1]
            )
        return padded[RADIUS:-RADIUS, RADIUS:-RADIUS]

    def field(self, rng: Generator) -> LabelledImage:
        """Copies on plain noise, where every pixel's truth is known."""
        points = rng.uniform(0, _FIELD_SIDE - 1, (_COPIES, 2))
        snr = SOURCE_SNR * 60 ** rng.random(_COPIES) ** 1.5
        pixels = self.added_to(rng.standard_normal((_FIELD_SIDE, _FIELD_SIDE), np.float32), points, snr)
        sources = Ellipses.of(points[:, 0], points[:, 1], self.shape.a, self.shape.b, self.shape.theta)
        return LabelledImage(pixels, sources, coverage=np.full_like(pixels, REVIEWED))


def _stamp(pixels: Floats, point: Floats) -> Floats:
    at = np.meshgrid(point[1] + _OFFSETS, point[0] + _OFFSETS, indexing="ij")
    stamp = np.nan_to_num(ndimage.map_coordinates(pixels, at, order=1))
    return stamp - np.median(stamp)


def _cleaned(stamps: Floats) -> Floats:
    """The median, which drops the neighbours, at unit norm. Where it holds only noise, it is zero."""
    stack = np.median(stamps, axis=0)
    smooth = ndimage.gaussian_filter(stack, 1.2)
    # In a crowded field, most of a few stamps can have a neighbour in one place by chance.
    least = np.quantile(ndimage.gaussian_filter(stamps, (0, 1.2, 1.2)), 0.5 - len(stamps) ** -0.5, axis=0)
    shown = (smooth > 5 * smooth[_DISTANCE > RADIUS].std()) & (least > 0.3 * smooth)
    stack *= ndimage.gaussian_filter(ndimage.binary_dilation(shown).astype(float), 1)
    stack *= np.clip((RADIUS - _DISTANCE) / 3, 0, 1)
    return stack / (np.linalg.norm(stack) or 1)


def _aligned(pixels: Floats, point: Floats, stack: Floats) -> Floats:
    """Three damped Gauss-Newton steps towards the best match."""
    slopes = np.array(np.gradient(stack)[::-1])
    inverse = np.linalg.pinv(np.tensordot(slopes, slopes, ((1, 2), (1, 2))))
    start = point
    for _ in range(3):
        stamp = _stamp(pixels, point)
        point = point - (inverse @ np.tensordot(slopes, stamp) / max(float(np.vdot(stamp, stack)), 8)).clip(-1, 1)
    return start + (point - start).clip(-2.5, 2.5)


def _shape_of(stack: Floats) -> Ellipses:
    circles = Ellipses.of(RADIUS, RADIUS, sigmas := np.geomspace(0.8, 8, 12), sigmas)
    best = circles[[int(matched_snr(stack, circles).argmax())]]
    measured = adaptive_moments(stack, best)
    # Moments that have slid onto one lobe say nothing of the whole.
    return measured if np.hypot(*measured.centres[0] - RADIUS) < 1.5 else best
