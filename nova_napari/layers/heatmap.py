"""The confidence map of CGPS: its colours, and its values for a view."""

import numpy as np
from napari.utils.colormaps import Colormap

from nova_engine.geometry.ellipses import Floats
from nova_engine.network.cgps import TAU, TAU_LOW, signed_heatmap
from nova_engine.sources import Sources

LIMITS = (-TAU_LOW, 1.0)
_STOPS = {
    -TAU_LOW: (0.1, 0.4, 1, 1),
    -0.01: (0.1, 0.4, 1, 0),
    0.01: (0.6, 0, 0.6, 0),
    TAU: (0.6, 0, 0.6, 1),
    1: (1, 0.35, 0, 1),
}
COLOURS = Colormap(list(_STOPS.values()), controls=np.interp(list(_STOPS), LIMITS, (0, 1)), name="nova-confidence")
"""Blue for low-confidence pseudo-labels, clear at zero, and purple to orange for high-confidence ones."""
_SMALLEST_SIGMA = 0.3
"""In the map's own pixels. A smaller source could fall between them."""


def heatmap(scored: Sources, shape: tuple[int, ...]) -> Floats:
    """Return the signed confidence map of sources whose positions and sizes are in the map's own pixels."""
    return signed_heatmap(scored.grown(1, _SMALLEST_SIGMA), shape)
