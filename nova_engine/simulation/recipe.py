"""The few choices that give a simulated field its character. The rest is drawn as it is rendered."""

from dataclasses import dataclass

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
    giant: float = 0.0
    """The half-light radius of one large, nearby galaxy, in pixels; 0 for none."""
    defects: float = 0.0
    """1 gives each kind of artefact its usual chance; 0 gives a clean, linear detector with white noise."""


def random_recipe(rng: Generator) -> Recipe:
    """Dense fields outnumber sparse ones, since it is blends that take longest to learn."""
    # The narrowest PSFs stand for binned frames as well, which are searched for large galaxies.
    sampling = int(rng.choice(3, p=[0.12, 0.74, 0.14]))
    fwhm = log_uniform(rng, *((0.7, 1.6), (1.6, 5), (5, 17))[sampling])
    if chance(rng, 0.17):
        crowding = log_uniform(rng, 0.08, 1) * min(1, fwhm / 2) ** 2
        galaxy_share = rng.uniform(0, 0.02)
    else:
        crowding = log_uniform(rng, 0.015, 0.1) if chance(rng, 0.75) else log_uniform(rng, 0.001, 0.015)
        crowding *= max(1, fwhm / 5) * min(1, fwhm / 2.5) * chance(rng, 0.98)
        galaxy_share = rng.uniform(0.2, 0.9) * chance(rng, 0.72)
    radius = log_uniform(rng, 0.25, 1.2) * min(max(fwhm, 2), 5)
    nebula = log_uniform(rng, 0.3, 60) * chance(rng, 0.22)
    giant = log_uniform(rng, 5, 60) * chance(rng, 0.15 if sampling else 0.6)
    return Recipe(fwhm, crowding, galaxy_share, radius, nebula, giant, defects=float(chance(rng, 0.85)))


def confused_recipe(rng: Generator) -> Recipe:
    """The core of a star cluster, with several stars to each PSF."""
    nebula = log_uniform(rng, 0.3, 20) * chance(rng, 0.1)
    return Recipe(log_uniform(rng, 1.4, 3), log_uniform(rng, 0.25, 3), nebula=nebula, defects=0.5)
