"""Sorting an image's detections into the kinds of marker. Nothing here touches the window, so a thread can do it."""

from dataclasses import dataclass

import numpy as np

from nova_engine.detection.unexplained import unexplained_light
from nova_engine.geometry.ellipses import Ellipses, Integers
from nova_engine.geometry.matching import inside_any, unpaired
from nova_engine.jobs.images import stored_notices
from nova_engine.network.encoding import claim, reach
from nova_engine.project.analysis import Analysis, Detections
from nova_engine.project.curation import labels_of
from nova_engine.project.labels import ImageLabels, Verdict
from nova_engine.sources import Sources
from nova_napari.layers import markers
from nova_napari.layers.markers import Marker


@dataclass(frozen=True)
class StoredResults:
    """What a project's cache holds about an image. Each part is None until a worker has stored it."""

    candidates: Ellipses | None
    detections: Detections | None
    notices: list[str] | None
    changes: tuple[Ellipses, Ellipses] | None
    """The sources gained and lost against another model."""


def read_results(analysis: Analysis, known: Detections | None, compared_with: int | None) -> StoredResults:
    """Read an image's results, apart from detections that are `known` already."""
    found = known or analysis.stored_detections()
    changes: tuple[Ellipses, Ellipses] | None = Ellipses.empty(), Ellipses.empty()
    if found and compared_with is not None:
        other = Analysis(analysis.project, analysis.image, analysis.project.models.get(compared_with).path)
        changes = _gained_and_lost(found.accepted, theirs.accepted) if (theirs := other.stored_detections()) else None
    return StoredResults(analysis.stored_candidates(), found, stored_notices(analysis), changes)


def _gained_and_lost(new: Sources, old: Sources) -> tuple[Ellipses, Ellipses]:
    is_lost, is_gained = unpaired(claim(old), new.centres)  # Retrain's report counts them in the same way.
    return new[is_gained], old[is_lost]


@dataclass(frozen=True)
class SortedDetections:
    """The detections that the user has not rejected, and the other markers that depend on the detections."""

    listed: Sources
    rows: Integers
    """The row of each listed source among all the scored places."""
    others: dict[Marker, Ellipses]


def sort_detections(
    found: Detections | None, labels: ImageLabels, candidates: Ellipses | None, all_kinds: bool
) -> SortedDetections:
    """Apply the threshold and the labels. Without `all_kinds`, leave out the markers that no label can change."""
    scored, threshold = (found.scored, found.threshold) if found else (Sources.empty(), 0.0)
    rows = np.flatnonzero(is_accepted := scored.score >= threshold)
    accepted = scored[rows]
    others: dict[Marker, Ellipses] = {}
    if found:
        light = unexplained_light(scored, threshold)
        others[markers.UNEXPLAINED] = light[labels_of(light, labels) < 0] if light else light
        if all_kinds:
            others[markers.BELOW_THRESHOLD] = scored[~is_accepted]
        if len(labels.rejections):
            rows = rows[np.append(labels.verdicts != Verdict.REJECT, True)[labels_of(accepted, labels)]]
    if all_kinds and candidates is not None:
        others[markers.SEP_ONLY] = candidates[~inside_any(reach(accepted), candidates.centres)]
    return SortedDetections(scored[rows], rows, others)
