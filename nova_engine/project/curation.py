"""An image's list of sources once the user's labels have been applied to the model's detections."""

from dataclasses import dataclass

import numpy as np

from nova_engine.geometry.ellipses import Ellipses, Integers
from nova_engine.geometry.matching import inside_any, pair_up, points_inside, strongest
from nova_engine.network.encoding import claim, cores
from nova_engine.project.analysis import Analysis
from nova_engine.project.label_ellipses import source_ellipses
from nova_engine.project.labels import AreaKind, ImageLabels, Verdict
from nova_engine.sources import Sources

_SAME_LIGHT_SIGMAS = 1.5
"""An unlisted detection this close to a source that the user has added or shaped is a piece of that source."""


@dataclass(frozen=True)
class Curated:
    """The rows of an image's catalogue: the detections that remain, and then the sources that only the user found."""

    listed: Sources
    detected: int
    """The number of rows that are detections."""
    label: Integers
    """For each row, the row of its label, or -1."""
    unlisted: Sources
    """Doubtful and rejected detections, whose light the listed sources must not take in."""


def labels_of(sources: Ellipses, labels: ImageLabels) -> Integers:
    """Return the row of each source's label, or -1. A label applies to the nearest source only."""
    partner, label = pair_up(claim(sources), labels.points), np.full(len(sources), -1)
    label[partner[partner >= 0]] = np.flatnonzero(partner >= 0)
    return label


def curate(analysis: Analysis, labels: ImageLabels, model_only: bool = False) -> Curated:
    """Apply labels to an image's detections, or with `model_only` just find the label of each."""
    found = analysis.detections()
    accepted, doubtful = found.accepted, found.scored[found.scored.score < found.threshold]
    label = labels_of(accepted, labels)
    if model_only:
        return Curated(accepted, len(accepted), label, doubtful)
    in_area = labels.within(AreaKind.IGNORED, accepted.centres) | labels.within(AreaKind.REVIEWED, accepted.centres)
    kept = np.where(label < 0, ~in_area, np.append(labels.verdicts, "")[label] != Verdict.REJECT)
    shaped = ~np.isnan(np.append(labels.ellipses.a, np.nan)[label])
    detections = accepted.with_geometry(labels.ellipses[label[shaped]], shaped)[kept]
    added, added_label = _missed_sources(analysis, labels, label, detections)
    listed = Sources.join([detections, added])
    unlisted = Sources.join([accepted[~kept], doubtful])
    unlisted = _without_pieces(unlisted, listed[np.append(shaped[kept], np.ones(len(added), bool))])
    return Curated(listed, len(detections), np.append(label[kept], added_label), unlisted)


def _missed_sources(
    analysis: Analysis, labels: ImageLabels, taken: Integers, detections: Sources
) -> tuple[Sources, Integers]:
    """Return the marked sources that have no detection, with ellipses by Sparse Generation, and their labels' rows."""
    marks = np.flatnonzero(labels.is_source)
    missed = ~np.isin(marks, taken)
    rows = marks[missed]
    has_shape = ~np.isnan(labels.ellipses.a[rows])
    ellipses = labels.ellipses[rows] if has_shape.all() else source_ellipses(analysis, labels)[missed]
    scored = analysis.detections().scored
    added = Sources.at(ellipses, score=np.append(scored.score, 0)[pair_up(claim(scored), ellipses.centres)])
    # Two clicks on one source give one row. Two ellipses that the user has set, as by a split, are two sources.
    both = Sources.join([detections, added])
    distinct = has_shape | strongest(cores(both), -np.arange(len(both), dtype=float))[len(detections) :]
    return added[distinct], rows[distinct]


def _without_pieces(unlisted: Sources, users: Sources) -> Sources:
    """Drop the unlisted detections that are the same light as a source of the user's, and would share its flux."""
    is_piece = inside_any(users.grown(_SAME_LIGHT_SIGMAS, 1), unlisted.centres)
    is_piece[points_inside(unlisted.grown(_SAME_LIGHT_SIGMAS, 1), users.centres)[0]] = True
    return unlisted[~is_piece]
