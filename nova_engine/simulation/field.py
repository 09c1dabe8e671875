"""A whole simulated frame: a scene recorded by a detector, with the truth about its sources."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from nova_engine.geometry.ellipses import Ellipses, Floats, Mask
from nova_engine.simulation import artefacts
from nova_engine.simulation.draws import chance, log_uniform, white_noise
from nova_engine.simulation.psf import random_psf
from nova_engine.simulation.recipe import Recipe, random_recipe
from nova_engine.simulation.scene import Scene, random_scene


@dataclass(frozen=True)
class Field:
    """Pixels, and every source that shines on them with its matched-filter S/N. Some lie just off the frame."""

    pixels: Floats
    sources: Ellipses
    snr: Floats
    is_star: Mask


def simulate_field(rng: Generator, size: int, recipe: Recipe | None = None) -> Field:
    """Simulate a square field from a recipe, or of any kind that the bundled model is trained on."""
    recipe = recipe or random_recipe(rng)

    def has(probability: float) -> bool:
        return chance(rng, probability * recipe.defects)

    psf = random_psf(rng, recipe)
    scene = random_scene(rng, size, psf, recipe)
    if has(0.2):
        scene = _with_varying_psf(rng, scene, psf.sigma)
    light = scene.light.copy()
    if has(0.14):
        artefacts.satellite(rng, light, psf.sigma)
    counts_photons = has(0.09)
    sky_electrons = log_uniform(rng, 0.03, 5) if counts_photons else log_uniform(rng, 15, 1e5)
    variance = 1 + light.clip(0) / sky_electrons**0.5
    if counts_photons:
        noise = (rng.poisson(variance * sky_electrons) - variance * sky_electrons) / sky_electrons**0.5
    else:
        noise = white_noise(rng, light.shape) * np.sqrt(variance)
    smoothing = min(log_uniform(rng, 0.35, 2), rng.uniform(0.6, 1) * psf.sigma) if has(0.35) else 0.0
    # Smoothed that much, a hot pixel could not be told from a star. Pipelines remove them before they resample.
    if smoothing < 0.55 * psf.sigma and not counts_photons:
        if has(0.5):
            artefacts.hot_pixels(rng, noise)
        if has(0.4):
            artefacts.cosmic_rays(rng, noise, psf.sigma)
    noise, noise_area = _correlate(noise, smoothing * np.array([1, rng.uniform(0.2, 1) if has(0.25) else 1]))
    if recipe.faintest > 30 and has(0.3):  # A model image has no noise.
        noise *= 0
    pixels: Floats = (light + noise).astype(np.float32)

    if has(0.35):
        _saturate(rng, pixels)
    if not counts_photons:
        for probability, add in _READOUT_FAULTS:
            if has(probability):
                add(rng, pixels)
        if has(0.04):  # Negative values are clipped once the sky has been subtracted.
            pixels = pixels.clip(np.quantile(pixels[::4, ::4], rng.uniform(0.1, 0.65)))
        if has(0.1):
            step = rng.uniform(0.3, 1.2)
            pixels = np.rint(pixels / step) * step + 100
    x, y = np.rint(scene.sources.centres).astype(int).clip(0, size - 1).T
    # Correlated noise averages down more slowly, under any source wider than the correlation.
    wider = scene.sources.size**2 / (scene.sources.size**2 + smoothing**2)
    snr = scene.snr / np.sqrt(variance[y, x] * (1 + (noise_area - 1) * wider))
    if has(0.15):
        masked = artefacts.masked_area(rng, size)
        pixels[masked] = np.nan
        snr *= np.sqrt(ndimage.uniform_filter((~masked).astype(float), 3)[y, x].clip(0))
    return Field(pixels, scene.sources, snr, scene.is_star)


_READOUT_FAULTS = (
    (0.15, artefacts.bad_columns),
    (0.08, artefacts.interpolated_columns),
    (0.12, artefacts.banding),
    (0.15, artefacts.amplifier_step),
    (0.3, artefacts.gradient),
)


def _with_varying_psf(rng: Generator, scene: Scene, sigma: float) -> Scene:
    """Blur the scene more and more towards one side, and more along one axis than along the other."""
    blur = sigma * rng.uniform(0.3, 0.9) * rng.permutation([1, rng.random()])
    share = np.linspace(0, 1, len(scene.light), dtype=np.float32) ** 2
    light = scene.light + share * (ndimage.gaussian_filter(scene.light, blur) - scene.light)
    x, y = scene.sources.x, scene.sources.y
    added = np.outer([blur[1] ** 2, blur[0] ** 2, 0], np.interp(x, np.arange(len(share)), share))
    sources = Ellipses.from_moments(x, y, scene.sources.moments + added)
    return replace(scene, light=light, sources=sources, snr=scene.snr * scene.sources.size / sources.size)


def _correlate(noise: Floats, sigmas: Floats) -> tuple[Floats, float]:
    """Smooth noise as resampling does but keep its variance, and return the area that it is then correlated over."""
    if not sigmas.any():
        return noise, 1.0
    kept = float(np.prod([np.linalg.norm(ndimage.gaussian_filter1d(np.eye(21)[10], sigma)) for sigma in sigmas]))
    return ndimage.gaussian_filter(noise, sigmas, mode="wrap") / kept, kept**-2


def _saturate(rng: Generator, pixels: Floats) -> None:
    """Clip, bleed, roll off as a photographic plate does, or blank or interpolate the cores as a pipeline does."""
    # Above most of the frame, so that the sources saturate and the sky does not.
    level = max(log_uniform(rng, 40, 8000), 3 * float(np.quantile(pixels[::4, ::4], 0.97)))
    columns = pixels.T if chance(rng, 0.5) else pixels
    match rng.choice(["clip", "bleed", "interpolate", "plate", "blank"], p=[0.2, 0.3, 0.17, 0.23, 0.1]):
        case "clip":
            np.minimum(pixels, level, out=pixels)
        case "bleed":
            artefacts.bleed(columns, level)
        case "interpolate":
            artefacts.bleed(columns, level)
            artefacts.interpolate_over(columns, ndimage.binary_dilation(columns >= level))
        case "plate":
            level = min(level, log_uniform(rng, 15, 200) + 2 * abs(float(np.median(pixels))))
            pixels[:] = level * np.tanh(pixels / level) + 0.3 * white_noise(rng, pixels.shape)
        case _:
            pixels[pixels > level] = np.nan
