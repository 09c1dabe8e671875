"""Point-spread functions: a seeing or diffraction core, with the faults and wings of real telescopes."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import fft, ndimage, optimize, signal

from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.geometry.moments import adaptive_moments, matched_snr
from nova_engine.simulation.draws import OVERSAMPLING, chance, log_uniform, rotated_grid, turbulence
from nova_engine.simulation.recipe import Recipe

STAMP = 256
CENTRE = STAMP // 2
# The blur, in fine pixels, of placing a source on the fine grid and of summing that into pixels.
_SAMPLING_SIGMA = np.sqrt(1 / 4 + (OVERSAMPLING**2 - 1) / 12)
_OFFSETS = (np.arange(STAMP, dtype=np.float32) - CENTRE) / OVERSAMPLING
_RADIUS = np.hypot(_OFFSETS, _OFFSETS[:, None])
_TAPER = np.clip(3 - 3 * _RADIUS / _OFFSETS[-1], 0, 1)


@dataclass(frozen=True)
class Psf:
    """`image` is oversampled and sums to one. `seen` is a star's ellipse in pixels, relative to its position.

    Concentric Gaussians (`fluxes`, `moments`) stand in for the image where a galaxy's ellipse is worked out.
    """

    image: Floats
    seen: Ellipses
    noise_area: float
    """The area in pixels whose noise a matched filter collects."""
    fluxes: Floats
    moments: Floats

    @property
    def sigma(self) -> float:
        return float(self.seen.size[0])


def random_psf(rng: Generator, recipe: Recipe) -> Psf:
    fwhm = recipe.fwhm
    image = _diffraction(rng, fwhm) if 1.1 < fwhm < 8 and chance(rng, 0.22) else _seeing(rng, fwhm)
    if fwhm < 6 and chance(rng, recipe.odd_optics):
        image = signal.fftconvolve(image, _defocus(rng) if chance(rng, 0.5) else _tracking_error(rng, fwhm), "same")
    if recipe.doubled:
        jump = OVERSAMPLING * fwhm * rng.uniform(1.3, 4) * np.exp(2j * np.pi * rng.random())
        image = image + rng.uniform(0.15, 0.9) * np.roll(image, (round(jump.real), round(jump.imag)), (0, 1))
    for probability, wing in ((0.45, _halo), (0.25, _spikes), (0.2, _charge_trail)):
        if chance(rng, probability):
            image = image + wing(rng, image, fwhm)
    image = _unit(image * _TAPER)
    sampled = ndimage.gaussian_filter(image, _SAMPLING_SIGMA)
    trials = Ellipses.of(CENTRE, CENTRE, sigmas := OVERSAMPLING * np.geomspace(0.7, 10, 7), sigmas)
    fine = trials[[int(matched_snr(sampled, trials).argmax())]]
    for _ in range(2):  # One round lets an axis grow threefold at most, which is too little for a trail.
        fine = adaptive_moments(sampled, fine, sigmas=5, iterations=8)
    fluxes, scales = _concentric_gaussians(sampled, fine)
    moments = fine.moments / OVERSAMPLING**2
    x, y = (fine.centres[0] - CENTRE) / OVERSAMPLING
    noise_area = float(1 / (OVERSAMPLING**2 * (sampled**2).sum()))
    return Psf(image, Ellipses.from_moments(x, y, moments), noise_area, fluxes, moments * scales**2)


def _unit(image: Floats) -> Floats:
    return (image / image.sum()).astype(np.float32)


def _moffat(radius2: Floats, fwhm: float, beta: float) -> Floats:
    return _unit((1 + radius2 * (4 * (2 ** (1 / beta) - 1) / fwhm**2)) ** -beta)


def _seeing(rng: Generator, fwhm: float) -> Floats:
    """Draw an elongated Moffat core. Poor guiding or coma drags some of its light aside."""
    ratio = rng.uniform(0.45, 1) if chance(rng, 0.35) else rng.uniform(0.85, 1)
    along, across = rotated_grid(_OFFSETS, _OFFSETS, rng.uniform(0, np.pi))
    beta = log_uniform(rng, 2, 6) if chance(rng, 0.85) else 30
    core = _moffat(along**2 * ratio + across**2 / ratio, fwhm, beta)
    if chance(rng, 0.4):
        for _ in range(rng.integers(1, 4)):
            dx, dy = rng.normal(0, 0.3 * fwhm, 2).clip(-0.55 * fwhm, 0.55 * fwhm).tolist()
            offset2 = (_OFFSETS - dx) ** 2 + (_OFFSETS[:, None] - dy) ** 2
            core = core + rng.uniform(0.1, 0.6) * _moffat(offset2, fwhm * rng.uniform(0.9, 1.8), beta)
    return _unit(core)


def _diffraction(rng: Generator, fwhm: float) -> Floats:
    """Draw the image of a round or hexagonal pupil with an obscuration, struts and aberrations, over a band."""
    turn, obscuration, struts = rng.uniform(0, np.pi), rng.uniform(0.1, 0.4), rng.integers(2, 4)
    hexagonal = chance(rng, 0.4)
    aberrations = rng.normal(0, rng.uniform(0, 0.5), 7).tolist()
    roughness = rng.uniform(0, 0.35) * turbulence(rng, 32, 2, 0.5)
    image = np.zeros((STAMP, STAMP), np.float32)
    for wavelength in 1 + rng.uniform(0.02, 0.15) * np.array([-1, 0, 1]):
        radius = STAMP / (2 * OVERSAMPLING * fwhm * float(wavelength))
        axis = np.arange(-int(1.2 * radius) - 1, int(1.2 * radius) + 2, dtype=np.float32) / radius
        x, y = rotated_grid(axis, axis, turn)
        r2 = x**2 + y**2
        edge = np.maximum(abs(x), abs(x) / 2 + abs(y) * 0.866) if hexagonal else np.sqrt(r2)
        pupil = np.clip((1 - edge) * radius + 0.5, 0, 1) * (r2 > obscuration**2)
        for strut in range(struts):
            across = rotated_grid(axis, axis, turn + np.pi * strut / struts)[1]
            pupil *= 1 - min(1, 0.03 * radius) * np.clip(1 - abs(across) * radius, 0, 1)
        modes = (
            2 * r2,
            x**2 - y**2,
            2 * x * y,
            (3 * r2 - 2) * x,
            (3 * r2 - 2) * y,
            x**3 - 3 * x * y**2,
            3 * r2**2 - 3 * r2,
        )
        phase = sum(size * mode for size, mode in zip(aberrations, modes, strict=True))
        cells = ((axis / 1.3 + 1) * 16).astype(int).clip(0, 31)
        phase = phase + roughness[np.ix_(cells, cells)]
        image += _unit(abs(fft.fft2((pupil * np.exp(1j * phase)).astype(np.complex64), (STAMP, STAMP))) ** 2)
    return _unit(ndimage.gaussian_filter(fft.fftshift(image), rng.uniform(0.05, 0.25) * fwhm * OVERSAMPLING))


def _defocus(rng: Generator) -> Floats:
    """Draw the pupil as it appears out of focus: a ring, which poor collimation makes lopsided."""
    radius = log_uniform(rng, 1.8, 9)
    axis = np.arange(-round(1.4 * radius * OVERSAMPLING), round(1.4 * radius * OVERSAMPLING) + 1) / OVERSAMPLING
    along, across = rotated_grid(axis, axis, rng.uniform(0, 2 * np.pi))
    across = across / rng.uniform(0.8, 1)
    hole = np.hypot(along - rng.uniform(0, 0.15) * radius, across) - rng.uniform(0.2, 0.75) * radius
    ring = np.clip(radius - np.hypot(along, across), 0, 0.5) * np.clip(hole, 0, 0.5)
    return _unit(ring * np.exp(rng.uniform(0, 0.4) * along / radius))


def _tracking_error(rng: Generator, fwhm: float) -> Floats:
    """Draw the path of a star during the exposure, which may bend a little."""
    length = OVERSAMPLING * min(fwhm * log_uniform(rng, 1.2, 12), 42)
    steps = np.linspace(-0.5, 0.5, 200)
    path = (length * steps + 1j * rng.normal(0, 1.2 * fwhm) * steps**2) * np.exp(2j * np.pi * rng.random())
    edges = np.arange(-round(length / 2) - 8, round(length / 2) + 10) - 0.5
    dwell = 1 + rng.uniform(0, 0.25) * np.cos(rng.uniform(5, 25) * steps + rng.uniform(0, 6))
    return _unit(np.histogram2d(path.real, path.imag, [edges, edges], weights=dwell)[0])


def _halo(rng: Generator, core: Floats, fwhm: float) -> Floats:
    """Draw scattered light, off centre and mottled, or the sharp-edged disc of a reflection."""
    dx, dy = rng.normal(0, 0.4 * fwhm, 2).tolist()
    radius2 = (_OFFSETS - dx) ** 2 + (_OFFSETS[:, None] - dy) ** 2
    if chance(rng, 0.15):
        return log_uniform(rng, 0.002, 0.03) * _unit(np.clip(rng.uniform(12, 45) - np.sqrt(radius2), 0, 2))
    halo = _moffat(radius2, fwhm * rng.uniform(2, 5), rng.uniform(1.2, 2.5))
    mottle = turbulence(rng, STAMP, rng.uniform(0, 2), 0.4 * fwhm * OVERSAMPLING)
    return log_uniform(rng, 0.02, 0.3) * _unit(halo * np.exp(rng.uniform(0, 0.5) * mottle))


def _spikes(rng: Generator, core: Floats, fwhm: float) -> Floats:
    """Draw diffraction spikes, which are beaded where the band is narrow."""
    count = rng.integers(2, 5)
    turn = rng.uniform(0, np.pi) if chance(rng, 0.6) else np.pi / 4 * rng.integers(2)
    beads = 1 + rng.uniform(0, 0.6) * np.cos(_RADIUS * (2 * np.pi / (fwhm * rng.uniform(2, 8))))
    arms = sum(
        rng.uniform(0.5, 1) / (1 + (rotated_grid(_OFFSETS, _OFFSETS, turn + np.pi * arm / count)[1] / fwhm) ** 2) ** 4
        for arm in range(count)
    )
    return log_uniform(rng, 0.01, 0.15) * _unit(arms * beads / (_RADIUS + 2 * fwhm) ** rng.uniform(1, 2.2))


def _charge_trail(rng: Generator, core: Floats, fwhm: float) -> Floats:
    """Draw the charge that is left behind during readout, on one side along a row or column."""
    kept = np.exp(-1 / (OVERSAMPLING * log_uniform(rng, 1.5, 25)))
    axis, backwards = int(rng.integers(2)), chance(rng, 0.5)
    trail = signal.lfilter([1 - kept], [1, -kept], np.flip(core, axis) if backwards else core, axis)
    return log_uniform(rng, 0.03, 0.5) * _unit(np.flip(trail, axis) if backwards else trail)


def _concentric_gaussians(image: Floats, fine: Ellipses) -> tuple[Floats, Floats]:
    """Return the fluxes and relative widths of Gaussians that share the image's curve of growth."""
    scales = np.array([0.7, 1.0, 1.6, 3.0, 7.0])
    radii = np.arange(1, 33) / 4
    u, v = rotated_grid(
        _OFFSETS * OVERSAMPLING + CENTRE - fine.x[0], _OFFSETS * OVERSAMPLING + CENTRE - fine.y[0], fine.theta[0]
    )
    ring = (4 * np.sqrt((u / fine.a[0]) ** 2 + (v / fine.b[0]) ** 2)).astype(int)
    growth = np.bincount(ring.ravel(), image.ravel(), len(radii)).cumsum()[: len(radii)]
    fluxes = optimize.nnls(1 - np.exp(-((radii[:, None] / scales) ** 2) / 2), growth)[0]
    return fluxes[fluxes > 0], scales[fluxes > 0]
