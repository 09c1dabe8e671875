"""Working out which of a project's images each imported position lies on, and where."""

from collections import defaultdict
from dataclasses import dataclass
from urllib.parse import unquote

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.wcs import WCS
from scipy.spatial import KDTree

from nova_engine.errors import NovaError, counted
from nova_engine.geometry.ellipses import Ellipses, Floats, Integers
from nova_engine.io.wcs import sky_to_pixels
from nova_engine.label_files.catalogs import SEXTRACTOR
from nova_engine.label_files.positions import Positions, from_physical
from nova_engine.project.image_index import ImageIndex
from nova_engine.project.images import ProjectImage
from nova_engine.project.labels import Area

_SAME_FRAME = 1.0
"""In pixels. If a table's pixel and sky positions differ by more than this in the median, it is of another frame."""
_SAME_SOURCE = 5.0
"""In pixels. Two kinds of centroid of one source differ by less, so a row that differs by more has been edited."""
_CONE_MARGIN = 1.5
"""A cone this much wider than an image's corners holds the whole image, whatever its distortion."""


@dataclass(frozen=True, eq=False)
class Placed:
    """Some rows of a table, and their 0-based (x, y) on one image."""

    image: ProjectImage
    rows: Integers
    points: Floats
    from_pixels: bool


@dataclass(frozen=True, eq=False)
class _Header:
    """What is needed of an image besides its pixels."""

    cards: fits.Header
    wcs: WCS | None
    image_hdus: list[int]


