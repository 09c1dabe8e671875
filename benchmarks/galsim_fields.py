"""Benchmark fields with a known truth, rendered by GalSim, which shares no code with Nova's training simulator."""

from dataclasses import dataclass
from pathlib import Path

import galsim
import numpy as np
from astropy.io import fits
from astropy.table import Table
from scipy import ndimage

SIDE, FRAMES, EDGE = 512, 2, 4
FAINTEST_SNR, BRIGHTEST_SNR, SLOPE = 2.0, 2000.0, 0.6
"""The number of sources above an S/N falls as that S/N to the power of -SLOPE."""


@dataclass(frozen=True)
class Kind:
    psf: galsim.GSObject
    """In pixels."""
    stars: int
    galaxies: int = 0
    sky: float = 400.0
    """In photons to a pixel."""
    required_snr: float = 5.0
    nebula: float = 0.0
    """The scatter of the diffuse emission, in sigmas of the sky."""
    cosmic_rays: int = 0


def _seeing(fwhm: float, beta: float = 3.0) -> galsim.GSObject:
    return galsim.Moffat(beta, fwhm=fwhm, trunc=8 * fwhm)


KINDS = {
    "survey": Kind(_seeing(3.4).shear(e1=0.05), stars=120, galaxies=380),
    "crowded": Kind(_seeing(2.8), stars=4500),
    "undersampled": Kind(_seeing(1.0), stars=9000),
    "nebula": Kind(_seeing(3.0), stars=500, nebula=4),
    "dirty": Kind(_seeing(3.2), stars=150, galaxies=120, cosmic_rays=150),
    "photons": Kind(_seeing(3.5), stars=200, sky=0.3, required_snr=9),
    "trailed": Kind(galsim.Convolve(_seeing(2.8), galsim.Box(18, 0.1).rotate(35 * galsim.degrees)), stars=150),
    "defocus": Kind(galsim.Convolve(_seeing(2.5), galsim.TopHat(7, flux=1.25) - galsim.TopHat(3.1, flux=0.25)), 150),
}


def render_fields(folder: Path, seed: int = 0) -> None:
    """Write `folder/KIND/NN.fits`, each with `NN.truth.csv` at 0-based positions."""
    for name in KINDS:
        render_field(name, folder / name, seed=seed)


def render_field(name: str, folder: Path, frames: int = FRAMES, seed: int = 0) -> None:
    folder.mkdir(parents=True)
    for frame in range(frames):
        pixels, truth = _field(KINDS[name], np.random.default_rng([seed, list(KINDS).index(name), frame]))
        fits.writeto(folder / f"{frame:02}.fits", pixels, fits.Header({"GAIN": 1.0}))
        truth.write(folder / f"{frame:02}.truth.csv")


def _field(kind: Kind, rng: np.random.Generator) -> tuple[np.ndarray, Table]:
    image, rows = galsim.ImageD(SIDE, SIDE, xmin=0, ymin=0, scale=1), []
    star = _measured(kind.psf)
    # One finely sampled image of the star, pixel included, spares a Fourier transform for each of thousands.
    sampled = galsim.Convolve(kind.psf, galsim.Pixel(1)).drawImage(scale=0.25, method="no_pixel")
    drawn_star = galsim.InterpolatedImage(sampled, x_interpolant="cubic", calculate_maxk=False)
    for is_galaxy in [False] * kind.stars + [True] * kind.galaxies:
        x, y = rng.uniform(0, SIDE - 1, 2)
        snr = rng.uniform(BRIGHTEST_SNR**-SLOPE, FAINTEST_SNR**-SLOPE) ** (-1 / SLOPE)
        profile = galsim.Convolve(_galaxy(rng, snr), kind.psf) if is_galaxy else drawn_star
        a, b, theta, noise_area = _measured(profile) if is_galaxy else star
        flux = snr * np.sqrt(kind.sky * noise_area)
        stamp = profile.withFlux(flux).drawImage(center=(x, y), scale=1, method="auto" if is_galaxy else "no_pixel")
        shared = stamp.bounds & image.bounds
        image[shared] += stamp[shared]
        required = snr >= kind.required_snr and min(x, y, SIDE - 1 - x, SIDE - 1 - y) >= EDGE
        radius = max(np.sqrt(a * b), 1.5 if b > 0.8 else 1.0)
        rows.append((x, y, a, b, theta, flux, snr, "galaxy" if is_galaxy else "star", radius, int(required)))
    clouds = sum(
        scale * ndimage.gaussian_filter(rng.normal(size=(SIDE, SIDE)), scale) * scale**0.6 for scale in (4, 16)
    )
    clouds = np.exp(0.7 * clouds / clouds.std())
    mean = image.array.clip(0) + kind.sky + kind.nebula * np.sqrt(kind.sky) * clouds / clouds.std()
    pixels = rng.poisson(mean).astype(np.float32)
    for _ in range(kind.cosmic_rays):
        track = rng.uniform(0, SIDE, 2) + np.outer(np.arange(rng.integers(1, 14)), rng.normal(0, 0.6, 2))
        pixels[tuple(track.T.astype(int) % SIDE)] += np.sqrt(kind.sky) * rng.uniform(10, 150)
    return pixels, Table(rows=rows, names="x y a b theta flux snr kind radius required".split())  # noqa: SIM905


def _galaxy(rng: np.random.Generator, snr: float) -> galsim.GSObject:
    radius = min(1.8 * (snr / 5) ** 0.2 * rng.lognormal(0, 0.4), 10)
    profile = galsim.Sersic(rng.choice([1, 1, 2.5]), half_light_radius=radius)
    return profile.shear(q=rng.uniform(0.3, 1), beta=rng.uniform(0, 180) * galsim.degrees)


def _measured(profile: galsim.GSObject) -> tuple[float, float, float, float]:
    """Return the axes and the angle of a profile's adaptive moments, and the area that its noise is collected from."""
    stamp = galsim.Convolve(profile, galsim.Pixel(1)).drawImage(scale=0.5, nx=161, ny=161, method="no_pixel")
    moments = stamp.FindAdaptiveMom(guess_sig=8)
    stretch = np.sqrt(moments.observed_shape.q)
    a, b = moments.moments_sigma / stretch / 2, moments.moments_sigma * stretch / 2
    return a, b, moments.observed_shape.beta.deg, 0.25 / float((stamp.array**2).sum())
