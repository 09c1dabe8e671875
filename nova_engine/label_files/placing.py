"""Which of a project's images an imported position belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.wcs import WCS

from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.io.wcs import sky_to_pixels
from nova_engine.project.image_index import ImageIndex
from nova_engine.project.images import ProjectImage
from nova_engine.project.labels import Label, Verdict


@dataclass
class Placer:
    index: ImageIndex
    reference: str | None
    """The image of a file that names none."""
    fallback: str | None = None
    """The same, for pixel positions only. Sky positions then go to every image that shows them."""
    hdu: int | None = None
    """Of that image, where the file's header gives it."""
    unreadable: list[str] = field(default_factory=list)
    off_images: int = 0
    """How many sky positions have fallen on no image."""

    def named(self, reference: str, hdu: int | None) -> ProjectImage:
        """SExtractor numbers a lone image 1, though it is HDU 0."""
        lone = hdu == 1 and [image.hdu for image in self.index.fitting(reference)] == [0]
        return self.index.find(reference, None if lone else hdu)

    def default(self, hdu: int | None = None) -> ProjectImage | None:
        return None if self.reference is None else self.named(self.reference, self.hdu if hdu is None else hdu)

    def only_image(self) -> ProjectImage:
        if self.fallback:
            return self.index.find(self.fallback)
        if len(self.index.images) != 1:
            raise NovaError("Pixel positions need an image. Add a column 'image', or name one for the whole file.")
        return self.index.images[0]

    def with_wcs(self, image: ProjectImage | None) -> list[tuple[ProjectImage, WCS]]:
        """One image, or else all of them."""
        found = [(image, image.read().wcs)] if image else []
        for each in () if image else self.index.images:
            try:
                found.append((each, each.read().wcs))
            except NovaError as error:
                self.unreadable.append(str(error))
        if not (usable := [(each, wcs) for each, wcs in found if wcs is not None]):
            raise NovaError(
                f"sky positions need a WCS, and {image.file_name + ' has none' if image else 'no image has one'}."
            )
        return usable

    def from_sky(self, places: SkyCoord, verdicts: Sequence[Verdict], image: ProjectImage | None) -> list[Label]:
        """A label on every image that shows the place. That none does is no fault in a survey's table."""
        labels, landed = [], np.zeros(len(verdicts), bool)
        for each, wcs in self.with_wcs(image):
            points = sky_to_pixels(wcs, places, each.shape)
            rows = np.flatnonzero(Ellipses.circles(points).on_frame(each.shape))
            labels += [Label(each.id, float(points[row, 0]), float(points[row, 1]), verdicts[int(row)]) for row in rows]
            landed[rows] = True
        self.off_images += int((~landed).sum())
        return labels
