"""The bits of FLAGS, which are SExtractor's."""

from enum import IntFlag


class Flag(IntFlag):
    NEIGHBOURS = 1
    """Another source, a bad pixel or uneven sky lies in the Kron aperture."""
    BLENDED = 2
    SATURATED = 4
    TRUNCATED = 8
    """The source reaches the frame's edge."""
    APERTURE_INCOMPLETE = 16
