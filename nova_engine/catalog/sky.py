"""Ellipses on the sky, through the whole of a WCS, its distortion included."""

from dataclasses import dataclass

import numpy as np
from astropy.wcs import WCS

from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.io.wcs import sky_jacobian

# Moments in square degrees would be lost in the floor that keeps an ellipse from vanishing.
_SCALE = 1e6


@dataclass(frozen=True)
class SkyEllipses:
    """Ellipses in degrees. They are NaN where a position is off the sky."""

    ra: Floats
    dec: Floats
    a: Floats
    b: Floats
    position_angle: Floats
    """East of north, from -90 to 90."""
    system: str


def on_sky(wcs: WCS, ellipses: Ellipses) -> SkyEllipses:
    """Carry ellipses from an image's pixels to the sky."""
    places, jacobian = sky_jacobian(wcs, ellipses.x, ellipses.y)
    xx, yy, xy = ellipses.moments
    moments = np.einsum("ijn,jkn,lkn->iln", jacobian, np.array([[xx, xy], [xy, yy]]) * _SCALE**2, jacobian)
    # With north as x and east as y, the angle runs east of north.
    shapes = Ellipses.from_moments(ellipses.x, ellipses.y, moments[[0, 1, 0], [0, 1, 1]])
    return SkyEllipses(
        places.ra.deg,
        places.dec.deg,
        shapes.a / _SCALE,
        shapes.b / _SCALE,
        np.degrees(shapes.theta),
        places.frame.name.upper(),
    )
