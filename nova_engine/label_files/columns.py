"""Telling from a table's column names where its positions are, and in which coordinates."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self
from unicodedata import normalize

from nova_engine.errors import NovaError, UnknownColumnsError

COORDINATES = {
    "pixel": "pixels, counted from 1 (FITS, SExtractor, DS9, IRAF)",
    "pixel0": "pixels, counted from 0 (numpy, photutils, SEP)",
    "physical": "physical pixels (DS9, CIAO)",
    "icrs": "right ascension and declination (ICRS or J2000)",
    "fk4": "right ascension and declination (B1950)",
    "galactic": "Galactic longitude and latitude",
}
"""The coordinates that a table's positions can be in, each with words to show a user."""
SKY_COORDINATES = ("icrs", "fk4", "galactic")
SHAPE_COLUMNS = ("LABEL_A", "LABEL_B", "LABEL_THETA")
"""A user's own ellipse. A_IMAGE and its like are not read: SExtractor's axes are isophotal, and shrink with S/N."""

# In order of preference. A bare x and y are not here, since programs disagree on whether they count from 0 or 1.
_KNOWN_PAIRS = {
    "pixel": "X_IMAGE,Y_IMAGE XWIN_IMAGE,YWIN_IMAGE XPSF_IMAGE,YPSF_IMAGE XMODEL_IMAGE,YMODEL_IMAGE"
    " XPEAK_IMAGE,YPEAK_IMAGE",
    "pixel0": "x_fit,y_fit x_centroid,y_centroid x_centroid_win,y_centroid_win x_center,y_center x_peak,y_peak",
    "icrs": "ALPHA_J2000,DELTA_J2000 ALPHAWIN_J2000,DELTAWIN_J2000 RA,DEC RA_ICRS,DE_ICRS RA_ICRS,DEC_ICRS"
    " RAJ2000,DEJ2000 RAJ2000,DECJ2000 _RAJ2000,_DEJ2000 _RA.icrs,_DE.icrs _RA,_DE RA,DE RA,DECL RA2000,DEC2000"
    " raMean,decMean raStack,decStack coord_ra,coord_dec right_ascension,declination s_ra,s_dec"
    " sky_centroid.ra,sky_centroid.dec sky_center.ra,sky_center.dec sky_peak.ra,sky_peak.dec",
    "galactic": "GLON,GLAT _Glon,_Glat GAL_L,GAL_B LII,BII l,b",
    "fk4": "ALPHA_B1950,DELTA_B1950 RAB1950,DEB1950 RAB1950,DECB1950 _RAB1950,_DEB1950 RA1950,DE1950 RA1950,DEC1950",
}
# People put the unit in the heading, as in "RA (deg)" or "ra_deg".
_PIXEL_UNITS = ("", ""), ("pix", "pix"), ("px", "px"), ("pixel", "pixel"), ("pixels", "pixels")
_SKY_UNITS = ("", ""), ("deg", "deg"), ("degrees", "degrees"), ("hms", "dms"), ("rad", "rad"), ("radians", "radians")
_SKY_UNITS_IN_HOURS = ("h", "deg"), ("hr", "deg"), ("hours", "deg"), ("hours", "degrees")


def column_key(name: str) -> str:
    """Reduce a column's name to its letters and digits. A leading underscore stays: VizieR marks its own so."""
    name = normalize("NFKC", name).strip()
    return "_" * name.startswith("_") + re.sub(r"[\W_]+", "", name.casefold())


@dataclass(frozen=True)
class PositionColumns:
    """The two columns that hold a table's positions, with the units that their names state, if any."""

    names: tuple[str, str]
    coordinates: str
    units: tuple[str, str] = ("", "")

    @property
    def on_sky(self) -> bool:
        """Whether the columns hold sky positions, and not pixels."""
        return self.coordinates in SKY_COORDINATES


