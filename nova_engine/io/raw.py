"""The steps that make a raw frame fit to be searched. Each leaves an ordinary frame as it is."""

from nova_engine.io.bayer import with_bayer_levelled
from nova_engine.io.conversions import with_bright_sources
from nova_engine.io.fill import without_fill
from nova_engine.io.frame import Frame
from nova_engine.io.overscan import without_overscan


def with_raw_frame_prepared(frame: Frame) -> Frame:
    """Leave out fill values and overscan, level a Bayer mosaic, and invert a negative."""
    return with_bright_sources(with_bayer_levelled(without_overscan(without_fill(frame))))
