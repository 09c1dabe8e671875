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
    defects: float = 0.0
    """1 gives each kind of artefact its usual chance; 0 gives a clean, linear detector with white noise."""


def random_recipe(rng: Generator) -> Recipe:
    fwhm = log_uniform(rng, 1.6, 5) if chance(rng, 0.7) else log_uniform(rng, 1.1, 16)
    if chance(rng, 0.2):
        crowding, galaxy_share = log_uniform(rng, 0.08, 1.6), rng.uniform(0, 0.02)
    else:
        crowding = log_uniform(rng, 0.0015, 0.12) * max(1, fwhm / 4) * chance(rng, 0.97)
        galaxy_share = rng.uniform(0.1, 0.9) * chance(rng, 0.65)
    radius = log_uniform(rng, 0.25, 1.3) * min(fwhm, 5)
    nebula = log_uniform(rng, 0.3, 60) * chance(rng, 0.25)
    return Recipe(fwhm, crowding, galaxy_share, radius, nebula, defects=float(chance(rng, 0.85)))