_KNOWN = [
    (column_key(first + units[0]), column_key(second + units[1]), PositionColumns((first, second), system, units))
    for system, pairs in _KNOWN_PAIRS.items()
    for first, second in (pair.split(",") for pair in pairs.split())
    for units in (_SKY_UNITS + _SKY_UNITS_IN_HOURS if system in SKY_COORDINATES else _PIXEL_UNITS)
]


@dataclass(frozen=True)
class ColumnChoice:
    """What the user has said of a table's position columns. Either part may be left to Nova."""

    names: tuple[str, str] | None = None
    coordinates: str | None = None

    @classmethod
    def parse(cls, columns: str | Sequence[str] | None, coordinates: str | None) -> Self:
        """Check the user's choice. `columns` is two names or numbers, in a sequence or joined by a comma."""
        if coordinates is not None and coordinates not in COORDINATES:
            raise NovaError(f"There are no coordinates '{coordinates}'. Choose from: {', '.join(COORDINATES)}.")
        if columns is None:
            return cls(None, coordinates)
        names = [str(name).strip() for name in (columns.split(",") if isinstance(columns, str) else columns)]
        if len(names) != 2 or names[0] == names[1]:
            raise NovaError(f"Name two position columns, as in x,y. '{','.join(names)}' is not two.")
        return cls((names[0], names[1]), coordinates)

    def pairs_among(self, names: Sequence[str]) -> list[tuple[str, str]]:
        """Return the pairs of these names that could hold positions, best first."""
        by_key = {column_key(name): name for name in reversed(names)}
        by_key |= {name: name for name in ("l", "b") if name in names}  # B is a magnitude.
        if self.names:
            first, second = (name if name in names else by_key.get(column_key(name)) for name in self.names)
            return [(first, second)] if first and second else []
        return [(by_key[first], by_key[second]) for first, second, _ in _KNOWN if first in by_key and second in by_key]

    def resolve(self, names: Sequence[str]) -> list[PositionColumns]:
        """Return the best pair of pixel columns and the best pair of sky columns, or the one that there is."""
        pairs = self.pairs_among(names) or self._by_number(names)
        if not pairs:
            listed = f"Its columns are {', '.join(names[:40])}{', ...' * (len(names) > 40)}."
            if self.names:
                raise UnknownColumnsError(f"it has no columns {' and '.join(self.names)}. {listed}", names)
            raise UnknownColumnsError(
                "Nova cannot tell which columns hold the positions. Name them with --columns and --coordinates, or"
                f" head the table image, X_IMAGE, Y_IMAGE, verdict, or RA, DEC, verdict. {listed}",
                names,
            )
        found = [self._described(pair, names) for pair in pairs]
        if self.coordinates:
            on_sky = self.coordinates in SKY_COORDINATES
            fitting = [each for each in found if each.coordinates == self.coordinates]
            fitting += [each for each in found if each.on_sky == on_sky or self.names]
            if not fitting:
                raise UnknownColumnsError(
                    f"name the columns of its {self.coordinates} positions with --columns.", names
                )
            return [replace(fitting[0], coordinates=self.coordinates)]
        return list({each.on_sky: each for each in reversed(found)}.values())

    def _by_number(self, names: Sequence[str]) -> list[tuple[str, str]]:
        if self.names and all(name.isdecimal() and 1 <= int(name) <= len(names) for name in self.names):
            return [(names[int(self.names[0]) - 1], names[int(self.names[1]) - 1])]
        return []

    def _described(self, pair: tuple[str, str], names: Sequence[str]) -> PositionColumns:
        keys = tuple(map(column_key, pair))
        for first, second, known in _KNOWN:
            if (first, second) == keys:
                return replace(known, names=pair)
        if self.coordinates:
            return PositionColumns(pair, self.coordinates)
        if re.fullmatch(r"_?(ra|alpha).*|.*(ra|alpha)", keys[0]) and "1950" not in keys[0]:
            return PositionColumns(pair, "icrs")
        raise UnknownColumnsError(
            f"say with --coordinates what {pair[0]} and {pair[1]} are: pixel if they count from 1, pixel0 if they count"
            f" from 0, or one of {', '.join(list(COORDINATES)[2:])}.",
            names,
        )
