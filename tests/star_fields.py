"""Frames of stars with a known PSF of any shape, drawn without Nova's code so that they can check it."""

import numpy as np
from astropy.io import fits
from scipy import ndimage, special
from scipy.optimize import minimize

from nova_engine.exposure import Exposure
from nova_engine.io.files import as_frames

FINE = 3


def gaussian(sigma):
    return lambda x, y: np.exp(-(x**2 + y**2) / (2 * sigma**2)) / (2 * np.pi * sigma**2)


def moffat(fwhm, beta=3.0, stretch=1.0):
    alpha = fwhm / (2 * np.sqrt(2 ** (1 / beta) - 1))
    return lambda x, y: (
        (beta - 1) / (np.pi * alpha**2 * stretch) * (1 + ((x / stretch) ** 2 + y**2) / alpha**2) ** -beta
    )


def airy(width, hole=0.33):
    """The image of a round mirror with a central hole, whose wavelength over diameter is `width` pixels."""

    def profile(x, y):
        u = np.pi * np.hypot(x, y).clip(1e-6) / width
        return (2 * (special.j1(u) - hole * special.j1(hole * u)) / u) ** 2 * np.pi / (4 * width**2 * (1 - hole**2))

    return profile


def copies(profile, offsets, shares=None):
    """The profile repeated at each (x, y) offset, as a trail, a ring or a doubled star is."""
    shares = np.ones(len(offsets)) if shares is None else np.array(shares, float)
    return lambda x, y: sum(s * profile(x - u, y - v) for (u, v), s in zip(offsets, shares / shares.sum(), strict=True))


def trail(length, sigma=1.5):
    return copies(gaussian(sigma), np.outer(np.linspace(-0.5, 0.5, round(length / 2) + 1) * length, [0.94, 0.34]))


def ring(radius, sigma=1.3):
    turns = np.linspace(0, 2 * np.pi, round(3 * radius), endpoint=False)
    return copies(gaussian(sigma), radius * np.column_stack([np.cos(turns), np.sin(turns)]))


def stamp(profile, x=0.0, y=0.0, radius=20):
    """The light in each pixel round a star that is (x, y) from the middle one."""
    side = 2 * radius + 1
    axis = (np.arange(side * FINE) + 0.5) / FINE - radius - 0.5
    return profile(axis - x, axis[:, None] - y).reshape(side, FINE, side, FINE).mean((1, 3))


def draw(profile, points, flux, side=256, radius=20):
    """`profile` is one for all of the stars, or a list with one for each."""
    image = np.zeros((side + 2 * radius,) * 2)
    profiles = profile if isinstance(profile, list) else [profile] * len(points)
    for each, (x, y), total in zip(profiles, points, np.broadcast_to(flux, len(points)), strict=True):
        i, j = round(x), round(y)
        image[j : j + 2 * radius + 1, i : i + 2 * radius + 1] += total * stamp(each, x - i, y - j, radius)
    return image[radius:-radius, radius:-radius]


def grid(count, side=256, shake=5.0, seed=1):
    line = (np.arange(count) + 0.5) * side / count
    nodes = np.stack(np.meshgrid(line, line), -1).reshape(-1, 2)
    return nodes + np.random.default_rng(seed).uniform(-shake, shake, nodes.shape)


def scattered(count, side=256, seed=2):
    return np.random.default_rng(seed).uniform(0, side - 1, (count, 2))


def power_law(count, faintest, brightest, seed=3):
    return (faintest / np.random.default_rng(seed).random(count) ** 1.5).clip(max=brightest)


def counted(light, sky=400.0, seed=0):
    """With the photon noise of a gain of 1. The default sky has a noise of 20."""
    return np.random.default_rng(seed).poisson(light + sky).astype(float)


def smoothed(pixels):
    return ndimage.gaussian_filter(pixels, 1.0)


def exposure_of(pixels, **cards):
    return Exposure(next(as_frames(fits.PrimaryHDU(pixels, fits.Header(cards)))))


def magnitude_error(psf, profile, x=100.3, y=100.2):
    """The error of the magnitude that a fit with `psf` gives to a faint star of this profile."""
    model, star = psf.image_at(x, y, 30), stamp(profile, x - round(x), y - round(y), 30)
    return -2.5 * np.log10((model * star).sum() / (model**2).sum())


def shape_error(psf, profile):
    """The rms difference between `psf` and a profile where they match best, as a share of the profile's rms."""
    star = stamp(profile, radius=30)

    def misfit(offset):
        x, y = 30 + offset
        return np.linalg.norm(psf.render([(x, y)], 1.0, star.shape) - star) / np.linalg.norm(star)

    return minimize(misfit, [0, 0], method="Nelder-Mead", options={"initial_simplex": [[0, 0], [0.3, 0], [0, 0.3]]}).fun
