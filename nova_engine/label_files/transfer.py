"""Importing a project's labels from files, and exporting them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from astropy.table import Table, vstack
from astropy.wcs import WCS

from nova_engine.atomic import replacing
from nova_engine.catalog.formats import write_catalog
from nova_engine.errors import NovaError, printable
from nova_engine.io.wcs import equatorial
from nova_engine.label_files.columns import SHAPE_COLUMNS
from nova_engine.label_files.placing import Placer
from nova_engine.label_files.positions import read_positions
from nova_engine.label_files.rows import labels_of
from nova_engine.label_files.tables import check_holds_no_image, naming_file
from nova_engine.network.model_paths import model_checksum
from nova_engine.progress import Notify, warn
from nova_engine.project.analysis import Analysis
from nova_engine.project.image_index import ImageIndex
from nova_engine.project.images import ProjectImage
from nova_engine.project.label_ellipses import source_ellipses
from nova_engine.project.labels import Verdict
from nova_engine.project.project import ImageReference, Project

LABEL_FORMATS = (".csv", ".ecsv", ".fits", ".vot", ".reg")
"""The suffixes of the files that `export_labels` writes."""
IMPORT_PATTERNS = tuple(
    f"*{suffix}" for suffix in (*LABEL_FORMATS, ".tsv", ".txt", ".xlsx", ".tbl", ".cat", ".ldac", ".xml", ".dat", ".gz")
)
"""For a file dialog. `import_labels` itself tells a file's format from its content."""
_DECIMALS = 4
"""Rounding to this many decimals is far below the error of any position or axis."""


def import_labels(
    project: Project,
    file: str | Path,
    image: ImageReference | None = None,
    verdict: str | None = None,
    columns: str | Sequence[str] | None = None,
    coordinates: str | None = None,
    *,
    notify: Notify = warn,
    fallback: str | None = None,
) -> int:
    """Read labels from a table, a catalogue or a region file, as one undo step. One bad row imports nothing.

    Parameters
    ----------
    project : Project
        The project that takes the labels.
    file : str or Path
        A text table, an Excel workbook, a FITS, VOTable, ECSV, IPAC, CDS or SExtractor catalogue, or DS9 or CIAO
        regions. It may be compressed.
    image : str, Path or image, optional
        The image that the labels are on, for a file with no column `image`.
    verdict : {'source', 'reject', 'unsure'}, optional
        The verdict of every row, for a file with no column of verdicts.
    columns : str or pair of str, optional
        The names or numbers of the two position columns, as in ``"x,y"``, where Nova cannot tell them.
    coordinates : {'pixel', 'pixel0', 'physical', 'icrs', 'fk4', 'galactic'}, optional
        What those columns hold. `pixel` counts from 1, and `pixel0` from 0.
    notify : callable, optional
        Is told what was left out. The default issues a warning.
    fallback : str, optional
        Like `image`, but for pixel positions only, so that sky positions still go to every image that shows them.

    Returns
    -------
    int
        The number of labels and areas that were new.

    Raises
    ------
    UnknownColumnsError
        If the position columns cannot be told. Its attribute `columns` lists the table's columns.
    """
    path, default = Path(file), Verdict.parse(verdict) if verdict else None
    model = model_checksum(project.models.current())
    found = read_positions(path, columns, coordinates)
    with naming_file(path):
        placer = Placer(ImageIndex(project.images.all()), found, _reference(project, image), fallback)
        labels, areas = labels_of(found, placer, default, model), placer.areas()
        count = project.labels.add(labels, f"import of {printable(path.name)}", areas)
    for notice in dict.fromkeys([*found.notices, *placer.notices]):
        notify(f"{path.name}: {notice}")
    return count


