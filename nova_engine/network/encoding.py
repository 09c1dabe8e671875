"""How a pixel describes the source whose core it lies in: the meaning of the network's output channels."""

import numpy as np

from nova_engine.geometry.ellipses import Ellipses, Floats, Integers

CONFIDENCE, CENTRALITY, OFFSET, SHAPE = 0, 1, slice(2, 4), slice(4, 7)
GEOMETRY = slice(OFFSET.start, SHAPE.stop)
CHANNELS = SHAPE.stop

# A core is wide enough to hold the error in a faint source's position, and always holds a pixel centre.
CORE_SIGMAS, CORE_FLOOR = 0.7, 0.9
CLICK_SCATTER, _WIDEST_CLAIM = 2.0, 3.5
_LOG_SIZE_LIMITS = (-1.2, 4.0)


def cores(sources: Ellipses) -> Ellipses:
    return sources.grown(CORE_SIGMAS, CORE_FLOOR)


def reach(sources: Ellipses) -> Ellipses:
    """Return where a click counts as being on a source, which is its core widened by the scatter of a hand."""
    return sources.grown(CORE_SIGMAS, CLICK_SCATTER)


def claim(sources: Ellipses) -> Ellipses:
    """Return where a label applies to a source. In a galaxy that is less than its reach, to spare neighbours."""
    return sources.grown(np.clip(_WIDEST_CLAIM / sources.a, 0.25, CORE_SIGMAS), CLICK_SCATTER)


def encode(sources: Ellipses, x: Integers, y: Integers) -> Floats:
    """Return the geometry channels at one pixel of each source: offset in core radii, log size, and elongation.

    Elongation is a vector at twice the angle, which is smooth through round sources and through the angle's wrap.
    """
    radius, stretch = cores(sources).size, np.log(sources.a / sources.b) / 2
    offset = [(sources.x - x) / radius, (sources.y - y) / radius]
    return np.array(
        [*offset, np.log(sources.size), stretch * np.cos(2 * sources.theta), stretch * np.sin(2 * sources.theta)]
    )


def decode(geometry: Floats, x: Integers, y: Integers, stride: int = 1) -> Ellipses:
    """Invert `encode`, from cells of `stride` pixels to pixels (Eq. 12)."""
    dx, dy, log_size, cos, sin = geometry.astype(float)
    log_size = log_size.clip(_LOG_SIZE_LIMITS[0] - np.log(stride), _LOG_SIZE_LIMITS[1])
    stretch = np.hypot(cos, sin).clip(0, 1.5)
    shapes = Ellipses.of(x, y, np.exp(log_size + stretch), np.exp(log_size - stretch), np.arctan2(sin, cos) / 2)
    radius = cores(shapes).size
    return shapes.shifted(dx * radius, dy * radius).rescaled(stride)
