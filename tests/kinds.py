"""Frames with three kinds of source in known places, for the tests of classes and of the queue."""

import numpy as np
from scipy.stats import qmc
from skies import star_field, write_image

from nova_engine.geometry.ellipses import Ellipses

SHAPE = (208, 240)
AXES = {"star": (1.5, 1.5), "galaxy": (3.0, 2.8), "edge-on": (4.2, 1.7)}


def three_kinds(path, seed=0):
    """Write a frame, and return its sources with the kind of each."""
    rng = np.random.default_rng(seed)
    places = qmc.PoissonDisk(2, radius=22, l_bounds=(12, 12), u_bounds=np.array(SHAPE[::-1]) - 12, rng=rng).fill_space()
    x, y = rng.permutation(places)[:42].T
    kinds = rng.permutation(np.repeat(list(AXES), [22, 12, 8]))
    sources = Ellipses.of(x, y, *np.array([AXES[kind] for kind in kinds]).T, rng.uniform(0, np.pi, len(x)))
    write_image(path, star_field(sources, SHAPE, peak=30, seed=seed))
    return sources, kinds


def rows_at(table, sources):
    """Return the catalogue's row that is nearest to each source."""
    return table[
        np.hypot(table["X_IMAGE"] - 1 - sources.x[:, None], table["Y_IMAGE"] - 1 - sources.y[:, None]).argmin(1)
    ]
