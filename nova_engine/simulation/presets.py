"""Named kinds of simulated field, for samples and for `nova simulate`."""

from nova_engine.simulation.recipe import Recipe

PRESETS = {
    "survey": Recipe(fwhm=3.2, crowding=0.03, galaxy_share=0.6, galaxy_radius=2.2, defects=1),
    "crowded": Recipe(fwhm=2.6, crowding=0.15),
    "nebula": Recipe(fwhm=3.0, crowding=0.03, nebula=5),
}
