"""What each view is taught: the user's labels, CGPS pseudo-labels, and their exchange between views (CVCM)."""

from dataclasses import replace

import numpy as np

from nova_engine.detector.encoding import cores, reach
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.geometry.footprints import covered
from nova_engine.geometry.matching import inside_any
from nova_engine.training.cgps import stratify
from nova_engine.training.targets import Targets, paint_targets
from nova_engine.training.views import LabelledImage, Views

HARD_NEGATIVE_WEIGHT = 1.0


def from_labels(views: Views) -> tuple[Targets, Targets]:
    """For the weak and the strong view. Only the clicked places count: unclicked is not background."""
    crop = views.weak
    sources = replace(crop.sources, score=np.ones(len(crop.sources)))
    visible = views.visible(sources)
    shape = crop.pixels.shape
    rejected = covered(reach(crop.rejections), shape) * np.float32(1)
    return (
        paint_targets(sources, shape, np.maximum(rejected, covered(reach(sources), shape))),
        paint_targets(visible, shape, np.maximum(rejected, covered(reach(visible), shape))),
    )


def from_weak_teacher(views: Views, scored: Ellipses, trust: float) -> Targets:
    """Eq. 10, for the strong view: high pseudo-labels are sources, low ones hard negatives, doubtful ones left out.

    `trust` weighs the high ones alone. They are what the user is correcting, whereas empty sky stays empty.
    """
    crop, shape = views.weak, views.weak.pixels.shape
    high, doubtful, low = stratify(scored)
    visible = views.visible(_unlabelled(high, crop))
    weight = 1 + HARD_NEGATIVE_WEIGHT * covered(cores(low), shape).astype(np.float32)
    left_out = Ellipses.join([views.traceable(Ellipses.join([high, doubtful, crop.sources])), crop.rejections])
    weight[covered(reach(left_out), shape)] = 0
    targets = paint_targets(visible, shape, weight)
    targets.confidence_weight[covered(reach(visible), shape) & (weight == 0)] = trust
    return targets


def across_views(views: Views, in_weak: Ellipses, in_strong: Ellipses) -> tuple[Targets, Targets]:
    """Eq. 8, for the weak and the strong view: each is taught the sources that the other view's teacher is sure of."""
    crop = views.weak
    from_weak, from_strong = (_unlabelled(stratify(scored)[0], crop) for scored in (in_weak, in_strong))
    # The strong view's noise is partly made up, so what is found in it must show in the real pixels.
    mined, passed_on = (views.visible(sources) for sources in (from_strong, from_weak))
    return paint_targets(mined, crop.pixels.shape, 0), paint_targets(passed_on, crop.pixels.shape, 0)


def _unlabelled(pseudo_labels: Ellipses, crop: LabelledImage) -> Ellipses:
    """Where the user has spoken, the teacher does not."""
    return pseudo_labels[~inside_any(reach(Ellipses.join([crop.sources, crop.rejections])), pseudo_labels.centres)]
