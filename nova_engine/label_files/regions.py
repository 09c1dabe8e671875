"""DS9 regions as labels and areas, and back. A tag gives the verdict or the area's kind; exclusion rejects."""

import re
import warnings
from typing import Any

import numpy as np
from astropy.coordinates import SkyCoord
from regions import PolygonPixelRegion, PolygonSkyRegion, Regions, SkyRegion

from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import DRAWN_SIGMAS, Ellipses
from nova_engine.io.wcs import sky_to_pixels
from nova_engine.label_files.placing import Placer
from nova_engine.project.labels import Area, AreaKind, ImageLabels, Label, Verdict

_MARKS = {
    Verdict.SOURCE: "point=box color=yellow",
    Verdict.REJECT: "point=x color=magenta",
    Verdict.UNSURE: "point=diamond",
}
_SHAPE_TAG, _PHYSICAL = "shape", r"(?m)^physical\b"


def read_regions(text: str, placer: Placer, verdict: Verdict) -> tuple[list[Label], list[Area], int]:
    """With the number of regions that are neither: lines, text, and polygons with no tag."""
    if len(set(re.findall(r"(?m)^# tile (\d+)", text))) > 1:
        raise NovaError("it holds the regions of several chips. Import each chip's from a file of its own.")
    if re.search(_PHYSICAL, text) and _is_uncut(placer):
        text = re.sub(_PHYSICAL, "image", text)
    with warnings.catch_warnings(record=True) as skipped:
        warnings.simplefilter("always")
        try:
            regions = Regions.parse(text, format="ds9")
        except Exception as error:  # The parser lets any error through on a malformed line.
            raise NovaError(f"these DS9 regions cannot be read: {error}") from error
    if problems := [str(warning.message) for warning in skipped if "frame" in str(warning.message)]:
        raise NovaError(f"save the regions in image or sky coordinates: {problems[0]}")
    on_sky: dict[str, list[tuple[SkyCoord, Verdict]]] = {}
    labels = []
    areas = []
    others = sum("skipping" in str(warning.message) for warning in skipped)
    for region in regions:
        tags = [tag.lower() for tag in region.meta.get("tag", [])]
        given = next(
            (Verdict(tag) for tag in tags if tag in list(Verdict)),
            verdict if region.meta.get("include", 1) else Verdict.REJECT,
        )
        kinds = [AreaKind(tag) for tag in tags if tag in list(AreaKind)]
        if kinds and isinstance(region, PolygonPixelRegion | PolygonSkyRegion):
            areas += _areas(region, kinds[0], placer)
        elif not hasattr(region, "center") or hasattr(region, "text"):
            others += 1
        elif isinstance(region, SkyRegion):
            on_sky.setdefault(region.center.frame.name, []).append((region.center, given))
        else:
            labels.append(_label(region, given, _SHAPE_TAG in tags, placer))
    for entries in on_sky.values():
        centres, verdicts = zip(*entries, strict=True)
        labels += placer.from_sky(SkyCoord(centres), verdicts, placer.default())
    return labels, areas, others


def _is_uncut(placer: Placer) -> bool:
    """DS9's physical coordinates are the image's own, unless the header says that it is binned or cut from another."""
    header = (placer.default() or placer.only_image()).read().header
    return all(header.get(key, same) == same for key, same in (("LTV1", 0), ("LTV2", 0), ("LTM1_1", 1), ("LTM2_2", 1)))


def _label(region: Any, verdict: Verdict, has_shape: bool, placer: Placer) -> Label:
    image = placer.default() or placer.only_image()
    (x, y) = map(float, region.center.xy)
    image.check_position(x, y)
    if not (has_shape and hasattr(region, "angle")):
        return Label(image.id, x, y, verdict)
    a, b = (side / 2 / DRAWN_SIGMAS for side in (region.width, region.height))
    return Label(image.id, x, y, verdict, shape=image.checked_shape(a, b, region.angle.to_value("rad")))


def _areas(region: Any, kind: AreaKind, placer: Placer) -> list[Area]:
    if isinstance(region, PolygonPixelRegion):
        return [Area((placer.default() or placer.only_image()).id, kind, np.transpose(region.vertices.xy))]
    outlines = [
        (image, sky_to_pixels(wcs, region.vertices, image.shape)) for image, wcs in placer.with_wcs(placer.default())
    ]
    return [Area(image.id, kind, outline) for image, outline in outlines if np.isfinite(outline).all()]


def regions_text(labels: ImageLabels) -> str:
    lines = ["# Region file format: DS9 version 4.1", "image"]
    drawn: Ellipses = labels.ellipses.shifted(1, 1).grown(DRAWN_SIGMAS)
    for (x, y, a, b, theta), verdict in zip(drawn.columns.T, labels.verdicts, strict=True):
        if np.isnan(a):
            lines.append(f"point({x:.3f},{y:.3f}) # {_MARKS[Verdict(verdict)]} tag={{{verdict}}}")
        else:
            tags = f"tag={{{verdict}}} tag={{{_SHAPE_TAG}}}"
            lines.append(f"ellipse({x:.3f},{y:.3f},{a:.4f},{b:.4f},{np.degrees(theta):.3f}) # {tags}")
    for area in labels.areas:
        lines.append(f"polygon({','.join(f'{value + 1:.2f}' for value in area.outline.ravel())}) # tag={{{area.kind}}}")
    return "\n".join(lines) + "\n"
