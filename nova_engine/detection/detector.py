"""Running a model on images."""

from copy import copy
from pathlib import Path
from typing import Self

import numpy as np
from astropy.table import Table

from nova_engine.catalog.table import catalog_table, stacked
from nova_engine.detection.search import find_sources
from nova_engine.errors import NovaError
from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Floats
from nova_engine.io.files import Hdu, ImageSource, as_frames
from nova_engine.io.frame import Frame
from nova_engine.network.cgps import signed_heatmap
from nova_engine.network.devices import choose_device
from nova_engine.network.model_file import load_model
from nova_engine.network.model_paths import bundled_model, model_checksum
from nova_engine.photometry.measure import Measurements, measure
from nova_engine.photometry.settings import Photometry
from nova_engine.progress import Progress, silent
from nova_engine.sources import Sources

FROM_HEADER = Photometry()
DOUBTFUL = 0.25
"""Above this score, a place that is not listed still gets a flux in the fit."""


class Detector:
    """A model on a device. The defaults are the bundled model, its own threshold, and CUDA where there is one."""

    def __init__(self, model: str | Path | None = None, threshold: float | None = None, device: str = "auto") -> None:
        path = Path(model) if model else bundled_model()
        self.checksum = model_checksum(path)
        self.model = load_model(path, choose_device(device))
        self.threshold = self._checked(threshold)

    def at_threshold(self, threshold: float | None) -> Self:
        """The same model with another cut, or with None its own."""
        other = copy(self)
        other.threshold = self._checked(threshold)
        return other

    def _checked(self, threshold: float | None) -> float:
        if threshold is not None and not 0 <= threshold <= 1:
            raise NovaError(f"The threshold is a score, from 0 to 1, and {threshold} is not.")
        return self.model.threshold if threshold is None else threshold

    def catalog(
        self, image: ImageSource, hdu: Hdu = None, plane: int | None = None, photometry: Photometry | None = FROM_HEADER
    ) -> Table:
        """The detections in a file or a 2-D array, best first. With `photometry` None, their ellipses alone."""
        parts = [(self.frame_catalog(frame, photometry), frame.hdu) for frame in as_frames(image, hdu, plane)]
        return (
            parts[0][0]
            if len(parts) == 1
            else stacked([table for table, _ in parts], "EXT_NUMBER", [hdu for _, hdu in parts])
        )

    def heatmap(self, image: ImageSource, hdu: Hdu = None, plane: int | None = None) -> Floats:
        """The signed CGPS confidence heatmap, in the image's shape."""
        pixels = next(as_frames(image, hdu, plane)).good_pixels
        return signed_heatmap(self.score(Exposure.of_pixels(pixels)), pixels.shape)

    def frame_catalog(self, frame: Frame, photometry: Photometry | None) -> Table:
        scored = self.score(image := Exposure(frame))
        listed, others = scored[scored.score >= self.threshold], scored[scored.score < self.threshold]
        del scored  # A huge, crowded frame needs the room.
        measured = self.measurements(frame, image, listed, others, photometry)
        del image
        return self.as_table(frame, listed, measured)

    def score(self, image: Exposure, progress: Progress = silent) -> Sources:
        """Everything that the model notices, below the threshold too."""
        return find_sources(self.model, image, progress)

    def measurements(
        self, frame: Frame, image: Exposure, ellipses: Sources, others: Sources, photometry: Photometry | None
    ) -> Measurements | None:
        """`others` are the scored places that are not to be listed."""
        is_small = others.size < 2 * np.median(ellipses.size if len(ellipses) else 1)
        doubtful = others[(others.score > DOUBTFUL) & (is_small | (others.score >= self.threshold))]
        return None if photometry is None else measure(frame, image.sky, ellipses, photometry, doubtful)

    def as_table(self, frame: Frame, ellipses: Sources, measured: Measurements | None) -> Table:
        return catalog_table(frame, ellipses, measured, MODELSUM=self.checksum, MINSCORE=self.threshold)
