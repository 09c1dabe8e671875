"""From a catalogue or a table of positions to a list of sources on a reference image."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

import numpy as np
from astropy.coordinates import SkyCoord

from nova_engine.errors import NovaError, counted, noting_failure
from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses, Floats, Integers, Mask
from nova_engine.io.files import frame_name
from nova_engine.io.wcs import sky_to_pixels
from nova_engine.label_files.positions import Positions
from nova_engine.label_files.verdicts import read_verdicts
from nova_engine.multi_image.inputs import ImageInput
from nova_engine.multi_image.registration import LEAST_LISTED_STARS, onto_stars, register
from nova_engine.multi_image.source_list import SourceList
from nova_engine.multi_image.star_field import StarField
from nova_engine.progress import Notify
from nova_engine.project.labels import Verdict

REFERENCE_TRIALS = 5
"""For places on the sky, the reference is the best of this many images. Reading them all would double the time."""
_FURTHEST_FIT = 1.0
"""In pixels, from X_IMAGE and Y_IMAGE."""
_BRIGHTNESS_COLUMNS = ("FLUX_FIT", "FLUX_AUTO", "FLUX_APER", "flux", "MAG_AUTO", "mag", "SCORE")


def list_from_table(
    found: Positions, inputs: Sequence[ImageInput], reference: ImageInput | None, notify: Notify
) -> SourceList:
    """Put a table's sources on a reference image: the given one, the catalogue's own, or one of the inputs."""
    names = _image_names(found)
    if reference is None and len(names) == 1 and found.sky is None:
        reference = next(iter(_named(inputs, *names)), None)
    kept, candidates = _usable_rows(found, notify), [reference] if reference else inputs
    numbers = _numbers(found, kept, notify)
    pixels = None if found.pixels is None or len(names) > 1 else found.pixels[kept]
    if pixels is not None and (own := _own_image(found, candidates)):
        return SourceList.on(*own, catalog_ellipses(found)[kept], numbers)
    if found.sky is not None and (best := _best_with_wcs(found.sky[kept], candidates)):
        name, exposure, points = best
        return SourceList.on(name, exposure, Ellipses.circles(points, np.nan), numbers, found.sky[kept])
    if pixels is None and found.sky is None:
        raise NovaError("The table's pixel positions belong to several images. Give the rows of one, or RA and Dec.")
    if pixels is None:
        raise NovaError("The sources are given on the sky, and none lies on an image that has a WCS.")
    problems = list[str]()
    for name, exposure in islice(_exposures(candidates, problems), REFERENCE_TRIALS):
        with noting_failure(problems, name):
            points = replace(found, sky=None).on(exposure.frame)[kept]
            points = points if reference else _from_unknown_image(found, kept, points, name, exposure, notify)
            return SourceList.on(name, exposure, Ellipses.circles(points, np.nan), numbers)
    raise NovaError(problems[0])


def _usable_rows(found: Positions, notify: Notify) -> Mask:
    """Return the rows that have a position and that the user has not rejected."""
    placed = np.zeros(len(found), bool) if found.pixels is None else np.isfinite(found.pixels).all(axis=1)
    if found.sky is not None:
        placed |= np.isfinite(found.sky.ra.deg)
    kept = placed & np.array(
        [verdict is not Verdict.REJECT for verdict in read_verdicts(found.table, Verdict.SOURCE)], bool
    )
    if not kept.any():
        raise NovaError("The table lists no source.")
    if not kept.all():
        notify(f"Nova left out {counted((~kept).sum(), 'row')} of the table with a rejection or with no position.")
    return kept


def _numbers(found: Positions, kept: Mask, notify: Notify) -> Integers:
    """Return the table's own NUMBERs where they tell its rows apart, and otherwise the row numbers from 1."""
    if name := found.table.find("NUMBER"):
        with suppress(NovaError):
            numbers = found.table.numbers(name)[kept]
            if (numbers % 1 == 0).all() and abs(numbers).max() < 2**53 and len(np.unique(numbers)) == len(numbers):
                return numbers.astype(int)
        notify(f"The column {name} does not give each row a whole number of its own, so the rows are numbered from 1.")
    return np.flatnonzero(kept) + 1


