"""Adaptive Gaussian moments: the Gaussian weight that matches the source under it. They define Nova's ellipse."""

import numpy as np

from nova_engine.geometry.ellipses import Ellipses, Floats, Mask
from nova_engine.geometry.footprints import Footprints, footprints
from nova_engine.geometry.windows import Window

ITERATIONS = 12
SMALLEST_SIGMA = 0.4


def adaptive_moments(
    image: Floats, guess: Ellipses, sky: Floats | float = 0.0, sigmas: float = 6, iterations: int = ITERATIONS
) -> Ellipses:
    """Measure isolated sources on the pixels within `sigmas` of `guess`, less each one's `sky`."""
    inside = footprints(guess.grown(sigmas), image.shape)
    light, current = _light(image, inside, sky), guess
    # Offsets from the guess are small, so single precision holds them.
    x, y = ((at - inside.each(centre)).astype(np.float32) for at, centre in ((inside.x, guess.x), (inside.y, guess.y)))
    for _ in range(iterations):
        (xx, yy, xy) = current.moments
        scale = -0.5 / (current.a * current.b) ** 2
        terms = np.array(
            [current.x - guess.x, current.y - guess.y, scale * yy, scale * xx, -2 * scale * xy], np.float32
        )
        x0, y0, of_xx, of_yy, of_xy = map(inside.each, terms)
        dx, dy = x - x0, y - y0
        weighted = light * np.exp((dx * (of_xx * dx + of_xy * dy) + of_yy * dy * dy).clip(-40, 0))
        along_x, along_y = weighted * dx, weighted * dy
        total, *sums = map(inside.sums, (weighted, along_x, along_y, along_x * dx, along_y * dy, along_x * dy))
        mx, my, xx, yy, xy = np.array(sums) / np.where(total > 0, total, np.inf)
        # A matched weight halves both the offset and the second moments.
        moments = 2 * np.array([xx - mx**2, yy - my**2, xy - mx * my])
        new = Ellipses.from_moments(current.x + 2 * mx, current.y + 2 * my, moments)
        a, b = np.clip([new.a, new.b], SMALLEST_SIGMA, 3 * guess.a)
        current = Ellipses.of(new.x, new.y, a, b, new.theta)
    return current


def matched_snr(snr_image: Floats, sources: Ellipses, sky: Floats | float = 0.0) -> Floats:
    """Return the S/N under a Gaussian of each ellipse, taking the noise to be white."""
    inside = footprints(sources.grown(3), snr_image.shape)
    weight = np.exp(-4.5 * inside.radius**2)
    return inside.sums(weight * _light(snr_image, inside, sky)) / np.sqrt(inside.sums(weight**2) + 1e-12)


def best_matched_snr(snr_image: Floats, labels: Ellipses) -> Floats:
    """Return the S/N of sources whose ellipses are drawn at an unknown multiple of sigma, from 1 to 4."""
    by_multiple = [matched_snr(snr_image, labels.grown(1 / multiple)) for multiple in (1, 1.4, 2, 2.8, 4)]
    return max(by_multiple, key=lambda snr: float(np.log(snr.clip(1)).sum()))


def nearby_centre(pixels: Floats, place: Floats, reach: float) -> Floats:
    """Return the (x, y) centre of a clear source within `reach` of a place, or else the place itself."""
    window = Window(round(place[0]) - 16, round(place[1]) - 16, 33)
    stamp = window.pixels(pixels)
    if not np.isfinite(stamp).any():
        return place
    low, sky = np.quantile(stamp[np.isfinite(stamp)], [0.16, 0.5])
    stamp = np.nan_to_num((stamp - sky) / (sky - low or 1), posinf=0, neginf=0)
    corner = np.array([window.left, window.bottom])
    found = adaptive_moments(stamp, Ellipses.circles((place - corner)[None], 2.0))
    centre = found.centres[0] + corner
    clear = np.hypot(*centre - place) < reach and matched_snr(stamp, found)[0] > 5
    return centre if clear and found.shifted(*corner).on_frame(pixels.shape)[0] else place


def surroundings(image: Floats, sources: Ellipses, sigmas: float) -> tuple[Floats, Mask]:
    """Return the mean level in a ring one sigma wide from `sigmas` outwards, and whether it encloses a blank."""
    inside = footprints(sources.grown(sigmas + 1), image.shape)
    values = inside.values_in(image)
    ring = (inside.radius > sigmas / (sigmas + 1)) & ~np.isnan(values)
    terms = (np.where(ring, values, 0), ring, np.isnan(values))
    total, count, blanks = map(inside.sums, terms)
    return total / count.clip(1), blanks > 0


def _light(image: Floats, inside: Footprints, sky: Floats | float) -> Floats:
    light = (inside.values_in(image) - inside.each(np.broadcast_to(sky, inside.count))).astype(np.float32)
    return np.where(np.isfinite(light), light, 0)


def mixture_moments(fluxes: Floats, moments: Floats) -> tuple[Floats, Floats]:
    """Return the adaptive moments of sums of concentric Gaussians, and each sum's S/N in unit white noise.

    `fluxes` is (sources, components), and `moments` is (xx yy xy, sources, components).
    """
    xx, yy, xy = moments
    matched = np.exp((fluxes * np.log(xx + yy)).sum(1) / fluxes.sum(1)) * np.array([[0.5], [0.5], [0.0]])
    for _ in range(2 * ITERATIONS):
        wxx, wyy, wxy = weight = matched[..., None]
        own, weights = xx * yy - xy**2, wxx * wyy - wxy**2
        joint = (xx + wxx) * (yy + wyy) - (xy + wxy) ** 2
        overlap = fluxes / np.sqrt(joint)
        product = (moments * weights + weight * own) / joint
        matched = 2 * (overlap * product).sum(2) / overlap.sum(1)
    return matched, overlap.sum(1) * weights[:, 0] ** 0.25 / np.sqrt(np.pi)
