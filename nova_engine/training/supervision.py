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


def from_labels(views: Views, grid: Grid, unlabelled_is_sky: bool = False) -> tuple[Targets, Targets]:
    """For the weak and the strong view. As a rule only labelled places and reviewed areas count."""
    sheet, coverage = views.weak, _coverage(views.weak, grid)
    sources = Sources.at(sheet.sources, confidence=1)
    visible = views.visible(sources)
    sky = (coverage != IGNORED if unlabelled_is_sky else coverage == REVIEWED) | grid.covered(reach(sheet.rejections))
    labelled = grid.covered(reach(sources))
    return (
        grid.paint(sources, (sky | labelled) * np.float32(1)),
        grid.paint(visible, ((sky & ~labelled) | grid.covered(reach(visible))) * np.float32(1)),
    )


def from_weak_teacher(
    views: Views, grid: Grid, scored: Sources, trust: float, settings: TeacherSettings, spared: Ellipses | None = None
) -> Targets:
    """Eq. 10, for the strong view: high pseudo-labels are sources, low ones hard negatives, doubtful ones left out.

    Without CGPS there is one threshold, and all below it is plain sky. `trust` weighs the high pseudo-labels alone:
    they may be the very mistakes that are being corrected, whereas empty sky stays empty. `spared` are never sky.
    """
    sheet = views.weak
    high, doubtful, low = stratify(scored, settings.tau, settings.tau_low)
    if not settings.cgps:
        high = replace(high, confidence=np.ones(len(high)))
        doubtful = Sources.empty()
        low = Sources.empty()
    visible = views.visible(_unlabelled(high, sheet))
    weight = 1 + HARD_NEGATIVE_WEIGHT * grid.covered(cores(low)).astype(np.float32)
    possible = Ellipses.join([high, doubtful, sheet.sources, spared or Ellipses.empty()])
    left_out = Ellipses.join([views.traceable(possible), sheet.rejections])
    weight[grid.covered(reach(left_out)) | (_coverage(sheet, grid) != 0)] = 0
    targets = grid.paint(visible, weight)
    targets.confidence_weight[grid.covered(reach(visible)) & (weight == 0)] = trust
    return targets


def across_views(views: Views, grid: Grid, in_weak: Sources, in_strong: Sources, tau: float) -> tuple[Targets, Targets]:
    """Eq. 8, for the weak and the strong view: each is taught the sources that the other view's teacher is sure of."""
    from_weak, from_strong = (
        _unlabelled(scored[scored.confidence > tau], views.weak) for scored in (in_weak, in_strong)
    )
    # The strong view's noise is partly made up, so what is found in it must show in the real pixels.
    mined, passed_on = (views.visible(sources) for sources in (from_strong, from_weak))
    return grid.paint(mined, 0), grid.paint(passed_on, 0)


def _coverage(sheet: LabelledImage, grid: Grid) -> Floats:
    return np.zeros(grid.shape) if sheet.coverage is None else grid.sample(sheet.coverage)


def _unlabelled(pseudo_labels: Sources, sheet: LabelledImage) -> Sources:
    """Where the user has spoken, the teacher does not."""
    spoken = inside_any(reach(Ellipses.join([sheet.sources, sheet.rejections])), pseudo_labels.centres)
    if sheet.coverage is not None:
        spoken |= pseudo_labels.values_in(sheet.coverage) != 0
    return pseudo_labels[~spoken]
