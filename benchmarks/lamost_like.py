"""Simulated frames in the manner of LAMOST-DET: about 40 wide, elongated stars each, most of them faint."""

from pathlib import Path

import numpy as np
from astropy.io import fits

from nova_engine.simulation.field import simulate_field
from nova_engine.simulation.recipe import Recipe
from nova_engine.training.dataset import Dataset

SIDE, LABEL_SIGMAS, FAINTEST_LABEL = 256, 2.5, 4.0


def write_frames(folder: Path, count: int, seed: int) -> Dataset:
    """Write frames in which every source above S/N 4 is labelled with its ellipse at 2.5 sigma."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    for number in range(count):
        field = simulate_field(rng, SIDE, Recipe(fwhm=rng.uniform(3.5, 5.5), crowding=0.028, defects=0.5))
        labels = field.sources[(field.snr > FAINTEST_LABEL) & field.sources.on_frame((SIDE, SIDE))].grown(LABEL_SIGMAS)
        fits.writeto(folder / f"{number:03}.fits", field.pixels, overwrite=True)
        np.savetxt(folder / f"{number:03}.txt", labels.columns.T, "%.3f", "\t", header=str(len(labels)), comments="")
    return Dataset.open(folder)
