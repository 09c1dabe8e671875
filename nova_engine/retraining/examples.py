"""The trainer's examples for a Retrain: the labelled patches, and copies of them with injected stars."""

import numpy as np
from skimage.transform import resize

from nova_engine.detection.scales import coarse_scales, snr_image_at
from nova_engine.geometry.ellipses import Ellipses, Floats
from nova_engine.geometry.footprints import covered
from nova_engine.retraining.detections import CachedModel
from nova_engine.retraining.instruments import InjectedPatch
from nova_engine.retraining.patches import Patch
from nova_engine.training.examples import REVIEWED, Examples, LabelledImage

EXTENDED_SIGMA = 2.0
"""In binned pixels. A source at least this wide is searched for at that binning, so its label is taught there too."""


def training_examples(patches: list[Patch], injections: list[InjectedPatch], base: CachedModel) -> Examples:
    """Return every patch at the scales at which it is searched, and every injection at its patch's main scale."""
    real = Examples.of([image for patch in patches for image in _at_each_scale(patch, base)])
    return real.with_injected([_with_injected_stars(injection, base) for injection in injections])


def _at_each_scale(patch: Patch, base: CachedModel) -> list[LabelledImage]:
    images = []
    for scale in [patch.scale, *coarse_scales(base.model, patch.exposure, patch.scale)]:
        is_main = scale == patch.scale
        shown = (patch.labels.size * scale >= EXTENDED_SIGMA) | is_main
        if is_main or shown.any():
            pixels, labels = snr_image_at(patch.exposure, scale), patch.labels.rescaled(scale)
            coverage = _resized(patch.coverage if is_main else patch.coverage.clip(max=0), pixels)
            images.append(
                LabelledImage(pixels, labels[shown & patch.is_source], labels[shown & ~patch.is_source], coverage)
            )
    return images


def _with_injected_stars(injection: InjectedPatch, base: CachedModel) -> LabelledImage:
    """Label the injected stars, and teach the rest of their light as sky wherever no real source may lie under it."""
    patch, shape = injection.patch, injection.patch.coverage.shape
    is_known = covered(injection.footprints, shape) & ~covered(base.scored(patch).grown(2, 2), shape)
    pixels = snr_image_at(injection.exposure, patch.scale)
    coverage = _resized(np.where(is_known & (patch.coverage == 0), np.float32(REVIEWED), patch.coverage), pixels)
    sources = Ellipses.join([injection.stars, patch.labels[patch.is_source]])
    return LabelledImage(
        pixels, sources.rescaled(patch.scale), patch.labels[~patch.is_source].rescaled(patch.scale), coverage
    )


def _resized(coverage: Floats, like: Floats) -> Floats | None:
    return resize(coverage, like.shape, order=0, anti_aliasing=False) if coverage.any() else None