class Placer:
    """Places the rows of one table.

    `image` is the user's choice for a table that names none. `fallback` is the same for pixel positions only.
    """

    def __init__(self, index: ImageIndex, found: Positions, image: str | None, fallback: str | None) -> None:
        self._index, self._found, self._table = index, found, found.table
        self._chosen, self._fallback = image, fallback
        self._headers: dict[ProjectImage, _Header] = {}
        self._image_column = self._table.find("image")
        self.notices: list[str] = []

    def place(self, rows: Integers) -> list[Placed]:
        """Place each row on its image. A sky position goes to every image that shows it, unless one is named."""
        pixels, sky = self._found.pixels, self._found.sky
        has_sky = np.zeros(len(self._table), bool) if sky is None else np.isfinite(sky.ra.deg)
        has_pixels = np.zeros(len(self._table), bool) if pixels is None else np.isfinite(pixels).all(1) | ~has_sky
        placed, by_sky = list[Placed](), defaultdict[str | None, list[Integers]](list)
        for (reference, extension), group in self._groups(rows).items():
            in_pixels = group[has_pixels[group]]
            here = self._by_pixels(in_pixels, reference, extension, has_sky[in_pixels]) if len(in_pixels) else None
            placed += [here] if here else []
            by_sky[self._sky_target(reference)].append(group[~has_pixels[group]] if here else group)
        for reference, groups in by_sky.items():
            if len(group := np.concatenate(groups)):
                placed += self._by_sky(group, reference)
        if missed := len(rows) - len(np.unique(np.concatenate([rows[:0], *(part.rows for part in placed)]))):
            if missed == len(rows):
                raise NovaError("no sky position in it lies on an image.")
            self.notices.append(f"Nova left out {counted(missed, 'sky position')} outside the images.")
        return placed

    def areas(self) -> list[Area]:
        """Place the areas of a region file."""
        areas = []
        for kind, corners, physical in self._table.meta["areas"] if self._table.kind == "regions" else ():
            if isinstance(corners, SkyCoord):
                for image, wcs in self._with_wcs(self._chosen):
                    if np.isfinite(outline := sky_to_pixels(wcs, corners, image.shape)).all():
                        areas.append(Area(image.id, kind, outline))
            else:
                image = self._pixel_image(None, None)
                outline = from_physical(corners, self._header(image).cards) if physical else corners
                areas.append(Area(image.id, kind, outline))
        return areas

    def _groups(self, rows: Integers) -> dict[tuple[str | None, int | None], Integers]:
        """Sort the rows by the image and the extension that they name."""
        table = self._table
        references: list[str | None] = [None] * len(table)
        if self._image_column:
            references = list(table.texts(self._image_column))
        elif column := table.find("IMAGE_NAME"):
            references = [unquote(name, errors="surrogateescape") for name in table.texts(column)]
        column = table.find("EXT_NUMBER")
        extensions = table.numbers(column) if column else np.full(len(table), np.nan)
        groups = defaultdict(list)
        for row, extension in zip(rows.tolist(), extensions[rows].tolist(), strict=True):
            groups[references[row], int(extension) if extension.is_integer() else None].append(row)
        return {key: np.array(group) for key, group in groups.items()}

    def _by_pixels(
        self, rows: Integers, reference: str | None, extension: int | None, has_sky: np.ndarray
    ) -> Placed | None:
        """Place rows by their pixel columns, or return None if their sky columns should be used instead."""
        assert self._found.pixels is not None
        try:
            image = self._pixel_image(reference, extension)
        except NovaError as error:
            if has_sky.all() and self._chosen is None:
                return None
            raise self._table.error(int(rows[0]), error) from error
        points, physical = self._found.pixels[rows], self._found.physical[rows]
        if physical.any():
            points[physical] = from_physical(points[physical], self._header(image).cards)
        if has_sky.any() and not self._agree(image, rows[has_sky], points[has_sky], named=bool(reference)):
            self.notices.append(
                f"its pixel positions are not those of {image.file_name}, so its sky positions are used."
            )
            return None
        return Placed(image, rows, points, from_pixels=True)

    def _agree(self, image: ProjectImage, rows: Integers, points: Floats, named: bool) -> bool:
        """Tell whether the pixel positions are those of this image. Refuse if either kind could be the right one."""
        assert self._found.sky is not None
        if (wcs := self._header(image).wcs) is None:
            return True
        offsets = np.hypot(*(sky_to_pixels(wcs, self._found.sky[rows], image.shape) - points).T)
        offsets = np.nan_to_num(offsets, nan=np.inf)
        if offsets.min() > _SAME_FRAME and self._table.meta.get("IMAGESUM") == image.checksum:
            return True  # The table was made from these very pixels, and the WCS has been corrected since.
        if np.median(offsets) <= _SAME_FRAME and offsets.max() <= _SAME_SOURCE:
            return True
        if np.quantile(offsets, 0.25, method="lower") > _SAME_FRAME and not (named and self._image_column):
            return False
        choices = " or ".join(",".join(pair.names) for pair in self._found.columns)
        raise self._table.error(
            int(rows[offsets.argmax()]),
            f"Its pixel and sky positions disagree on {image.file_name}. Choose with --columns: {choices}.",
        )

    def _pixel_image(self, reference: str | None, extension: int | None) -> ProjectImage:
        """Return the image that pixel positions are on: the row's, the user's, the header's, or the only one."""
        meta, images = self._table.meta, self._index.images
        if reference == "" and not self._chosen:
            raise NovaError("There is no value for image.")
        if reference := reference or self._chosen:
            return self._chip(reference, extension)
        if len(same := [image for image in images if image.checksum == meta.get("IMAGESUM")]) == 1:
            return same[0]
        if "IMAGE" in meta:
            name = unquote(str(meta["IMAGE"]), errors="surrogateescape")
            if extension is None and str(meta.get("IMAGEHDU")).isdecimal():
                return self._index.find(name, int(meta["IMAGEHDU"]))
            return self._chip(name, extension)
        if self._fallback:
            images = [self._index.find(self._fallback)]
        if len({image.path for image in images}) != 1 or (extension is None and len(images) > 1):
            raise NovaError("Pixel positions need an image. Add a column 'image', or name one for the whole file.")
        return images[0] if extension is None else self._chip(images[0].path, extension)

    def _chip(self, reference: str, extension: int | None) -> ProjectImage:
        """Return the chip with this EXT_NUMBER. Nova writes the HDU there, and SExtractor counts image HDUs from 1."""
        chips = self._index.fitting(reference)
        if extension is None or not chips:
            return self._index.find(reference)
        table, hdus = self._table, self._header(chips[0]).image_hdus or [0]
        by_nova = str(table.meta.get("CREATOR")).startswith("Nova") or table.find("SCORE")
        by_sextractor = table.meta.get("ORIGIN") == SEXTRACTOR or table.find("NUMBER", "FLUX_AUTO", "MAG_AUTO", "FLAGS")
        numbers = set(np.unique(table.numbers(str(table.find("EXT_NUMBER")))).tolist())
        can_be_counted = 1 <= extension <= len(hdus) and not numbers & ({0, *hdus} - set(range(1, len(hdus) + 1)))
        must_be_counted = bool(numbers & set(range(1, len(hdus) + 1)) - set(hdus))
        counted = not by_nova and can_be_counted and (by_sextractor or must_be_counted)
        return self._index.find(reference, hdus[extension - 1] if counted else extension)

    def _sky_target(self, reference: str | None) -> str | None:
        """Return the one file that sky positions are meant for. A catalogue's own record of its image is no limit."""
        if not (reference and self._image_column):
            return self._chosen
        if self._index.fitting(reference):
            return reference
        self.notices.append(f"the project has no image '{reference}', so its rows go to any image that shows them.")
        return self._chosen

    def _by_sky(self, rows: Integers, reference: str | None) -> list[Placed]:
        assert self._found.sky is not None
        places = self._found.sky[rows]
        directions, placed = KDTree(places.cartesian.xyz.value.T), []
        for image, wcs in self._with_wcs(reference):
            if len(near := _near(directions, wcs, image.shape)):
                points = sky_to_pixels(wcs, places[near], image.shape)
                shown = Ellipses.circles(points).on_frame(image.shape)
                placed.append(Placed(image, rows[near[shown]], points[shown], from_pixels=False))
        return placed

    def _with_wcs(self, reference: str | None) -> list[tuple[ProjectImage, WCS]]:
        """Return the images of one file, or else all the images, that have a WCS."""
        images = self._index.images
        if reference:
            images = self._index.fitting(reference)
            if len({image.path for image in images}) != 1:
                images = [self._index.find(reference)]
        usable = []
        for image in images:
            try:
                usable += [(image, wcs)] if (wcs := self._header(image).wcs) else []
            except NovaError as error:
                if reference:
                    raise
                self.notices.append(f"{error} It gets none of the labels.")
        if not usable:
            lacking = f"{images[0].file_name} has none" if reference else "no image has one"
            raise NovaError(f"sky positions need a WCS, and {lacking}.")
        return usable

    def _header(self, image: ProjectImage) -> _Header:
        if image not in self._headers:
            frame = image.read()
            self._headers[image] = _Header(frame.header, frame.wcs, [hdu for hdu, _ in frame.hdus])
        return self._headers[image]


def _near(directions: KDTree, wcs: WCS, shape: tuple[int, int]) -> Integers:
    """Return the directions in a cone round an image, so that a survey's table is not projected onto every image."""
    x, y = np.meshgrid(np.linspace(-1, shape[1], 3), np.linspace(-1, shape[0], 3))
    grid = wcs.pixel_to_world(x.ravel(), y.ravel()).icrs.cartesian.xyz.value.T
    radius = _CONE_MARGIN * np.linalg.norm(grid - grid[4], axis=1).max()
    if not radius < 1:  # An all-sky map has corners that are far apart, or off the sky.
        return np.arange(directions.n)
    return np.array(sorted(directions.query_ball_point(grid[4], radius)), int)
