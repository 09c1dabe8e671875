"""The trainer's images for a Retrain: the labelled patches, and copies of them with injected stars."""

import numpy as np
from skimage.transform import resize

from nova_engine.detection.extended import EXTENDED_SIGMA
from nova_engine.detection.scales import coarse_scales, snr_image_at
from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.geometry.footprints import covered
from nova_engine.network.encoding import CLICK_SCATTER
from nova_engine.retraining.instruments import InjectedPatch, Instrument
from nova_engine.retraining.kinds import Intent, kinds_at, star_radius
from nova_engine.retraining.patches import Patch
from nova_engine.training.examples import IGNORED, REVIEWED, LabelledImage

_PIECE_SIZE = 0.7
"""An ellipse that is smaller than this share of a star's is that of a piece of the star."""


def real_images(patch: Patch, instrument: Instrument, is_familiar: bool, intent: Intent) -> list[LabelledImage]:
    """Return a patch at its main scale, and at each coarser scale at which one of its labels is an extended source."""
    marks, rejections, coverage = _supervision(patch, instrument, is_familiar, intent)
    images = [_at_scale(snr_image_at(patch.exposure, patch.scale), patch.scale, marks, rejections, coverage)]
    for scale in coarse_scales(instrument.base.model, patch.exposure, patch.scale):
        wide = [labels[labels.size * scale >= EXTENDED_SIGMA] for labels in (marks, rejections)]
        if any(wide):
            images.append(_at_scale(snr_image_at(patch.exposure, scale), scale, wide[0], wide[1], coverage.clip(max=0)))
    return images


def injected_image(injected: InjectedPatch, instrument: Instrument, is_familiar: bool, intent: Intent) -> LabelledImage:
    """Label the injected stars, and teach the rest of their light as sky wherever no real source may lie under it.

    Those of a kind that the user has ruled out are labelled as rejections.
    """
    patch, shape = injected.patch, injected.patch.coverage.shape
    marks, rejections, coverage = _supervision(patch, instrument, is_familiar, intent)
    may_be_real = covered(instrument.base.scored(patch).grown(2, CLICK_SCATTER), shape)
    coverage[covered(injected.footprints, shape) & ~may_be_real & (coverage == 0)] = REVIEWED
    pixels = snr_image_at(injected.exposure, patch.scale)
    is_wanted = np.isin(injected.kinds, intent.wanted_stars)
    marks = Ellipses.join([injected.stars[is_wanted], marks])
    return _at_scale(pixels, patch.scale, marks, Ellipses.join([injected.stars[~is_wanted], rejections]), coverage)


def _supervision(
    patch: Patch, instrument: Instrument, is_familiar: bool, intent: Intent
) -> tuple[Ellipses, Ellipses, Floats]:
    """Return a patch's marks, rejections and coverage.

    The base model's detections of a kind that the user has ruled out are not taught back to it. Nor are any on an
    unfamiliar instrument, where it detects pieces of stars. There, a mark whose generated ellipse is that of a piece
    takes the ellipse of a whole star, at the user's click.
    """
    marks, coverage = patch.labels[patch.is_source], patch.coverage.copy()
    doubted = instrument.base.listed(patch)
    if is_familiar:
        doubted = doubted[np.isin(kinds_at(patch.exposure, doubted.centres), list(intent.ruled_out))]
    else:
        star, clicks = instrument.star_label(patch), patch.clicks[patch.is_source]
        is_piece = (marks.size < _PIECE_SIZE * star.size) | (np.hypot(*(marks.centres - clicks).T) > CLICK_SCATTER)
        x, y = clicks[is_piece].T
        marks = marks.with_geometry(Ellipses.of(x, y, star.a, star.b, star.theta), is_piece)
    coverage[covered(doubted.grown(1, star_radius(patch.exposure)), coverage.shape) & (coverage == 0)] = IGNORED
    return marks, patch.labels[~patch.is_source], coverage


def _at_scale(pixels: Floats, scale: float, marks: Ellipses, rejections: Ellipses, coverage: Floats) -> LabelledImage:
    resized = resize(coverage, pixels.shape, order=0, anti_aliasing=False) if coverage.any() else None
    return LabelledImage(pixels, marks.rescaled(scale), rejections.rescaled(scale), resized)
