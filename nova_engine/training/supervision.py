"""What each view is taught: the user's labels, CGPS pseudo-labels, and their exchange between views (CVCM)."""

import numpy as np

from nova_engine.detector.encoding import cores, reach
from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.geometry.footprints import covered
from nova_engine.geometry.matching import inside_any
from nova_engine.training.cgps import stratify
from nova_engine.training.targets import Targets, paint_targets
from nova_engine.training.views import LabelledImage, Views

HARD_NEGATIVE_WEIGHT = 1.0


def from_labels(views: Views) -> tuple[Targets, Targets]:
    """For the weak and the strong view. Only the clicked places count: unclicked is not background."""
    crop = views.weak
    visible, _ = views.split_by_visibility(crop.sources)
    shape = crop.pixels.shape
    rejected = covered(reach(crop.rejections), shape) * np.float32(1)
    return (
        paint_targets(crop.sources, shape, np.maximum(rejected, covered(reach(crop.sources), shape))),
        paint_targets(visible, shape, np.maximum(rejected, covered(reach(visible), shape))),
    )


def from_weak_teacher(views: Views, scored: Ellipses) -> Targets:
    """Eq. 10, for the strong view: high pseudo-labels are sources, low ones hard negatives, doubtful ones left out."""
    crop = views.weak
    high, doubtful, low = stratify(scored)
    visible, hidden = views.split_by_visibility(_unlabelled(high, crop))
    weight: Floats = 1 + HARD_NEGATIVE_WEIGHT * covered(cores(low), crop.pixels.shape).astype(np.float32)
    left_out = Ellipses.join([doubtful, hidden, crop.sources, crop.rejections])
    weight[covered(reach(left_out), crop.pixels.shape)] = 0
    return paint_targets(visible, crop.pixels.shape, weight)


def across_views(views: Views, in_weak: Ellipses, in_strong: Ellipses) -> tuple[Targets, Targets]:
    """Eq. 8, for the weak and the strong view: each is taught the sources that the other view's teacher is sure of."""
    crop = views.weak
    from_weak, from_strong = (_unlabelled(stratify(scored)[0], crop) for scored in (in_weak, in_strong))
    # The strong view's noise is partly made up, so what is found in it must show in the real pixels.
    mined, passed_on = (views.split_by_visibility(sources)[0] for sources in (from_strong, from_weak))
    return paint_targets(mined, crop.pixels.shape, 0), paint_targets(passed_on, crop.pixels.shape, 0)


def _unlabelled(pseudo_labels: Ellipses, crop: LabelledImage) -> Ellipses:
    """Where the user has spoken, the teacher does not."""
    return pseudo_labels[~inside_any(reach(Ellipses.join([crop.sources, crop.rejections])), pseudo_labels.centres)]
