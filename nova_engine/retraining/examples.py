"""The trainer's images for a Retrain: the labelled patches, and copies of them with injected stars."""

import numpy as np
from skimage.transform import resize

from nova_engine.detection.extended import EXTENDED_SIGMA
from nova_engine.detection.scales import coarse_scales, snr_image_at
from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.geometry.footprints import covered
from nova_engine.network.encoding import CLICK_SCATTER
from nova_engine.retraining.detections import CachedModel
from nova_engine.retraining.instruments import InjectedPatch
from nova_engine.retraining.kinds import Intent, star_radius
from nova_engine.retraining.patches import Patch
from nova_engine.training.examples import IGNORED, REVIEWED, LabelledImage


def real_images(patch: Patch, base: CachedModel) -> list[LabelledImage]:
    """Return a patch at its main scale, and at each coarser scale at which one of its labels is an extended source."""
    marks, rejections, coverage = _supervision(patch, base)
    images = [_at_scale(snr_image_at(patch.exposure, patch.scale), patch.scale, marks, rejections, coverage)]
    for scale in coarse_scales(base.model, patch.exposure, patch.scale):
        wide = [labels[labels.size * scale >= EXTENDED_SIGMA] for labels in (marks, rejections)]
        if any(wide):
            images.append(_at_scale(snr_image_at(patch.exposure, scale), scale, wide[0], wide[1], coverage.clip(max=0)))
    return images


def injected_image(injected: InjectedPatch, base: CachedModel, intent: Intent) -> LabelledImage:
    """Label the injected stars, and teach the rest of their light as sky wherever no real source may lie under it.

    Those of a kind that the user has ruled out are labelled as rejections.
    """
    patch, shape = injected.patch, injected.patch.coverage.shape
    marks, rejections, coverage = _supervision(patch, base)
    may_be_real = covered(base.scored(patch).grown(2, CLICK_SCATTER), shape)
    coverage[covered(injected.footprints, shape) & ~may_be_real & (coverage == 0)] = REVIEWED
    pixels = snr_image_at(injected.exposure, patch.scale)
    is_wanted = np.isin(injected.kinds, intent.wanted_stars)
    marks = Ellipses.join([injected.stars[is_wanted], marks])
    return _at_scale(pixels, patch.scale, marks, Ellipses.join([injected.stars[~is_wanted], rejections]), coverage)


def _supervision(patch: Patch, base: CachedModel) -> tuple[Ellipses, Ellipses, Floats]:
    """Return a patch's marks, rejections and coverage.

    Nothing is learned at the base model's unlabelled detections, since they hold the mistakes that are being corrected.
    """
    listed, coverage = base.listed(patch).grown(1, star_radius(patch.exposure)), patch.coverage.copy()
    coverage[covered(listed, coverage.shape) & (coverage == 0)] = IGNORED
    return patch.labels[patch.is_source], patch.labels[~patch.is_source], coverage


def _at_scale(pixels: Floats, scale: float, marks: Ellipses, rejections: Ellipses, coverage: Floats) -> LabelledImage:
    resized = resize(coverage, pixels.shape, order=0, anti_aliasing=False) if coverage.any() else None
    return LabelledImage(pixels, marks.rescaled(scale), rejections.rescaled(scale), resized)
