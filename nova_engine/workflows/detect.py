"""Running a model on images."""

from pathlib import Path

from astropy.table import Table

from nova_engine.catalog.table import catalog_table
from nova_engine.detector.decoding import dense_proposals
from nova_engine.detector.devices import choose_device
from nova_engine.detector.inference import find_sources, scan
from nova_engine.detector.model_file import load_model
from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.imaging.fits import Frame, ImageSource, as_frame
from nova_engine.imaging.sky import significance
from nova_engine.progress import Progress, silent
from nova_engine.project.models import bundled_model, model_checksum
from nova_engine.sparse_generation.clicks import PROPOSAL_FLOOR, ellipses_from_clicks
from nova_engine.training.cgps import SCORE_FLOOR, signed_heatmap


class Detector:
    """A model on a device. The defaults are the bundled model, its own threshold, and CUDA where there is one."""

    def __init__(self, model: str | Path | None = None, threshold: float | None = None, device: str = "auto") -> None:
        if threshold is not None and not 0 <= threshold <= 1:
            raise NovaError(f"The threshold is a score, from 0 to 1, and {threshold} is not.")
        path = Path(model) if model else bundled_model()
        self._checksum = model_checksum(path)
        self.model = load_model(path, choose_device(device))
        self.threshold = self.model.threshold if threshold is None else threshold

    def catalog(self, image: ImageSource, hdu: int | str | None = None) -> Table:
        """The detections in a FITS file or a 2-D array, best first."""
        frame = as_frame(image, hdu)
        scored = self.score(significance(frame.pixels))
        return self.as_table(frame, scored[scored.score >= self.threshold])

    def heatmap(self, image: ImageSource, hdu: int | str | None = None) -> Floats:
        """The signed CGPS confidence heatmap, in the image's shape."""
        pixels = as_frame(image, hdu).pixels
        return signed_heatmap(self.score(significance(pixels)), pixels.shape)

    def score(self, image: Floats, progress: Progress = silent) -> Ellipses:
        """Everything that the model notices in an image of significance, below the threshold too."""
        return find_sources(self.model.network, image, SCORE_FLOOR, progress)

    def ellipses_at(self, image: Floats, clicks: Floats) -> Ellipses:
        """Sparse Generation: an ellipse for each click on an image of significance."""
        if not len(clicks):
            return Ellipses.of()
        proposals = scan(self.model.network, image, lambda output: dense_proposals(output, PROPOSAL_FLOOR), near=clicks)
        return ellipses_from_clicks(clicks, proposals, image)

    def as_table(self, frame: Frame, ellipses: Ellipses) -> Table:
        return catalog_table(frame, ellipses, MODELSUM=self._checksum, MINSCORE=self.threshold)
