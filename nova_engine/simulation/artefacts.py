"""What looks like a source, or hides one, and is none. Each function changes a square image in place."""

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from nova_engine.geometry.ellipses import Floats, Mask
from nova_engine.simulation.draws import chance, log_uniform, power_law, rotated_grid, turbulence


def _across_a_line(rng: Generator, size: int, angle: float) -> tuple[Floats, Floats]:
    x, y = (np.arange(size, dtype=np.float32) - rng.uniform(0, size) for _ in "xy")
    return rotated_grid(x, y, angle)


def _either_way(rng: Generator, image: Floats) -> Floats:
    return image.T if chance(rng, 0.5) else image


def satellite(rng: Generator, image: Floats, sigma: float) -> None:
    along, across = _across_a_line(rng, len(image), rng.uniform(0, np.pi))
    # It brightens and fades as it tumbles, and the shutter may open or close while it is on the frame.
    knots = np.arange(-2 * len(image), 2 * len(image), sigma * log_uniform(rng, 1.5, 20))
    flicker = np.interp(along, knots, rng.lognormal(0, rng.uniform(0, 0.5), len(knots)))
    if chance(rng, 0.4):
        flicker *= np.clip((rng.uniform(70, 130) - abs(along)) / (2 * sigma), 0, 1)
    image += log_uniform(rng, 0.7, 200) * flicker / (1 + (across / (sigma * rng.uniform(2, 4))) ** 2) ** 3


def hot_pixels(rng: Generator, image: Floats) -> None:
    """Add hot and cold pixels. Some leak into the next pixel along the readout."""
    count = rng.poisson(log_uniform(rng, 5e-5, 2e-2) * image.size)
    y, x = rng.integers(0, len(image) - 1, (2, count))
    heights = power_law(rng, count, 3, 3000, rng.uniform(0.2, 1.2))
    heights = np.where(rng.random(count) < rng.uniform(0, 0.2), -heights.clip(0, 30), heights)
    image = _either_way(rng, image)
    image[y, x] += heights
    image[y, x + 1] += heights * rng.uniform(0, 0.6) * chance(rng, 0.4)


def cosmic_rays(rng: Generator, image: Floats, sigma: float) -> None:
    """Add spots, straight tracks and worms, all sharper than a star of this sigma."""
    count = rng.poisson(log_uniform(rng, 2e-5, 1e-3) * image.size)
    longest = log_uniform(rng, 3, 50)
    steps = np.arange(0, longest, 0.4)
    bend = rng.normal(0, 0.2, (count, len(steps))) * (rng.random((count, 1)) < 0.25)
    heading = np.exp(1j * (rng.uniform(0, 2 * np.pi, (count, 1)) + bend.cumsum(1)))
    track = rng.uniform(0, len(image), (count, 2)) @ np.array([[1], [1j]]) + 0.4 * heading.cumsum(1)
    charge = np.exp(rng.uniform(np.log(2), np.log(300), (count, 1))) * rng.lognormal(
        0, rng.uniform(0, 0.7), track.shape
    )
    charge *= steps <= longest * rng.random((count, 1)) ** 1.5
    hits = np.zeros_like(image)
    np.add.at(hits, (track.imag.astype(int) % len(image), track.real.astype(int) % len(image)), charge)
    diffusion = rng.uniform(0.25, np.clip(0.45 * sigma, 0.3, 0.7))  # The charge spreads in a thick CCD.
    image += ndimage.gaussian_filter(hits, diffusion) if chance(rng, 0.5) else hits


def bad_columns(rng: Generator, image: Floats) -> None:
    image = _either_way(rng, image)
    for _ in range(rng.integers(1, 4)):
        start, column = rng.integers(0, len(image), 2)
        level = log_uniform(rng, 1, 100) * rng.choice([-1, 1])
        image[start * chance(rng, 0.5) :, column : column + rng.choice([1, 1, 1, 2, 3])] += level


def banding(rng: Generator, image: Floats) -> None:
    _either_way(rng, image)[:] += rng.normal(0, rng.uniform(0.1, 0.6), len(image))


def amplifier_step(rng: Generator, image: Floats) -> None:
    """Add a change of level, as at an amplifier's edge, an overscan strip, or a seam in a mosaic."""
    angle = np.pi / 2 * rng.integers(4) if chance(rng, 0.75) else rng.uniform(0, 2 * np.pi)
    image += (_across_a_line(rng, len(image), angle)[1] > 0) * np.float32(log_uniform(rng, 0.5, 40))


def gradient(rng: Generator, image: Floats) -> None:
    image += log_uniform(rng, 0.2, 20) * turbulence(rng, len(image), 5, log_uniform(rng, 15, 60))


def bleed(image: Floats, full_well: float) -> None:
    """Spill the charge above the full well along its column, half each way."""
    for column in np.flatnonzero((image > full_well).any(0)):
        pixels = image[:, column]
        for (run,) in ndimage.find_objects(ndimage.label(pixels > full_well)[0]):
            spilled = (pixels[run] - full_well).clip(0).sum() / 2
            for side in (pixels[run.stop :], pixels[: run.start][::-1]):
                room = (full_well - side).clip(0)
                side += (spilled - (room.cumsum() - room)).clip(0, room)
    np.minimum(image, full_well, out=image)


def interpolate_over(image: Floats, bad: Mask) -> None:
    """Replace bad pixels by interpolation along their rows, as a survey's pipeline does."""
    columns = np.arange(image.shape[1])
    for row in np.flatnonzero(bad.any(1) & ~bad.all(1)):
        image[row] = np.interp(columns, columns[~bad[row]], image[row, ~bad[row]])


def interpolated_columns(rng: Generator, image: Floats) -> None:
    bad = np.zeros(image.shape, bool)
    for column in rng.integers(0, len(image), rng.integers(1, 8)):
        bad[:, column : column + rng.integers(1, 4)] = True
    interpolate_over(_either_way(rng, image), bad)


def masked_area(rng: Generator, size: int) -> Mask:
    """Draw a mosaic's border, a gap between chips, or patches that a pipeline has blanked."""
    across = _across_a_line(rng, size, rng.uniform(0, 2 * np.pi) if chance(rng, 0.6) else 0)[1]
    match rng.integers(3):
        case 0:
            return across > rng.uniform(size / 8, size / 2)
        case 1:
            return abs(across) < log_uniform(rng, 0.5, 10)
        case _:
            return turbulence(rng, size, 2, log_uniform(rng, 0.3, 5)) > rng.uniform(1.8, 3)
