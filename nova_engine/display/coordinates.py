"""Places and directions on a frame, as a viewer shows them and as a user types them."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.wcs import WCS

from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.io.frame import Frame
from nova_engine.io.wcs import equatorial, sky_jacobian, sky_to_pixels

_GRID = np.linspace(-1, 1, 5)
"""The points, along each side of an area, to which the mapping between two frames is fitted."""


def sexagesimal(place: SkyCoord) -> str:
    """Write RA to 0.01 s and Dec to 0.1 arcsecond."""
    ra = place.ra.to_string("hourangle", sep=":", precision=2, pad=True)
    return f"{ra} {place.dec.to_string('deg', sep=':', precision=1, pad=True, alwayssign=True)}"


def describe_place(frame: Frame, pixels: Floats, x: float, y: float) -> str:
    """Describe a 0-based place by its 1-based position, its value in `pixels`, and its RA and Dec."""
    place = Ellipses.of(x, y)
    if not place.on_frame(pixels.shape).all():
        return ""
    lines = [f"x {x + 1:.1f}   y {y + 1:.1f}   value {place.values_in(pixels)[0]:.7g}"]
    if frame.wcs is not None and np.isfinite((sky := equatorial(frame.wcs, x, y)).ra.deg):
        lines.append(sexagesimal(sky))
    return "\n".join(lines)


def parse_place(frame: Frame, text: str, on_sky: bool) -> Floats:
    """Return the 0-based (x, y) of a place that a user has typed.

    On the sky it is ICRS RA and Dec, in degrees or sexagesimal. Otherwise it is a 1-based x and y.
    """
    words = text.replace("\N{MINUS SIGN}", "-").replace(",", " ").split()
    try:
        if on_sky and frame.wcs is not None:
            in_degrees = len(words) == 2 and not re.search("[:h]", words[0])
            sky = SkyCoord(" ".join(words), unit=("deg" if in_degrees else "hourangle", "deg"))
            [place] = sky_to_pixels(frame.wcs, sky, frame.pixels.shape)
        else:
            x, y = map(float, words)
            place = np.array([x, y]) - 1
    except ValueError:
        example = "13:29:52.7 +47:11:43, or 202.470 47.195" if on_sky else "120.5 340"
        raise NovaError(f"'{text}' is not a position. Write it like {example}.") from None
    if not Ellipses.of(*place).on_frame(frame.pixels.shape).all():
        raise NovaError(f"{text} lies off this image.")
    return place


def mapping_by_wcs(source: Frame, target: Frame, centre: Floats, reach: float) -> Floats | None:
    """Return the 3 x 3 affine matrix from one frame's (x, y) to another's, within `reach` pixels of `centre`.

    It is None if either has no WCS, or if that area lies far off the other frame.
    """
    if source.wcs is None or target.wcs is None:
        return None
    points = grid_round(centre, reach)
    return fitted_affine(points, sky_to_pixels(target.wcs, source.wcs.pixel_to_world(*points.T), target.pixels.shape))


def grid_round(centre: Floats, reach: float) -> Floats:
    return centre + reach * np.stack(np.meshgrid(_GRID, _GRID), axis=-1).reshape(-1, 2)


def fitted_affine(points: Floats, mapped: Floats) -> Floats | None:
    """Return the 3 x 3 matrix that best takes the points of `grid_round` to `mapped`, or None if too few are known."""
    known = np.isfinite(mapped).all(axis=1)
    if known.sum() <= len(_GRID):  # As few may lie on one line.
        return None
    rows = np.linalg.lstsq(np.column_stack([points, np.ones(len(points))])[known], mapped[known])[0].T
    return np.vstack([rows, [0, 0, 1]])


@dataclass(frozen=True)
class Bearings:
    """Holds the directions and the scale that the compass and the scale bar show."""

    directions: dict[str, Floats]
    """Unit (x, y) vectors: north and east, or the axes where there is no WCS."""
    arcseconds: float | None = None
    """The side of a pixel."""

    @classmethod
    def of(cls, frame: Frame) -> Self:
        """Measure the bearings at the centre of a frame."""
        return cls.at(frame.wcs, np.array(frame.pixels.shape[::-1]) / 2)

    @classmethod
    def at(cls, wcs: WCS | None, place: Floats) -> Self:
        jacobian = None if wcs is None else sky_jacobian(wcs, place[:1], place[1:])[1][..., 0]
        if jacobian is None or not np.isfinite(jacobian).all() or not (area := abs(np.linalg.det(jacobian))):
            return cls({"x": np.array([1.0, 0]), "y": np.array([0, 1.0])})
        north, east = np.linalg.inv(jacobian).T
        return cls({"N": north / np.hypot(*north), "E": east / np.hypot(*east)}, 3600 * float(np.sqrt(area)))

    def north_up(self) -> Floats:
        """Return the 3 x 3 matrix that turns, and if need be mirrors, the frame to north up and east left."""
        matrix = np.eye(3)
        if "N" in self.directions:
            north, east = self.directions["N"], self.directions["E"]
            across = np.array([north[1], -north[0]])
            matrix[:2, :2] = -np.sign(across @ east) * across, north
        return matrix

    def scale_bar(self, longest: float) -> tuple[float, str]:
        """Return the longest round length within `longest` pixels, in pixels and in words."""
        units = [("°", 3600), ("\N{PRIME}", 60), ("\N{DOUBLE PRIME}", 1)] if self.arcseconds else [(" px", 1)]
        span = longest * (self.arcseconds or 1)
        symbol, size = next(((symbol, size) for symbol, size in units if span >= size), units[-1])
        decade = 10 ** np.floor(np.log10(span / size))
        value = max(step * decade for step in (1, 2, 5) if step * decade <= span / size * (1 + 1e-9))
        return value * size / (self.arcseconds or 1), f"{value:g}{symbol}"
