"""Series of frames of one sky, with Moffat stars, written without Nova's simulator so that they can check it."""

import numpy as np
from astropy.io import fits
from skies import tangent_wcs

SKY, GAIN = 400.0, 1.0


def star_list(count, side, seed=0, spacing=14, brightest=3e5, faintest=4e3):
    """Return (x, y) positions that keep apart, and fluxes, brightest first."""
    rng, points = np.random.default_rng(seed), np.empty((0, 2))
    while len(points) < count:
        point = rng.uniform(16, side - 16, 2)
        if (np.hypot(*(points - point).T) > spacing).all():
            points = np.vstack([points, point])
    return points, np.geomspace(brightest, faintest, count)


def draw(points, flux, side, fwhm=3.0, trail=0.0, seed=0):
    """Return a frame in electrons. `trail` is the length in pixels of a streak along the diagonal."""
    image, alpha, reach = np.full((side, side), SKY), fwhm / (2 * np.sqrt(2 ** (1 / 3.5) - 1)), int(7 * fwhm)
    steps = np.linspace(-trail / 2, trail / 2, 7 if trail else 1) / np.sqrt(2)
    for (x, y), total in zip(points, flux, strict=True):
        rows, columns = (slice(*np.clip([int(at) - reach, int(at) + reach + 1], 0, side)) for at in (y, x))
        down, across = np.ogrid[rows, columns]
        light = sum((1 + ((across - x - s) ** 2 + (down - y - s) ** 2) / alpha**2) ** -3.5 for s in steps)
        image[rows, columns] += total * light * 2.5 / (np.pi * alpha**2 * len(steps))
    return np.random.default_rng(seed).poisson(image).astype("f4")


def turned(points, degrees, side, scale=1.0, mirror=False):
    """Return points that are turned, scaled and perhaps mirrored about the middle of a frame."""
    places = (points[:, 0] - side / 2) * (-1 if mirror else 1) + 1j * (points[:, 1] - side / 2)
    places = places * scale * np.exp(1j * np.radians(degrees)) + side / 2 * (1 + 1j)
    return np.column_stack([places.real, places.imag])


def shifted_wcs(shift):
    """Return the WCS of a frame on which the sky lies `shift` pixels further along than in `tangent_wcs`."""
    wcs = tangent_wcs()
    wcs.wcs.crpix += shift
    return wcs


def save(path, pixels, wcs=None, **cards):
    path.parent.mkdir(parents=True, exist_ok=True)
    header = wcs.to_header() if wcs else fits.Header()
    header.update({"GAIN": GAIN} | {key.replace("_", "-"): value for key, value in cards.items()})
    fits.writeto(path, pixels, header, overwrite=True)
    return path


def night(folder, points, flux, side, changes, seed=0, trailed=()):
    """Write a frame for each row of `changes`, the stars' own brightness, under drift, seeing and thin cloud.

    Return the paths, and each frame's shift. The first frame has none.
    """
    rng, paths = np.random.default_rng(seed), []
    shifts = np.linspace(0, 1, len(changes))[:, None] * [6.0, -4.0] + rng.normal(0, 0.5, (len(changes), 2))
    shifts -= shifts[0]
    for frame, (change, shift) in enumerate(zip(changes, shifts, strict=True)):
        fwhm, cloud = rng.uniform(2.8, 4.2), rng.uniform(0.8, 1)
        pixels = draw(points + shift, flux * change * cloud, side, fwhm, 5.0 * (frame in trailed), 1000 * seed + frame)
        cards = {"FILTER": "V", "MJD_OBS": 60000 + frame / 720, "EXPTIME": 60.0}
        paths.append(save(folder / f"frame{frame:03}.fits", pixels, **cards))
    return paths, shifts
