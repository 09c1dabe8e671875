"""From the rows of any table to labels."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from urllib.parse import unquote

import numpy as np
from astropy.coordinates import Latitude, Longitude, SkyCoord

from nova_engine.errors import NovaError
from nova_engine.label_files.placing import Placer
from nova_engine.project.images import ProjectImage
from nova_engine.project.labels import Label, Verdict

PIXEL_COLUMNS = (("X_IMAGE", "Y_IMAGE"), ("XWIN_IMAGE", "YWIN_IMAGE"))
SKY_COLUMNS = (
    ("ALPHA_J2000", "DELTA_J2000"),
    ("ALPHAWIN_J2000", "DELTAWIN_J2000"),
    ("RA", "DEC"),
    ("RAJ2000", "DEJ2000"),
    ("RA_ICRS", "DE_ICRS"),
)
SHAPE_COLUMNS = ("LABEL_A", "LABEL_B", "LABEL_THETA")
"""Not A_IMAGE and its like: SExtractor's axes are isophotal, and must not be taught as shapes."""
COLUMNS = ("image", "verdict", *SHAPE_COLUMNS, *(name for pair in PIXEL_COLUMNS + SKY_COLUMNS for name in pair))
AUDIT_REASON = "random audit"
MOST_LABELS = 2_000_000


@dataclass(frozen=True)
class Row:
    place: str
    """Where it is in its file."""
    values: dict[str, str]
    """By column name in lower case."""
    comma_may_group: bool = False

    def text(self, column: str) -> str:
        if not (text := self.values.get(column.lower(), "")):
            raise NovaError(f"There is no value for {column}.")
        return text

    def number(self, column: str, largest: float = 0) -> float:
        text = self.text(column)
        grouped = self.comma_may_group and re.fullmatch(r"[1-9]\d?,\d{3}", text)
        if grouped and (whole := int(text.replace(",", ""))) <= largest:
            raise NovaError(f"{column} '{text}' could be {whole} or {whole / 1000}. Write it with no comma.")
        try:
            return float(text.replace(",", "."))
        except ValueError:
            raise NovaError(f"{column} '{text}' is not a number.") from None


def names_a_position(names: Collection[str]) -> tuple[str, str] | None:
    """The pair of columns to take positions from, among names in lower case."""
    return next(((x, y) for x, y in PIXEL_COLUMNS + SKY_COLUMNS if x.lower() in names and y.lower() in names), None)


def labels_of(rows: Iterable[Row], placer: Placer, verdict: Verdict | None, model: str) -> list[Label]:
    """`verdict` is for a table with no such column. `model` is the checksum that audit answers count for."""
    labels: list[Label] = []
    on_sky: dict[ProjectImage | None, list[tuple[float, float, Verdict]]] = {}
    answered: set[bool] = set()
    for row in rows:
        try:
            given, image = _verdict(row, verdict), _image(row, placer)
            columns = names_a_position(row.values)
            if columns in SKY_COLUMNS:
                if given:
                    on_sky.setdefault(image, []).append((*_sky_position(row, *columns), given))
            else:
                labels += _label(row, columns or PIXEL_COLUMNS[0], image or placer.only_image(), given, model)
        except NovaError as error:
            raise NovaError(f"{row.place}: {error}") from error
        answered.add(given is not None)
    if answered == {False}:
        raise NovaError("no row has a verdict.")
    for image, entries in on_sky.items():
        ra, dec, verdicts = zip(*entries, strict=True)
        labels += placer.from_sky(SkyCoord(np.array(ra), np.array(dec), unit="deg"), verdicts, image)
    return labels


def _verdict(row: Row, default: Verdict | None) -> Verdict | None:
    """None for a place with no verdict, such as a row of the queue that the user passed over."""
    if "verdict" not in row.values:
        if default is None:
            raise NovaError("There is no column 'verdict'. Add one, or give one verdict for the whole table.")
        return default
    text = row.values["verdict"]
    return Verdict.parse(text) if text.lower() not in ("", "unreviewed") else default if text else None


def _image(row: Row, placer: Placer) -> ProjectImage | None:
    hdu = int(row.number("EXT_NUMBER")) if row.values.get("ext_number", "").isdecimal() else None
    for column in ("image", "IMAGE_NAME"):
        if column.lower() in row.values:
            return placer.named(row.text(column) if column == "image" else unquote(row.text(column)), hdu)
    return placer.default(hdu)


def _label(row: Row, columns: tuple[str, str], image: ProjectImage, verdict: Verdict | None, model: str) -> list[Label]:
    x, y = (row.number(column, max(image.shape)) - 1 for column in columns)
    image.check_position(x, y)
    shape = None
    if any(row.values.get(column.lower(), "") not in ("", "nan") for column in SHAPE_COLUMNS):
        a, b, theta = map(row.number, SHAPE_COLUMNS)
        shape = image.checked_shape(a, b, float(np.radians(theta)))
    audit = model if row.values.get("reason") == AUDIT_REASON else None
    return [Label(image.id, x, y, verdict, shape=shape, audit_of=audit)] if verdict else []


def _sky_position(row: Row, ra_column: str, dec_column: str) -> tuple[float, float]:
    """In degrees. A right ascension in three parts is in hours."""
    ra, dec = row.text(ra_column), row.text(dec_column)
    try:
        if re.search(r"\d[:hm ]", ra):
            return Longitude(ra, "deg" if "d" in ra else "hourangle").deg, Latitude(dec, "deg").deg
        position = row.number(ra_column), row.number(dec_column)
    except ValueError:
        position = np.nan, np.nan
    if not (abs(position[0]) <= 360 and abs(position[1]) <= 90):
        raise NovaError(f"'{ra}', '{dec}' is no position on the sky.")
    return position
