"""The few choices that give a simulated field its character. The rest is drawn as it is rendered."""

from dataclasses import dataclass, replace

from numpy.random import Generator

from nova_engine.simulation.draws import chance, log_uniform


@dataclass(frozen=True)
class Recipe:
    fwhm: float
    """Of the PSF's core, in pixels."""
    crowding: float
    """Sources above S/N 5 in each PSF area."""
    galaxy_share: float = 0.0
    galaxy_radius: float = 2.0
    """The half-light radius of a faint galaxy, in pixels."""
    nebula: float = 0.0
    """The scatter of the diffuse emission, in sky sigmas."""
    large_galaxy: float = 0.0
    """The half-light radius of one large, nearby galaxy, in pixels; 0 for none."""
    defects: float = 0.0
    """1 gives each kind of artefact its usual chance; 0 gives a clean, linear detector with white noise."""
    faintest: float = 1.5
    """The S/N of the faintest sources. A shallow population or a grid of artificial stars has none near the noise."""
    asteroids: int = 0
    """The number of moving objects, each of which is trailed."""
    odd_optics: float = 0.0
    """The chance that the stars are defocused into rings, or trailed by the mount."""
    doubled: bool = False
    """Whether a jump of the mount has given every star a second image."""


def random_recipe(rng: Generator) -> Recipe:
    """Draw a field of any kind. Dense ones outnumber sparse ones, since blends take longest to learn."""
    # The narrowest PSFs stand for binned frames as well, which are searched for large galaxies.
    sampling = int(rng.choice(3, p=[0.1, 0.83, 0.07]))
    fwhm = log_uniform(rng, *((0.7, 1.6), (1.6, 5), (5, 12))[sampling])
    if chance(rng, 0.17):
        crowding = log_uniform(rng, 0.08, 1) * min(1, fwhm / 2) ** 2
        galaxy_share = rng.uniform(0, 0.02)
    else:
        crowding = log_uniform(rng, 0.015, 0.1) if chance(rng, 0.75) else log_uniform(rng, 0.001, 0.015)
        crowding *= max(1, fwhm / 5) * min(1, fwhm / 2.5) * chance(rng, 0.98)
        galaxy_share = rng.uniform(0.2, 0.9) * chance(rng, 0.72)
    radius = log_uniform(rng, 0.25, 1.2) * min(max(fwhm, 2), 5)
    nebula = log_uniform(rng, 0.3, 60) * chance(rng, 0.22)
    large_galaxy = log_uniform(rng, 5, 60) * chance(rng, 0.15 if sampling else 0.6)
    faintest = log_uniform(rng, 6, 150) if chance(rng, 0.08) else Recipe.faintest
    asteroids = int(rng.integers(1, 6)) * (fwhm > 1.6 and crowding < 0.1 and chance(rng, 0.12))
    defects = float(chance(rng, 0.85))
    return Recipe(
        fwhm, crowding, galaxy_share, radius, nebula, large_galaxy, defects, faintest, asteroids, odd_optics=0.14
    )


def magnified_recipe(rng: Generator) -> Recipe:
    """Draw a field that the detector searches at twice its scale: an undersampled one, or a confused one."""
    nebula = log_uniform(rng, 0.3, 20) * chance(rng, 0.12)
    if chance(rng, 0.4):
        return Recipe(log_uniform(rng, 1.4, 3.2), log_uniform(rng, 0.1, 3), nebula=nebula, defects=0.5)
    fwhm = log_uniform(rng, 0.6, 1.8)
    if chance(rng, 0.55):
        return Recipe(fwhm, log_uniform(rng, 0.04, 0.8), nebula=nebula, defects=0.5)
    # Any part of a frame that holds a cluster is magnified with it.
    return replace(random_recipe(rng), fwhm=fwhm * rng.uniform(1, 1.6), nebula=nebula, large_galaxy=0, odd_optics=0)
