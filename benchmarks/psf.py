"""The accuracy and the CPU time of the PSF's measurement, on frames that GalSim draws.

python benchmarks/psf.py
"""

import time
from collections.abc import Callable

import galsim
import numpy as np

from nova_engine.exposure import Exposure

SIDE, SKY, FAINTEST, BRIGHTEST = 512, 400.0, 500.0, 3e5
LARGE_TILES = 8
Profile = Callable[[float, float], galsim.GSObject]
"""The PSF at a place, whose x and y run from -1 to 1."""

FRAMES: dict[str, tuple[Profile, int]] = {
    "ordinary": (lambda x, y: galsim.Moffat(3, fwhm=3), 200),
    "Kolmogorov wings": (lambda x, y: galsim.Kolmogorov(fwhm=3), 200),
    "diffraction rings": (lambda x, y: galsim.Airy(2.2, obscuration=0.3), 200),
    "crowded": (lambda x, y: galsim.Moffat(3, fwhm=2.6), 5000),
    "undersampled": (lambda x, y: galsim.Moffat(3, fwhm=1), 5000),
    "trailed": (lambda x, y: galsim.Convolve(galsim.Moffat(3, fwhm=3), galsim.Box(25, 0.5)), 60),
    "varying": (lambda x, y: galsim.Moffat(3, fwhm=3 + 0.6 * (x * x + y * y)).shear(g1=0.1 * x, g2=0.1 * x * y), 500),
}


def star_image(profile: Profile, x: float, y: float, radius: int) -> np.ndarray:
    """Draw a star of unit flux round its nearest pixel."""
    shape, side = profile(2 * x / SIDE - 1, 2 * y / SIDE - 1), 2 * radius + 1
    return shape.drawImage(nx=side, ny=side, scale=1, offset=(x - round(x), y - round(y))).array


def frame(profile: Profile, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw stars with a power law of fluxes, and photon noise."""
    margin = 64
    light = np.zeros((SIDE + 2 * margin,) * 2)
    fluxes = (FAINTEST / rng.random(count) ** 2).clip(max=BRIGHTEST)
    for (x, y), flux in zip(rng.uniform(0, SIDE - 1, (count, 2)), fluxes, strict=True):
        radius = margin if flux > BRIGHTEST / 20 else 16
        left, bottom = round(x) + margin - radius, round(y) + margin - radius
        light[bottom:, left:][: 2 * radius + 1, : 2 * radius + 1] += flux * star_image(profile, x, y, radius)
    return rng.poisson(light[margin:-margin, margin:-margin].clip(0) + SKY).astype(np.float32)


def timed(pixels: np.ndarray) -> tuple[Exposure, float]:
    """Return the exposure, and the CPU milliseconds that its PSF takes once the sky is known."""
    exposure = Exposure.of_pixels(pixels)
    _ = exposure.saturated
    start = time.process_time()
    _ = exposure.psf
    return exposure, 1000 * (time.process_time() - start)


def main() -> None:
    rng, zones = np.random.default_rng(0), (np.arange(3) + 0.5) * SIDE / 3
    print("| frame | stars used | degree | flux bias, mag | its range over 3 x 3 zones | CPU time, ms |")
    frames = {name: frame(*recipe, rng) for name, recipe in FRAMES.items()}
    timed(frames["ordinary"])
    for name, pixels in frames.items():
        exposure, cost = timed(pixels)
        psf, errors = exposure.psf, []
        for x, y in np.stack(np.meshgrid(zones, zones), -1).reshape(-1, 2):
            model, star = psf.image_at(x, y, 30), star_image(FRAMES[name][0], x, y, 30)
            errors.append(-2.5 * np.log10((model * star).sum() / (model**2).sum()))
        print(f"| {name} | {psf.stars} | {psf.degree} | {np.mean(errors):+.3f} | {np.ptp(errors):.3f} | {cost:.0f} |")
    print(f"{LARGE_TILES * SIDE} px: {timed(np.tile(frames['ordinary'], (LARGE_TILES, LARGE_TILES)))[1]:.0f} ms")


if __name__ == "__main__":
    main()
