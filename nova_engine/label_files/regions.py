"""Reading DS9 and CIAO region files, and writing labels as DS9 regions.

A tag gives a region's verdict, its class, or an area's kind. A region that is excluded is a rejection.
"""

import re
import warnings
from collections import defaultdict
from typing import Any

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.table import Table
from astropy.wcs import WCS
from regions import PolygonPixelRegion, PolygonSkyRegion, Regions, SkyRegion

from nova_engine.errors import NovaError, counted
from nova_engine.geometry.ellipses import DRAWN_SIGMAS, Floats
from nova_engine.io.wcs import equatorial
from nova_engine.label_files.cells import InputTable
from nova_engine.label_files.columns import SHAPE_COLUMNS
from nova_engine.project.labels import AreaKind, ImageLabels, Verdict

_MARKS = {
    Verdict.SOURCE: "point=box color=yellow",
    Verdict.REJECT: "point=x color=magenta",
    Verdict.UNSURE: "point=diamond",
}
_SHAPE_TAG, _CLASS_TAG, _AUTOMATIC_TAG = "shape", "class ", "automatic"
_FRAME = re.compile(
    r"\s*(image|physical|detector|amplifier|linear|wcs\w?|icrs|fk[45]|j2000|b1950|galactic|ecliptic)\s*(?:;|$|(?=#))",
    re.IGNORECASE,
)
# In CIAO's syntax a sign between two shapes combines them, and one before the first shape excludes it.
_CIAO_SHAPE = re.compile(r"(?:^|[+|;])\s*([-!]?)\s*([a-z]+)\s*\(([^)]*)\)", re.IGNORECASE)


def read_regions(text: str) -> InputTable:
    """Return a row for each region with a centre. Areas go into the table's `meta["areas"]`."""
    if len(set(re.findall(r"(?m)^# tile (\d+)", text))) > 1:
        raise NovaError("it holds the regions of several chips. Import each chip's from a file of its own.")
    centred, areas, others = list[tuple[Any, bool]](), [], 0
    for physical, lines in _by_physical(text).items():
        regions, skipped = _parse("\n".join(lines))
        others += skipped
        for region in regions:
            kinds = [AreaKind(tag) for tag in map(str.lower, _tags(region)) if tag in list(AreaKind)]
            if kinds and isinstance(region, PolygonPixelRegion):
                areas.append((kinds[0], np.transpose(region.vertices.xy), physical))
            elif kinds and isinstance(region, PolygonSkyRegion):
                areas.append((kinds[0], region.vertices, False))
            elif hasattr(region, "center") and not hasattr(region, "text"):
                centred.append((region, physical))
            else:
                others += 1
    names = "X_IMAGE", "Y_IMAGE", *SHAPE_COLUMNS, "verdict", "class", "automatic", "physical"
    rows = [(*_geometry(region), *_tagged(region), physical) for region, physical in centred]
    table = Table(rows=rows or None, names=names, dtype=[float] * 5 + [str, str, bool, bool], meta={"areas": areas})
    on_sky = _sky_centres([region for region, _ in centred])
    if not np.isnan(on_sky).all():
        table["RA"], table["DEC"] = on_sky
        if not np.isnan(on_sky).any():
            table.remove_columns(["X_IMAGE", "Y_IMAGE"])
    return InputTable(
        table, "regions", notices=(f"Nova left out {counted(others, 'region')} with no centre.",) * bool(others)
    )


def _by_physical(text: str) -> dict[bool, list[str]]:
    """Sort the lines by whether they are in physical pixels, which the `regions` package reads only as `image`."""
    lines: dict[bool, list[str]] = {False: [], True: ["image"]}
    frame = None
    for line in text.split("\n"):
        while statement := _FRAME.match(line):
            frame, line = statement[1].lower(), line[statement.end() :]
            lines[False] += [frame] * (frame != "physical")
        if line.lstrip().startswith("global"):
            for part in lines.values():
                part.append(line)
        elif frame is None and "(" in line.partition("#")[0]:
            for physical, translated in _from_ciao(line):
                lines[physical].append(translated)
        else:
            lines[frame in (None, "physical")].append(line)
    return lines


def _from_ciao(line: str) -> list[tuple[bool, str]]:
    """Translate a line that no coordinate system precedes. Its positions are physical, unless written as angles."""
    shapes, _, properties = line.partition("#")
    translated = []
    for excluded, shape, arguments in _CIAO_SHAPE.findall(re.sub(r"(?i)^\s*field\s*\(\s*\)[&*]?", "", shapes)):
        values = re.split(r"\s*,\s*|\s+", arguments.strip())
        physical = not re.search(r"[:hd]", values[0])
        if shape.lower().startswith("rect") and physical:  # It is given by two corners.
            values = [str((float(low) + float(high)) / 2) for low, high in zip(values[:2], values[2:], strict=False)]
        if shape.lower().startswith("poly"):
            shape = "polygon"
        elif shape.lower() not in ("line", "text", "ellipse") or not properties:
            shape, values = "line" if shape == "line" else "point", values[: 4 if shape == "line" else 2]
        region = f"{'-' * bool(excluded)}{shape}({','.join(values)}) # {properties}"
        translated.append((physical, region if physical else f"icrs\n{region}"))
    return translated


