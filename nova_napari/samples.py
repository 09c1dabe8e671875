"""The sample images. Each is written once as a FITS file, and is then an image like any other."""

from pathlib import Path

import numpy as np
from astropy.io import fits
from skimage import data

from nova_engine.atomic import replacing
from nova_napari.workspace import samples_folder

HUBBLE_CREDIT = "The Hubble eXtreme Deep Field, by NASA (public domain)."
_STRETCH = 3.0
"""The picture is stretched for the eye. A sinh with this factor roughly undoes that, so its fluxes are only a guide."""
HUBBLE_VIEW = {"x": 400.0, "y": 650.0, "zoom": 1.9}
"""Where the first look at it goes, close enough for every source to have an outline."""


def simulated_file(kind: str) -> Path:
    from nova_engine.simulation.files import simulate

    if not (path := samples_folder() / f"simulated-{kind}.fits").exists():
        simulate(path, kind, seed=1)
    return path


def hubble_file() -> Path:
    """Return the file of the Hubble picture that scikit-image ships, in grey."""
    if not (path := samples_folder() / "hubble-deep-field.fits").exists():
        # A picture's first row is its top, and a FITS image's is its bottom.
        grey = np.sinh(_STRETCH * data.hubble_deep_field()[::-1] / 255).mean(axis=2, dtype=np.float32)
        with replacing(path) as scratch:
            fits.writeto(scratch, grey, fits.Header([("ORIGIN", "scikit-image"), ("COMMENT", HUBBLE_CREDIT)]))
    return path