def _image_names(found: Positions) -> set[str]:
    """Return the images or chips that the table's rows say they are on."""
    column = found.table.find("IMAGE_NAME", "image", "EXT_NUMBER")
    return set(found.table.texts(column)) if column else set()


def _named(inputs: Sequence[ImageInput], name: str) -> list[ImageInput]:
    """Return the inputs of this name, whatever their folders and suffixes."""
    return [each for each in inputs if frame_name(Path(each.name)) == frame_name(Path(unquote(name)))]


def catalog_ellipses(found: Positions) -> Ellipses:
    """Return the ellipses of one of Nova's catalogues, at their fitted centres. Unknown axes are NaN."""

    def column(name: str) -> Floats:
        return found.table.numbers(name) if name in found.table.names else np.full(len(found), np.nan)

    assert found.pixels is not None
    fitted = np.column_stack([column("X_FIT"), column("Y_FIT")]) - 1
    # A user who has moved X_IMAGE in the table means that place, and not the old fit's.
    x, y = np.where((np.hypot(*(fitted - found.pixels).T) < _FURTHEST_FIT)[:, None], fitted, found.pixels).T
    return Ellipses.of(x, y, column("A_IMAGE"), column("B_IMAGE"), np.radians(column("THETA_IMAGE")))


def _exposures(inputs: Sequence[ImageInput], problems: list[str]) -> Iterator[tuple[str, Exposure]]:
    """Yield the chips that can be read, with their names."""
    for each in inputs:
        with noting_failure(problems, each.name):
            for name, frame in each.frames():
                yield name, each.photometry.exposure_of(frame)


def _own_image(found: Positions, inputs: Sequence[ImageInput]) -> tuple[str, Exposure] | None:
    """Find the image that one of Nova's catalogues was made of, by its name and its pixels."""
    cards = found.table.meta
    named = _named(inputs, str(cards.get("IMAGE", "")))
    return next((pair for pair in _exposures(named, []) if pair[1].frame.checksum == cards.get("IMAGESUM")), None)


def _best_with_wcs(sky: SkyCoord, inputs: Sequence[ImageInput]) -> tuple[str, Exposure, Floats] | None:
    """Return the image with most stars among the first that hold any of the places, and the places on it."""
    best, most_stars, trials = None, -1, 0
    for name, exposure in _exposures(inputs, []):
        if (wcs := exposure.frame.wcs) is None:
            continue
        points = sky_to_pixels(wcs, sky, exposure.pixels.shape)
        if not Ellipses.circles(points).on_frame(exposure.pixels.shape).any():
            continue
        if len((field := StarField.of(exposure)).stars) > most_stars:
            best, most_stars = (name, exposure, onto_stars(points, field)), len(field.stars)
        if (trials := trials + 1) == REFERENCE_TRIALS:
            break
    return best


def _from_unknown_image(
    found: Positions, kept: Mask, pixels: Floats, name: str, exposure: Exposure, notify: Notify
) -> Floats:
    """Return pixel positions on this image: by their own pattern for a catalogue, and as they are for a plain table."""
    own_image = found.table.meta.get("IMAGE")
    if (column := found.table.find(*_BRIGHTNESS_COLUMNS)) and len(pixels) >= LEAST_LISTED_STARS:
        brightness = found.table.numbers(column)[kept] * (-1 if column.lower().startswith("mag") else 1)
        field, extent = StarField.of(exposure), np.ceil(pixels.max(axis=0)[::-1]).clip(0).astype(int) + 1
        stars = pixels[np.argsort(-brightness, kind="stable")]
        with suppress(NovaError):
            return register(StarField(tuple(extent), None, stars, np.full(len(stars), np.inf), field.fwhm), field)(
                pixels
            )
    if own_image:
        raise NovaError(
            f"The catalogue is of {unquote(str(own_image))}, and its stars do not match those of {name}. "
            "Give that image too, or name the image that its positions are on as the reference."
        )
    notify(f"The table's pixel positions are taken to be those on {name}.")
    return pixels
