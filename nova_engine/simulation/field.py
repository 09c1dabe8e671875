"""A whole simulated frame: a scene recorded by a detector, with the truth about its sources."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.simulation import artefacts
from nova_engine.simulation.draws import chance, log_uniform, white_noise
from nova_engine.simulation.psf import random_psf
from nova_engine.simulation.recipe import Recipe, random_recipe
from nova_engine.simulation.scene import random_scene


@dataclass(frozen=True)
class Field:
    """Pixels, and every source that shines on them with its matched-filter S/N. Some lie just off the frame."""

    pixels: Floats
    sources: Ellipses
    snr: Floats


def simulate_field(rng: Generator, size: int, recipe: Recipe | None = None) -> Field:
    """A square field made to `recipe`, or of any kind that the bundled model is trained on."""
    recipe = recipe or random_recipe(rng)
    psf = random_psf(rng, recipe.fwhm)
    scene = random_scene(rng, size, psf, recipe)
    light = scene.light.copy()

    def has(probability: float) -> bool:
        return chance(rng, probability * recipe.defects)

    if has(0.12):
        artefacts.satellite(rng, light, psf.sigma)
    counts_photons = has(0.03)
    sky_electrons = log_uniform(rng, 0.05, 10) if counts_photons else log_uniform(rng, 15, 1e5)
    variance = 1 + light.clip(0) / sky_electrons**0.5
    if counts_photons:
        noise = (rng.poisson(variance * sky_electrons) - variance * sky_electrons) / sky_electrons**0.5
    else:
        noise = white_noise(rng, light.shape) * np.sqrt(variance)
    for probability, add in ((0.4, artefacts.hot_pixels), (0.35, artefacts.cosmic_rays)):
        if has(probability):
            add(rng, noise)
    smoothing = min(log_uniform(rng, 0.35, 2), rng.uniform(0.6, 1) * psf.sigma) if has(0.35) else 0.0
    noise, noise_area = _correlate(noise, smoothing)
    pixels = (light + noise).astype(np.float32)

    if has(0.35):
        _saturate(rng, pixels)
    if not counts_photons:
        for probability, add in _READOUT_FAULTS:
            if has(probability):
                add(rng, pixels)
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
    return Field(pixels, scene.sources, snr)


_READOUT_FAULTS = (
    (0.15, artefacts.bad_columns),
    (0.12, artefacts.banding),
    (0.15, artefacts.amplifier_step),
    (0.3, artefacts.gradient),
)


def _correlate(noise: Floats, sigma: float) -> tuple[Floats, float]:
    """Noise as resampling leaves it, with the variance kept, and the area in pixels that it is correlated over."""
    if not sigma:
        return noise, 1.0
    kernel = ndimage.gaussian_filter1d(np.eye(21)[10], sigma)
    kept = float((kernel**2).sum())
    return ndimage.gaussian_filter(noise, sigma, mode="wrap") / kept, kept**-2


def _saturate(rng: Generator, pixels: Floats) -> None:
    """Clip, bleed, roll off as a photographic plate does, or blank the cores as a pipeline does."""
    # Above most of the frame, so that the sources saturate and the sky does not.
    level = max(log_uniform(rng, 60, 4000), 3 * float(np.quantile(pixels[::4, ::4], 0.97)))
    match rng.choice(["clip", "bleed", "plate", "blank"], p=[0.25, 0.45, 0.2, 0.1]):
        case "clip":
            np.minimum(pixels, level, out=pixels)
        case "bleed":
            artefacts.bleed(pixels.T if chance(rng, 0.5) else pixels, level)
        case "plate":
            level = min(level, log_uniform(rng, 30, 200) + 2 * float(np.median(pixels)))
            pixels[:] = level * np.tanh(pixels / level) + 0.3 * white_noise(rng, pixels.shape)
        case _:
            pixels[pixels > level] = np.nan
