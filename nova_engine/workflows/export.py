"""A project's catalogues: the model's detections with the user's verdicts applied."""

from pathlib import Path

import numpy as np
from astropy.table import Table

from nova_engine.catalog.table import catalog_path, column, write_catalog
from nova_engine.detector.encoding import cores, reach
from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.geometry.matching import pair_up, strongest
from nova_engine.imaging.fits import Frame
from nova_engine.imaging.sky import significance
from nova_engine.progress import Notify, Progress, silent
from nova_engine.project.labels import ImageLabels
from nova_engine.project.project import Project
from nova_engine.workflows.analyse import detections_of
from nova_engine.workflows.detect import Detector


def export(
    project: Project, folder: str | Path, device: str = "auto", progress: Progress = silent, notify: Notify = silent
) -> list[Path]:
    """Write `folder/NAME.cat.fits` for each image, and return the paths. An unreadable image stops no other."""
    images, model = project.images.all(), project.models.current()
    detector, written, problems = Detector(model, device=device), [], []
    inputs = {place.resolve() for image in images for place in image.places}
    for done, image in enumerate(images):
        progress(done / len(images), f"Exporting {image.file_name}")
        try:
            path, frame = catalog_path(Path(folder), image.name, inputs), image.read().told(notify)
        except NovaError as error:
            problems.append(str(error))
            continue
        accepted = detections_of(project, image, model, device).accepted
        write_catalog(_curated(detector, frame, accepted, project.labels.on(image.id)), path)
        written.append(path)
    if problems:
        raise NovaError(f"Wrote {len(written)} of {len(images)} catalogues. {' '.join(problems)}")
    return written


def _curated(detector: Detector, frame: Frame, accepted: Ellipses, labels: ImageLabels) -> Table:
    """Each label speaks for one detection at most. A marked source with none gets its ellipse by Sparse Generation."""
    partner = pair_up(reach(accepted), labels.points)
    rows = np.arange(len(accepted))
    marked, kept = np.isin(rows, partner[labels.is_source]), ~np.isin(rows, partner[~labels.is_source])
    missed = partner[labels.is_source] < 0
    added = detector.ellipses_at(significance(frame.pixels), labels.sources)[missed] if any(missed) else Ellipses.of()
    # Two clicks on one source give one row.
    both = Ellipses.join([accepted[kept], added])
    added = added[strongest(cores(both), -np.arange(len(both), dtype=float))[kept.sum() :]]
    table = detector.as_table(frame, Ellipses.join([accepted[kept], added]))
    table.add_column(column("VERDICT", np.where(np.append(marked[kept], [True] * len(added)), "source", "unreviewed")))
    return table
