"""What a viewer says about a place on a frame."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from astropy.wcs import WCS

from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.io.frame import Frame
from nova_engine.io.wcs import equatorial, sky_jacobian


def describe_place(frame: Frame, x: float, y: float) -> str:
    """From 0-based x and y: the 1-based position, the pixel's value in the file, and RA and Dec."""
    place = Ellipses.of(x, y)
    if not place.on_frame(frame.pixels.shape).all():
        return ""
    lines = [f"x {x + 1:.1f}  y {y + 1:.1f}", f"value {place.values_in(frame.pixels)[0]:.7g}"]
    if frame.wcs is not None and np.isfinite((sky := equatorial(frame.wcs, x, y)).ra.deg):
        lines.append(sky.to_string("hmsdms", sep=":", precision=2)[:-1])
    return "\n".join(lines)


@dataclass(frozen=True)
class Bearings:
    directions: dict[str, Floats]
    """Unit (x, y) vectors: north and east, or with no WCS the axes."""
    arcseconds: float | None = None
    """To a pixel."""

    @classmethod
    def at(cls, wcs: WCS | None, place: Floats) -> Self:
        jacobian = None if wcs is None else sky_jacobian(wcs, place[:1], place[1:])[1][..., 0]
        if jacobian is None or not np.isfinite(jacobian).all() or not (area := abs(np.linalg.det(jacobian))):
            return cls({"x": np.array([1.0, 0]), "y": np.array([0, 1.0])})
        north, east = np.linalg.inv(jacobian).T
        return cls({"N": north / np.hypot(*north), "E": east / np.hypot(*east)}, 3600 * float(np.sqrt(area)))

    def scale_bar(self, longest: float) -> tuple[float, str]:
        """The longest round length within `longest` pixels: in pixels, and in words."""
        units = [("°", 3600), ("\N{PRIME}", 60), ("\N{DOUBLE PRIME}", 1)] if self.arcseconds else [(" px", 1)]
        span = longest * (self.arcseconds or 1)
        symbol, size = next(((symbol, size) for symbol, size in units if span >= size), units[-1])
        decade = 10 ** np.floor(np.log10(span / size))
        value = max(step * decade for step in (1, 2, 5) if step * decade <= span / size * (1 + 1e-9))
        return value * size / (self.arcseconds or 1), f"{value:g}{symbol}"
