"""The steps that make a raw frame fit to be searched. Each leaves an ordinary frame as it is."""

from nova_engine.io.bayer import with_bayer_levelled
from nova_engine.io.conversions import with_bright_sources
from nova_engine.io.fill import without_constant_lines, without_filled_areas, without_flag_values
from nova_engine.io.frame import Frame
from nova_engine.io.overscan import without_overscan

# Each step relies on those before it: a row is constant only without its overscan, and so on.
_STEPS = (
    without_filled_areas,
    without_overscan,
    without_constant_lines,
    without_flag_values,
    with_bayer_levelled,
    with_bright_sources,
)


def with_raw_frame_prepared(frame: Frame) -> Frame:
    """Leave out fill values and overscan, level a Bayer mosaic, and invert a negative."""
    for step in _STEPS:
        frame = step(frame)
    return frame
