"""What each view is taught: the labels, CGPS pseudo-labels, and their exchange between views (CVCM)."""

from dataclasses import replace

import numpy as np

from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.geometry.matching import inside_any
from nova_engine.network.cgps import stratify
from nova_engine.network.encoding import cores, reach
from nova_engine.sources import Sources
from nova_engine.training.config import TeacherSettings
from nova_engine.training.examples import IGNORED, REVIEWED, LabelledImage
from nova_engine.training.grid import Grid
from nova_engine.training.targets import Targets
from nova_engine.training.views import Views

HARD_NEGATIVE_WEIGHT = 1.0
"""This is added to the weight of sky, so a low-confidence pseudo-label counts twice."""


def from_labels(
    views: Views, grid: Grid, unlabelled_is_sky: bool = False, likely: Ellipses | None = None
) -> tuple[Targets, Targets]:
    """Return the targets that the labels give the weak and the strong view.

    Only labelled places and reviewed areas count, unless `unlabelled_is_sky` is set. Even then, the teacher's `likely`
    sources are left out, or a kind of source that nobody labels, such as the faint ones, could never be learned.
    """
    mosaic, coverage = views.weak, _coverage(views.weak, grid)
    sources = Sources.at(mosaic.sources, confidence=1)
    visible = views.visible(sources)
    sky = (coverage == REVIEWED) | grid.covered(reach(mosaic.rejections))
    if unlabelled_is_sky:
        sky |= (coverage != IGNORED) & ~grid.covered(reach(likely or Ellipses.empty()))
    labelled = grid.covered(reach(sources))
    return (
        grid.paint(sources, (sky | labelled) * np.float32(1)),
        grid.paint(visible, ((sky & ~labelled) | grid.covered(reach(visible))) * np.float32(1)),
    )


def from_weak_teacher(
    views: Views,
    grid: Grid,
    scored: Sources,
    source_weight: float,
    settings: TeacherSettings,
    protected: Ellipses | None = None,
) -> Targets:
    """Return the targets that the weak view's teacher gives the strong view (Eq. 10).

    High pseudo-labels are sources, low ones are hard negatives, and doubtful ones are left out. Without CGPS there is
    one threshold, and all below it is plain sky. `source_weight` weighs the high pseudo-labels alone, because they may
    be the very mistakes that are being corrected. The `protected` places are never taught as sky.
    """
    mosaic = views.weak
    high, doubtful, low = stratify(scored, settings.tau, settings.tau_low)
    if not settings.cgps:
        high = replace(high, confidence=np.ones(len(high)))
        doubtful = Sources.empty()
        low = Sources.empty()
    visible = views.visible(_unlabelled(high, mosaic))
    weight = 1 + HARD_NEGATIVE_WEIGHT * grid.covered(cores(low)).astype(np.float32)
    possible = Ellipses.join([high, doubtful, mosaic.sources, protected or Ellipses.empty()])
    left_out = Ellipses.join([views.traceable(possible), mosaic.rejections])
    weight[grid.covered(reach(left_out)) | (_coverage(mosaic, grid) != 0)] = 0
    targets = grid.paint(visible, weight)
    targets.confidence_weight[grid.covered(reach(visible)) & (weight == 0)] = source_weight
    return targets


def anchor(targets: Targets, views: Views, grid: Grid, start: Floats, noticed: Ellipses) -> None:
    """Set the strong view's targets to `start`, the starting network's confidence, wherever nothing is clearly seen.

    Neither a user nor a few seconds of training can judge faint sources better than pretraining has, so this holds the
    limit of detection in place. `noticed` are the sources that the teacher or the starting network has noticed.
    """
    mosaic = views.weak
    clear = Ellipses.join([views.visible(Ellipses.join([noticed, mosaic.sources])), mosaic.rejections])
    held = ~grid.covered(reach(clear)) & (_coverage(mosaic, grid) == 0) & ~np.isnan(grid.sample(mosaic.pixels))
    targets.confidence[held], targets.confidence_weight[held] = start[held], 1


def across_views(views: Views, grid: Grid, in_weak: Sources, in_strong: Sources, tau: float) -> tuple[Targets, Targets]:
    """Return targets that teach the weak and the strong view the sure sources of the other view's teacher (Eq. 8)."""
    from_weak, from_strong = (
        _unlabelled(scored[scored.confidence > tau], views.weak) for scored in (in_weak, in_strong)
    )
    # The strong view's noise is partly made up, so what is found in it must show in the real pixels.
    mined, passed_on = (views.visible(sources) for sources in (from_strong, from_weak))
    return grid.paint(mined, 0), grid.paint(passed_on, 0)


def _coverage(mosaic: LabelledImage, grid: Grid) -> Floats:
    return np.zeros(grid.shape) if mosaic.coverage is None else grid.sample(mosaic.coverage)


def _unlabelled(pseudo_labels: Sources, mosaic: LabelledImage) -> Sources:
    """Drop the pseudo-labels that overlap a label, a reviewed area or an ignored area."""
    overlaps = inside_any(reach(Ellipses.join([mosaic.sources, mosaic.rejections])), pseudo_labels.centres)
    if mosaic.coverage is not None:
        overlaps |= pseudo_labels.values_in(mosaic.coverage) != 0
    return pseudo_labels[~overlaps]
