"""The clumps of a galaxy, where they are listed as sources of their own."""

import numpy as np

from nova_engine.geometry.ellipses import Floats, Integers
from nova_engine.sources import NO_ID, Sources


def parent_numbers(sources: Sources) -> Integers:
    """Return the row of each source's parent, counted from 1, or 0 if it has none among these sources."""
    numbers = np.zeros(max(sources.id.max(initial=0), sources.parent.max(initial=0)) + 1, np.int32)
    numbers[sources.id] = np.arange(1, len(sources) + 1)
    numbers[NO_ID] = 0
    return numbers[sources.parent]


def add_clumps_to_parents(sources: Sources, columns: dict[str, Floats]) -> None:
    """Add the light of listed clumps to their galaxies' total fluxes, from which the fit has taken it."""
    clumps = np.flatnonzero(parents := parent_numbers(sources))
    for name in ("FLUX_FIT", "FLUX_AUTO"):
        np.add.at(columns[name], parents[clumps] - 1, np.nan_to_num(columns["FLUX_FIT"][clumps]).clip(0))
