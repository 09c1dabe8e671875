"""A project's catalogues: the model's detections, with the user's verdicts applied or merely noted."""

from pathlib import Path

import numpy as np
from astropy.table import Table

from nova_engine.catalog.columns import column
from nova_engine.catalog.formats import catalog_path, check_not_anothers, write_catalog, write_ldac
from nova_engine.catalog.table import header_text, stacked
from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import Integers
from nova_engine.geometry.matching import pair_up, strongest
from nova_engine.network.encoding import claim, cores
from nova_engine.progress import Notify, Progress, silent
from nova_engine.project.analysis import Analysis
from nova_engine.project.label_ellipses import source_ellipses
from nova_engine.project.labels import AreaKind, ImageLabels, Verdict
from nova_engine.project.project import Project
from nova_engine.sources import Sources


def export(
    project: Project,
    folder: str | Path,
    device: str = "auto",
    format: str = "fits",
    model_only: bool = False,
    combined: bool = False,
    *,
    progress: Progress = silent,
    notify: Notify = silent,
) -> list[Path]:
    """Write `folder/NAME.cat.FORMAT` for each image, or one file for all, and return the paths.

    An unreadable image stops no other.
    """
    if combined and format in ("reg", "ldac"):
        raise NovaError(f"A .{format} file belongs to one image, so the project cannot be combined in one.")
    images, folder = project.images.all(), Path(folder)
    inputs = {place.resolve() for image in images for place in image.places}
    whole = catalog_path(folder, project.folder.name, inputs, suffix=format)
    parts, written, problems = dict[str, Table](), list[Path](), list[str]()
    for done, image in enumerate(images):
        progress(done / len(images), f"Exporting {image.file_name}")
        try:
            analysis = Analysis(project, image, device=device)
            frame = analysis.frame.notify(notify)
            if combined:
                parts[header_text(image.name)] = image_catalog(analysis, model_only)
                continue
            check_not_anothers(path := catalog_path(folder, image.name, inputs, suffix=format), frame)
            table = image_catalog(analysis, model_only)
            if format == "ldac":
                write_ldac([(table, frame)], path)
            else:
                write_catalog(table, path)
            written.append(path)
        except NovaError as error:
            problems.append(str(error))
    if problems:  # A combined catalogue with images missing would pass for the whole.
        raise NovaError(f"Wrote {len(written)} of {1 if combined else len(images)} catalogues. {' '.join(problems)}")
    if parts:
        write_catalog(stacked(list(parts.values()), "IMAGE_NAME", list(parts)), whole)
        written.append(whole)
    return written


def image_catalog(analysis: Analysis, model_only: bool = False) -> Table:
    """Each label speaks for one detection at most. A marked source with none gets its ellipse by Sparse Generation."""
    labels = analysis.project.labels.on(analysis.image.id)
    frame = analysis.frame
    found = analysis.detections()
    accepted = found.accepted
    partner = pair_up(claim(found.accepted), labels.points)
    verdicts = np.full(len(accepted), "unreviewed")
    verdicts[partner[partner >= 0]] = labels.verdicts[partner >= 0]
    kept, added = np.ones(len(accepted), bool), Sources.empty()
    if not model_only:
        ignored = labels.within(AreaKind.IGNORED, accepted.centres) | labels.within(AreaKind.REVIEWED, accepted.centres)
        kept = np.where(verdicts == "unreviewed", ~ignored, verdicts != Verdict.REJECT)
        accepted = _with_users_shapes(accepted, labels, partner)
        added = _missed(analysis, labels, partner, accepted[kept])
    rest = found.scored[found.scored.score < found.threshold]
    rest = Sources.join([found.accepted[~kept], rest[pair_up(claim(added), rest.centres) < 0]])
    listed = Sources.join([accepted[kept], added])
    measured = analysis.detector.measurements(frame, analysis.exposure, listed, rest, analysis.settings.photometry)
    table = analysis.detector.as_table(frame, listed, measured)
    table.add_column(column("ORIGIN", np.repeat(["model", "click"], [kept.sum(), len(added)])))
    table.add_column(column("VERDICT", np.append(verdicts[kept], np.full(len(added), "source"))))
    table.meta |= {"MINSCORE": found.threshold, "LABELSUM": labels.checksum, "CURATED": not model_only}
    return table


def _with_users_shapes(accepted: Sources, labels: ImageLabels, partner: Integers) -> Sources:
    shaped = (partner >= 0) & ~np.isnan(labels.ellipses.a)
    return accepted.with_geometry(labels.ellipses[shaped], partner[shaped])


def _missed(analysis: Analysis, labels: ImageLabels, partner: Integers, listed: Sources) -> Sources:
    if not (missed := partner[labels.is_source] < 0).any():
        return Sources.empty()
    ellipses, scored = source_ellipses(analysis, labels)[missed], analysis.detections().scored
    added = Sources.at(ellipses, score=np.append(scored.score, 0)[pair_up(claim(scored), ellipses.centres)])
    # Two clicks on one source give one row.
    both = Sources.join([listed, added])
    return added[strongest(cores(both), -np.arange(len(both), dtype=float))[len(listed) :]]