def _parse(text: str) -> tuple[list[Any], int]:
    """Return the regions, and the number of shapes that the `regions` package does not know."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            regions = Regions.parse(text, format="ds9")
        except Exception as error:  # The parser lets any error through on a malformed line.
            raise NovaError(f"these regions cannot be read: {error}") from error
    skipped = [str(warning.message) for warning in caught]
    if problems := [message for message in skipped if "frame" in message]:
        raise NovaError(f"save the regions in image, physical or sky coordinates: {problems[0]}")
    return list(regions), sum("skipping" in message for message in skipped)


def _tags(region: Any) -> list[str]:
    return region.meta.get("tag", [])


def _geometry(region: Any) -> tuple[float, ...]:
    """Return the 1-based centre, and the 1-sigma axes and angle in degrees if the region is tagged as a shape."""
    if isinstance(region, SkyRegion):
        return (np.nan,) * 5
    x, y = np.add(region.center.xy, 1)
    if _SHAPE_TAG not in map(str.lower, _tags(region)) or not hasattr(region, "width"):
        return x, y, np.nan, np.nan, np.nan
    return x, y, region.width / 2 / DRAWN_SIGMAS, region.height / 2 / DRAWN_SIGMAS, region.angle.to_value("deg")


def _tagged(region: Any) -> tuple[str, str, bool]:
    """Return a region's verdict and class, either of which may be empty, and whether Nova made the label."""
    tags = _tags(region)
    verdicts = [tag for tag in map(str.lower, tags) if tag in list(Verdict)]
    classes = [tag.removeprefix(_CLASS_TAG) for tag in tags if tag.startswith(_CLASS_TAG)]
    untagged = "" if region.meta.get("include", 1) else Verdict.REJECT.value
    return next(iter(verdicts), untagged), next(iter(classes), ""), _AUTOMATIC_TAG in tags


def _sky_centres(regions: list[Any]) -> Floats:
    """Return the ICRS right ascensions and declinations in degrees, with NaN for the regions in pixels."""
    rows = defaultdict(list)
    for row, region in enumerate(regions):
        if isinstance(region, SkyRegion):
            rows[region.center.frame.name].append(row)
    centres = np.full((2, len(regions)), np.nan)
    for in_frame in rows.values():  # One conversion for each frame is far quicker than one for each region.
        places = SkyCoord([regions[row].center for row in in_frame]).icrs
        centres[:, in_frame] = places.ra.deg, places.dec.deg
    return centres


def regions_text(labels: ImageLabels, wcs: WCS | None = None) -> str:
    """Return an image's labels and areas as DS9 regions: in its pixels, or with a WCS as points in ICRS."""

    def coordinates(points: Floats) -> list[str]:
        if wcs is None:
            return [f"{x:.3f},{y:.3f}" for x, y in points + 1]
        places = equatorial(wcs, *points.T).icrs
        return [f"{ra:.8f},{dec:.8f}" for ra, dec in zip(places.ra.deg, places.dec.deg, strict=True)]

    lines = ["# Region file format: DS9 version 4.1", "image" if wcs is None else "icrs"]
    drawn = labels.ellipses.grown(DRAWN_SIGMAS)
    for row, centre in enumerate(coordinates(labels.points)):
        verdict, class_name = Verdict(labels.verdicts[row]), re.sub(r"[{};]", "_", labels.class_names[row])
        tags = [verdict, *[_CLASS_TAG + class_name] * bool(class_name), *[_AUTOMATIC_TAG] * int(labels.automatic[row])]
        properties = " ".join(f"tag={{{tag}}}" for tag in tags)
        if wcs is not None or np.isnan(drawn.a[row]):
            lines.append(f"point({centre}) # {_MARKS[verdict]} {properties}")
        else:
            shape = f"{drawn.a[row]:.4f},{drawn.b[row]:.4f},{np.degrees(drawn.theta[row]):.3f}"
            lines.append(f"ellipse({centre},{shape}) # {properties} tag={{{_SHAPE_TAG}}}")
    lines += [f"polygon({','.join(coordinates(area.outline))}) # tag={{{area.kind}}}" for area in labels.areas]
    return "\n".join(lines) + "\n"
