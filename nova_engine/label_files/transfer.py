"""A project's labels to and from files."""

from pathlib import Path

import numpy as np
from astropy.table import Table

from nova_engine.atomic import replacing
from nova_engine.catalog.formats import write_catalog
from nova_engine.catalog.sky import on_sky
from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.label_files.formats import read_labels
from nova_engine.label_files.placing import Placer
from nova_engine.label_files.rows import SHAPE_COLUMNS
from nova_engine.network.model_paths import model_checksum
from nova_engine.progress import Notify, silent
from nova_engine.project.analysis import Analysis
from nova_engine.project.image_index import ImageIndex
from nova_engine.project.images import ProjectImage
from nova_engine.project.label_ellipses import source_ellipses
from nova_engine.project.labels import Verdict
from nova_engine.project.project import Project

LABEL_FORMATS = (".csv", ".ecsv", ".fits", ".vot", ".reg")


def import_labels(
    project: Project,
    file: str | Path,
    image: str | Path | None = None,
    verdict: str | None = None,
    notify: Notify = silent,
    fallback: str | None = None,
) -> int:
    """Read labels as one undo step, and return how many were new. A bad row imports nothing.

    `image` and `verdict` are for a file that does not give them itself. `fallback` is `image` for pixels alone.
    """
    placer = Placer(ImageIndex(project.images.all()), None if image is None else str(image), fallback)
    default = Verdict.parse(verdict) if verdict else None
    model = model_checksum(project.models.current())
    labels, areas = read_labels(Path(file), placer, default, model, notify)
    return project.labels.add(labels, f"import of {Path(file).name}", areas)


def export_labels(
    project: Project,
    file: str | Path,
    image: str | Path | None = None,
    ellipses: bool = False,
    sky: bool = False,
    device: str = "auto",
) -> int:
    """Write labels in the format of the file's suffix, and return how many.

    With `ellipses`, each marked source has its ellipse by Sparse Generation. With `sky`, positions are on the sky.
    """
    path, index = Path(file), ImageIndex(project.images.all())
    if path.suffix not in LABEL_FORMATS:
        raise NovaError(f"{path}: labels are written as {', '.join(LABEL_FORMATS)}.")
    project.check_not_an_image(path)
    images = [index.find(image)] if image else index.images
    if path.suffix == ".reg":
        if len(images) != 1:
            raise NovaError("A region file holds the labels of one image. Name it.")
        return _write_regions(project, images[0], path)
    counts, rows = project.labels.counts(), list[tuple[object, ...]]()
    for each in (each for each in images if each.id in counts):
        analysis = Analysis(project, each, device=device)
        labels = project.labels.on(each.id)
        columns = labels.ellipses.columns
        if ellipses:
            columns[:, labels.is_source] = source_ellipses(analysis, labels).columns
        position = _sky_positions(analysis, Ellipses(*columns)) if sky else (columns[:2] + 1).round(4)
        shape = np.array([columns[2], columns[3], np.degrees(columns[4])]).round(4)
        rows += zip([_name(index, each, path)] * len(labels.ids), *position, labels.verdicts, *shape, strict=True)
    names = ["image", *(("ALPHA_J2000", "DELTA_J2000") if sky else ("X_IMAGE", "Y_IMAGE")), "verdict", *SHAPE_COLUMNS]
    table = Table(rows=rows, names=names, dtype=[str, float, float, str, float, float, float])
    if sky or np.isnan(table[SHAPE_COLUMNS[0]]).all():
        table.remove_columns(SHAPE_COLUMNS)
    write_catalog(table, path)
    return len(table)


def _name(index: ImageIndex, image: ProjectImage, path: Path) -> str:
    """A FITS table holds only ASCII, so there an accented name gives way to the image's number."""
    name = index.reference(image)
    return name if path.suffix != ".fits" or name.isascii() else f"#{image.id}"


def _sky_positions(analysis: Analysis, ellipses: Ellipses) -> tuple[object, object]:
    if analysis.frame.wcs is None:
        raise NovaError(f"{analysis.image.file_name} has no WCS, so its labels have no sky positions.")
    places = on_sky(analysis.frame.wcs, Ellipses.circles(ellipses.centres))
    return places.ra, places.dec


def _write_regions(project: Project, image: ProjectImage, path: Path) -> int:
    from nova_engine.label_files.regions import regions_text

    labels = project.labels.on(image.id)
    with replacing(path) as scratch:
        scratch.write_text(regions_text(labels), encoding="ascii")
    return len(labels.ids)
