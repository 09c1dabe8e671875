"""The bits of FLAGS, which are SExtractor's."""

from enum import IntFlag


class Flag(IntFlag):
    """The bits of a catalogue's FLAGS column. They have SExtractor's values and meanings.

    Attributes
    ----------
    NEIGHBOURS : 1
        Neighbours or bad pixels cover more than a tenth of the Kron aperture, or its sky is uneven.
    BLENDED : 2
        The source's isophote touches another source's.
    SATURATED : 4
        At least one of its pixels is saturated. Its FLUX_FIT comes from its wings.
    TRUNCATED : 8
        The source reaches the frame's edge.
    APERTURE_INCOMPLETE : 16
        One of its apertures runs past the frame's edge.
    """

    NEIGHBOURS = 1
    BLENDED = 2
    SATURATED = 4
    TRUNCATED = 8
    APERTURE_INCOMPLETE = 16
