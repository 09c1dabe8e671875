"""Running a model on images, and making their catalogues."""

from collections.abc import Collection
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from astropy.table import Table

from nova_engine.catalog.images import KINDS, FittedImage
from nova_engine.catalog.table import catalog_table, notice_cards, stacked
from nova_engine.classification.classifier import Classifier
from nova_engine.classification.columns import class_columns
from nova_engine.detection.search import find_sources, notices
from nova_engine.detection.unexplained import unexplained_light, unexplained_notices
from nova_engine.errors import NovaError
from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Floats
from nova_engine.io.files import GivenWcs, Hdu, ImageSource, as_frames
from nova_engine.io.frame import Frame
from nova_engine.network.cgps import signed_heatmap
from nova_engine.network.devices import choose_device
from nova_engine.network.model_file import load_model
from nova_engine.network.model_paths import bundled_model, model_checksum
from nova_engine.photometry.measure import measure
from nova_engine.photometry.scene import ImageName
from nova_engine.photometry.settings import Photometry
from nova_engine.progress import Notify, Progress, silent, warn
from nova_engine.sources import Sources

FROM_HEADER = Photometry()
DOUBTFUL = 0.25
"""A candidate with a higher score is fitted though it is not listed, so that its light goes to no listed source."""


class Detector:
    """Finds and measures the sources in astronomical images.

    Parameters
    ----------
    model : path, optional
        A model file, as `retrain` and `train` write. The default is the bundled model.
    threshold : float, optional
        The lowest score to list, from 0 to 1. A score is the probability that a source is real. The default is the
        model's own threshold.
    device : str
        "cpu", "cuda", "cuda:N" or "mps". With "auto", it is CUDA where there is a usable card.
    clumps : bool
        Whether to list the clumps of large galaxies too, each with its galaxy's NUMBER in the column PARENT.

    Attributes
    ----------
    threshold : float
        The lowest score that is listed.
    checksum : str
        The start of the model file's SHA-256, which catalogues record as MODELSUM.
    classifier : Classifier or None
        A project's classes. With None, each source's CLASS is "star" or "galaxy".

    Raises
    ------
    NovaError
        If the model cannot be read, the device is not there or the threshold is out of range. The methods raise it
        for an image that cannot be read.

    Examples
    --------
    >>> detector = nova.Detector()
    >>> catalog = detector.catalog("field.fits", photometry=nova.Photometry(zero_point=25, aperture=[5, 10]))
    >>> stars = catalog[(catalog["CLASS"] == "star") & (catalog["FLAGS"] == 0)]
    >>> residual = detector.fit("field.fits").residual
    """

    def __init__(
        self,
        model: str | Path | None = None,
        threshold: float | None = None,
        device: str = "auto",
        *,
        clumps: bool = False,
    ) -> None:
        path = Path(model) if model else bundled_model()
        self.checksum = model_checksum(path)
        self.model = self._saved_model = load_model(path, choose_device(device))
        self.model = self.with_clumps(clumps).model
        self.threshold = self._checked(threshold)
        self.classifier: Classifier | None = None

    def catalog(
        self,
        image: ImageSource,
        hdu: Hdu = None,
        plane: int | None = None,
        photometry: Photometry | None = FROM_HEADER,
        *,
        wcs: GivenWcs | None = None,
        psf: Any = None,
        notify: Notify = warn,
    ) -> Table:
        """List and measure the sources of an image, best first.

        Parameters
        ----------
        image : path, array, CCDData, NDData, HDU or HDUList
            In an array, NaN or a mask marks the blank pixels.
        hdu : int or str, optional
            The number or name of the HDU. By default, every chip of a mosaic is listed.
        plane : int, optional
            The plane of a cube, counted from 1. The default is the first.
        photometry : Photometry or None
            The gain, zero point, saturation level and apertures. By default the image's own are used. With None, only
            the ellipses and scores are listed.
        wcs : astropy.wcs.WCS, optional
            It takes the place of the image's own.
        psf : path, array or photutils PSF model, optional
            It takes the place of the PSF that is measured on the image's stars. `photometry` gives its oversampling.
        notify : callable
            It is called with each thing that you should know, such as a gain that was set aside. The default is a
            warning. The catalogue's header records them too.

        Returns
        -------
        astropy.table.Table
            A row for each source, in SExtractor's conventions: the first pixel's centre is (1, 1), angles are in
            degrees, and fluxes are in the unit of the pixels. FLUX_FIT is the total flux. Each column has its unit and
            a description, which `catalog.info` prints.
        """
        frames = as_frames(image, hdu, plane, wcs)
        chips = {frame.hdu: self.frame_catalog(frame, photometry, psf=psf, notify=notify) for frame in frames}
        tables = list(chips.values())
        return tables[0] if len(tables) == 1 else stacked(tables, "EXT_NUMBER", list(chips))

    def fit(
        self,
        image: ImageSource,
        hdu: Hdu = None,
        plane: int | None = None,
        photometry: Photometry = FROM_HEADER,
        *,
        wcs: GivenWcs | None = None,
        psf: Any = None,
        notify: Notify = warn,
    ) -> FittedImage:
        """Make an image's catalogue together with its model, residual and sky images.

        Parameters
        ----------
        image, hdu, plane, photometry, wcs, psf, notify
            As for `catalog`, except that by default only the first chip of a mosaic is taken.

        Returns
        -------
        FittedImage
            It has the attributes `catalog`, `model`, `residual` and `sky`. The last three are arrays of the image's
            shape and unit, which add up to its pixels.
        """
        exposure = photometry.exposure_of(next(as_frames(image, hdu, plane, wcs)), psf)
        table, images = self._catalog_and_images(exposure, *self._split(exposure), photometry, notify, KINDS)
        return FittedImage(table, images["model"], images["residual"], images["sky"])

    def heatmap(
        self,
        image: ImageSource,
        hdu: Hdu = None,
        plane: int | None = None,
        *,
        wcs: GivenWcs | None = None,
        notify: Notify = warn,
    ) -> Floats:
        """Draw the model's confidence over an image, as Nova Teacher's signed CGPS heatmap.

        Parameters
        ----------
        image, hdu, plane, wcs, notify
            As for `catalog`, except that by default only the first chip of a mosaic is taken.

        Returns
        -------
        array
            It has the image's shape. It is positive on likely sources, negative on unlikely ones, and 0 elsewhere.
        """
        frame = next(as_frames(image, hdu, plane, wcs)).notify(notify)
        return signed_heatmap(self.score(Exposure(frame)), frame.pixels.shape)

    def at_threshold(self, threshold: float | None) -> Self:
        """Return a detector that shares this one's model, with another threshold, or with None the model's own."""
        other = copy(self)
        other.threshold = self._checked(threshold)
        return other

    def with_clumps(self, clumps: bool) -> Self:
        """Return a detector with this one's network, which lists clumps if told to or if its model was taught to."""
        other = copy(self)
        other.model = replace(self._saved_model, clumps=clumps or self._saved_model.clumps)
        return other

    def score(self, image: Exposure, progress: Progress = silent) -> Sources:
        """Return every candidate of an exposure with its score, including those below the threshold."""
        return find_sources(self.model, image, progress)

    def frame_catalog(
        self, frame: Frame, photometry: Photometry | None, *, psf: Any = None, notify: Notify = silent
    ) -> Table:
        """Make the catalogue of one frame that has been read already. The arguments are those of `catalog`."""
        exposure = (photometry or FROM_HEADER).exposure_of(frame, psf)
        return self.table(exposure, *self._split(exposure), photometry, notify=notify)

    def table(
        self,
        exposure: Exposure,
        listed: Sources,
        unlisted: Sources,
        photometry: Photometry | None,
        *,
        notify: Notify = silent,
    ) -> Table:
        """Make a catalogue of the sources `listed`. `unlisted` are the exposure's other candidates."""
        return self._catalog_and_images(exposure, listed, unlisted, photometry, notify, ())[0]

    def _catalog_and_images(
        self,
        exposure: Exposure,
        listed: Sources,
        unlisted: Sources,
        photometry: Photometry | None,
        notify: Notify,
        images: Collection[ImageName],
    ) -> tuple[Table, dict[ImageName, Floats]]:
        frame, unexplained = exposure.frame, len(unexplained_light(unlisted, self.threshold))
        cards: dict[str, Any] = {"MODELSUM": self.checksum, "MINSCORE": self.threshold, "UNEXPLND": unexplained}
        of_search = [*notices(self.model, exposure), *unexplained_notices(unexplained, len(listed))]
        told = [*frame.notices, *exposure.notices, *(f"{frame.title}: {notice}" for notice in of_search)]
        for notice in told:
            notify(notice)
        cards |= notice_cards(frame, told)
        if photometry is None:
            return catalog_table(frame, listed, **cards), {}
        # A wide candidate that is not listed is more often a patch of nebula, which the sky takes in.
        is_small = unlisted.size < 2 * np.median(listed.size if len(listed) else 1)
        doubtful = unlisted[(unlisted.score > DOUBTFUL) & (is_small | (unlisted.score >= self.threshold))]
        measured = measure(exposure, listed, photometry, doubtful, images=images)
        measured.columns.update(class_columns(exposure, listed, measured.columns, self.classifier))
        if self.classifier:
            cards["CLASSSUM"] = self.classifier.checksum
        return catalog_table(frame, listed, measured, **cards), measured.scene.images

    def _split(self, exposure: Exposure) -> tuple[Sources, Sources]:
        """Return the candidates at and above the threshold, and those below it."""
        scored = self.score(exposure)
        return scored[scored.score >= self.threshold], scored[scored.score < self.threshold]

    def _checked(self, threshold: float | None) -> float:
        if threshold is not None and not 0 <= threshold <= 1:
            raise NovaError(f"The threshold is a score, from 0 to 1, and {threshold} is not.")
        return self.model.threshold if threshold is None else threshold