def export_labels(
    project: Project,
    file: str | Path,
    image: ImageReference | None = None,
    ellipses: bool = False,
    sky: bool = False,
    device: str = "auto",
) -> int:
    """Write a project's labels to a file that `import_labels` reads.

    Parameters
    ----------
    project : Project
        The project whose labels are written.
    file : str or Path
        Its suffix gives the format: .csv, .ecsv, .fits, .vot or .reg. Only a region file carries the areas.
    image : str, Path or image, optional
        Write only this image's labels. A region file needs it, unless the project has one image.
    ellipses : bool, optional
        In a table, give each marked source its ellipse by Sparse Generation.
    sky : bool, optional
        Write ICRS positions in degrees, in place of 1-based pixels and ellipses.
    device : str, optional
        Where the network runs for `ellipses`.

    Returns
    -------
    int
        The number of labels that were written.
    """
    path, index = Path(file), ImageIndex(project.images.all())
    if path.suffix not in LABEL_FORMATS:
        raise NovaError(f"{path}: labels are written as {', '.join(LABEL_FORMATS)}.")
    check_holds_no_image(path)
    images = index.images if image is None else [project.find_image(image)]
    if path.suffix == ".reg":
        if len(images) != 1:
            raise NovaError("A region file holds the labels of one image. Name it.")
        return _write_regions(project, images[0], path, sky)
    counts = project.labels.counts()
    names = ["image", *(("ALPHA_J2000", "DELTA_J2000") if sky else ("X_IMAGE", "Y_IMAGE")), "verdict"]
    parts = [
        _label_table(Analysis(project, each, device=device), _name(index, each, path), names, ellipses, sky)
        for each in images
        if each.id in counts
    ]
    table = vstack(parts) if parts else Table(names=names, dtype=[str, float, float, str])
    if parts:
        unused = [name for name in ("class", "automatic") if not any(table[name])]
        table.remove_columns([*unused, *SHAPE_COLUMNS * bool(sky or np.isnan(table[SHAPE_COLUMNS[0]]).all())])
    if path.suffix == ".fits" and "class" in table.colnames and not "".join(table["class"]).isascii():
        raise NovaError(f"{path}: a FITS table cannot hold the accents in a class's name. Write .ecsv or .csv.")
    if path.suffix == ".csv":  # A spreadsheet would read "nan" as text.
        table.update(
            {name: np.ma.masked_invalid(table[name].value) for name in SHAPE_COLUMNS if name in table.colnames}
        )
    write_catalog(table, path)
    return len(table)


def _reference(project: Project, image: ImageReference | None) -> str | None:
    """Return the image as text. A file's name is left as it is, since it may stand for all the chips of a mosaic."""
    if image is None:
        return None
    return str(image) if isinstance(image, str | Path) else f"#{project.find_image(image).id}"


def _label_table(analysis: Analysis, name: str, names: list[str], ellipses: bool, sky: bool) -> Table:
    labels = analysis.project.labels.on(analysis.image.id)
    geometry = labels.ellipses.columns
    if ellipses:
        geometry[:, labels.is_source] = source_ellipses(analysis, labels).columns
    x, y, a, b, theta = geometry
    position = (geometry[:2] + 1).round(_DECIMALS)
    if sky:
        places = equatorial(_wcs(analysis.image), x, y).icrs
        position = np.array([places.ra.deg, places.dec.deg])
    shape = np.round([a, b, np.degrees(theta)], _DECIMALS)
    return Table(
        [np.full(len(x), name), *position, labels.verdicts, labels.class_names, labels.automatic, *shape],
        names=[*names, "class", "automatic", *SHAPE_COLUMNS],
    )


def _name(index: ImageIndex, image: ProjectImage, path: Path) -> str:
    """Return what to call an image. A FITS table holds only ASCII, so there an accented name becomes a number."""
    name = index.reference(image)
    return name if path.suffix != ".fits" or name.isascii() else f"#{image.id}"


def _wcs(image: ProjectImage) -> WCS:
    if (wcs := image.read().wcs) is None:
        raise NovaError(f"{image.file_name} has no WCS, so its labels have no sky positions.")
    return wcs


def _write_regions(project: Project, image: ProjectImage, path: Path, sky: bool) -> int:
    from nova_engine.label_files.regions import regions_text

    labels = project.labels.on(image.id)
    text = regions_text(labels, _wcs(image) if sky else None)
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
    return len(labels.ids)
