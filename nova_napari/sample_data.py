"""File > Open Sample. Each sample is written once as a FITS file, and is then an image like any other."""

from pathlib import Path

import numpy as np
from astropy.io import fits
from skimage import data

from nova_engine.atomic import replacing
from nova_engine.simulation.files import simulate
from nova_napari.handover import LayerData
from nova_napari.reader import read_layers
from nova_napari.workspace import samples_folder


def simulated_file(kind: str) -> Path:
    if not (path := samples_folder() / f"simulated-{kind}.fits").exists():
        simulate(path, kind, seed=1)
    return path


def survey() -> list[LayerData]:
    return read_layers(str(simulated_file("survey")))


def crowded() -> list[LayerData]:
    return read_layers(str(simulated_file("crowded")))


def nebula() -> list[LayerData]:
    return read_layers(str(simulated_file("nebula")))


def hubble_deep_field() -> list[LayerData]:
    if not (path := samples_folder() / "hubble-deep-field.fits").exists():
        # A picture's first row is its top, and a FITS image's is its bottom.
        grey = data.hubble_deep_field().mean(axis=2, dtype=np.float32)[::-1]
        with replacing(path) as scratch:
            fits.writeto(scratch, grey, fits.Header({"ORIGIN": "NASA, public domain, as shipped with scikit-image"}))
    return read_layers(str(path))
