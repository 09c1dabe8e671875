"""The light that reaches the detector: stars, galaxies and nebulae, seen through a PSF."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import fft

from nova_engine.geometry.ellipses import Ellipses, Floats, Mask
from nova_engine.simulation.draws import OVERSAMPLING, chance, log_uniform, power_law, turbulence
from nova_engine.simulation.galaxies import random_galaxies
from nova_engine.simulation.psf import CENTRE, STAMP, Psf
from nova_engine.simulation.recipe import Recipe

MARGIN = 16
"""Sources this far outside the frame still shine into it."""


@dataclass(frozen=True)
class Scene:
    """Noise-free light, and each source's ellipse and S/N against the sky's white noise alone."""

    light: Floats
    sources: Ellipses
    snr: Floats
    is_star: Mask


def random_scene(rng: Generator, size: int, psf: Psf, recipe: Recipe) -> Scene:
    side = fft.next_fast_len(max(size + 2 * MARGIN, STAMP // OVERSAMPLING), real=True)
    x, y, snr = _population(rng, side, psf, recipe)
    extended = rng.random(len(x)) < min(recipe.galaxy_share, side**2 / 350 / max(len(x), 1))
    if recipe.large_galaxy:
        x, y = (np.append(rng.uniform(0.1, 0.9) * side, others) for others in (x, y))
        snr, extended = np.append(0, snr), np.append(True, extended)
    canvas = np.zeros((side * OVERSAMPLING,) * 2, np.float32)
    _place_points(canvas, x[~extended], y[~extended], snr[~extended] * np.sqrt(psf.noise_area))
    stars = Ellipses.of(x[~extended], y[~extended], psf.seen.a, psf.seen.b, psf.seen.theta)

    snr[extended] = np.minimum(snr[extended], 3000)
    # Brighter galaxies are nearer, and so larger.
    radii = recipe.galaxy_radius * (snr[extended] / 5) ** rng.uniform(0.05, 0.3) * rng.lognormal(0, 0.5, extended.sum())
    radii = radii.clip(0.4, 45)
    if recipe.large_galaxy:
        radii[0] = recipe.large_galaxy
        snr[0] = recipe.large_galaxy * log_uniform(rng, 1.5, 600)
    galaxies = random_galaxies(rng, x[extended], y[extended], radii)
    seen, snr_per_flux = galaxies.seen_through(psf)
    galaxies.render(rng, snr[extended] / snr_per_flux, canvas)

    trails, trail_snr = _asteroids(rng, canvas, psf, recipe.asteroids)

    light = _observe(canvas, psf)
    if recipe.nebula:
        light += recipe.nebula * _nebula(rng, side, psf.sigma)
    sources = Ellipses.join([stars, seen, trails]).shifted(psf.seen.x - MARGIN, psf.seen.y - MARGIN)
    frame = slice(MARGIN, MARGIN + size)
    snr = np.concatenate([snr[~extended], snr[extended], trail_snr])
    return Scene(light[frame, frame], sources, snr, np.arange(len(sources)) < len(stars))


def _population(rng: Generator, side: int, psf: Psf, recipe: Recipe) -> tuple[Floats, Floats, Floats]:
    """Draw positions and S/N from a power law, sometimes with a cluster, and a few very bright sources."""
    slope = rng.uniform(0.25, 1.0 if recipe.crowding < 0.1 else 0.7)
    count = rng.poisson(recipe.crowding * side**2 / (4 * np.pi * psf.sigma**2) * max(5 / recipe.faintest, 1) ** slope)
    if recipe.faintest > 5:
        slope = log_uniform(rng, 0.4, 20)
    bright = rng.poisson(1.5 * (side / 288) ** 2) if recipe.crowding and chance(rng, 0.5) else 0
    snr = np.append(power_law(rng, count, recipe.faintest, 1e4, slope), power_law(rng, bright, 300, 1e6, 0.1))
    places = rng.uniform(0, side - 1, (len(snr), 2))
    if recipe.faintest > 5 and chance(rng, 0.4):  # Artificial stars on a shaken grid.
        across = int(np.sqrt(len(snr))) + 1
        cells = np.array(np.divmod(np.arange(len(snr)), across)).T
        places = (cells + rng.uniform(-0.5, 0.5, cells.shape) * rng.random()) * side / across
    elif chance(rng, 0.15):
        members = rng.random(len(snr)) < 0.5
        places[members] = rng.normal(rng.uniform(0, side, 2), side * rng.uniform(0.1, 0.3), (members.sum(), 2))
    return places[:, 0] % (side - 1), places[:, 1] % (side - 1), snr


def _asteroids(rng: Generator, canvas: Floats, psf: Psf, count: int) -> tuple[Ellipses, Floats]:
    """Add the trails of moving objects to the canvas, and return their ellipses and S/N."""
    side, steps = len(canvas) // OVERSAMPLING, np.linspace(-0.5, 0.5, 150)
    x, y = rng.uniform(0.12 * side, 0.88 * side, (2, count))
    length, angle = np.exp(rng.uniform(np.log(6), np.log(60), count)), rng.uniform(0, np.pi, count)
    snr = power_law(rng, count, 8, 1000, 0.2)
    flux = snr * np.sqrt(psf.noise_area * np.hypot(1, length / (3.5 * psf.sigma)))
    along_x, along_y = (np.outer(length * part(angle), steps) for part in (np.cos, np.sin))
    _place_points(canvas, (x[:, None] + along_x).ravel(), (y[:, None] + along_y).ravel(), (flux / 150).repeat(150))
    # The Gaussian that best matches a uniform line has a sigma of 0.357 of its length, or 0.289 if the line is short.
    sigma = length * np.interp(length / psf.sigma, [2, 15], [0.289, 0.355])
    return Ellipses.from_moments(x, y, Ellipses.of(x, y, sigma, 0, angle).moments + psf.seen.moments), snr


def _place_points(canvas: Floats, x: Floats, y: Floats, flux: Floats) -> None:
    """Add points by quadratic splines, which keep each centroid exact and add the same width at every phase."""
    fine = (np.array([y, x]) + 0.5) * OVERSAMPLING - 0.5
    nearest = np.rint(fine)
    phase = fine - nearest
    shares = np.stack([(0.5 - phase) ** 2 / 2, 0.75 - phase**2, (0.5 + phase) ** 2 / 2], axis=-1)
    rows, columns = (nearest.astype(int)[..., None] + [-1, 0, 1]) % len(canvas)
    light = flux[:, None, None] * shares[0][:, :, None] * shares[1][:, None, :]
    np.add.at(canvas, (rows[:, :, None], columns[:, None, :]), light.astype(np.float32))


def _observe(canvas: Floats, psf: Psf) -> Floats:
    """Convolve and sum into pixels. Light that wraps round stands for sources beyond the margin."""
    blurred = fft.irfft2(fft.rfft2(canvas) * fft.rfft2(psf.image, canvas.shape), canvas.shape)
    steps = range(OVERSAMPLING)
    pixels = np.sum([blurred[dy::OVERSAMPLING, dx::OVERSAMPLING] for dy in steps for dx in steps], axis=0)
    return np.roll(pixels, -CENTRE // OVERSAMPLING, (0, 1))


def _nebula(rng: Generator, side: int, sigma: float) -> Floats:
    """Draw clouds, filaments or bright rims, with a scatter of 1."""
    field = turbulence(rng, side, rng.uniform(2.6, 4), sigma * log_uniform(rng, 0.8, 2.5))
    match rng.integers(5):
        case 0:
            field = np.exp(-abs(field) * rng.uniform(1, 4)) * np.exp(turbulence(rng, side, 4, 8))
        case 1:
            field = field + np.tanh(field * rng.uniform(2, 6))
        case _:
            field = np.exp(field * rng.uniform(0.3, 1.3))
    return (field - field.min()) / field.std()
