"""Coarse kinds of source, and which of them the user's corrections ask to have more or fewer of."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np

from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses, Floats, Integers
from nova_engine.geometry.matching import points_inside
from nova_engine.geometry.moments import matched_snr, surroundings
from nova_engine.network.encoding import CLICK_SCATTER
from nova_engine.retraining.detections import CachedModel, lacks_partner
from nova_engine.retraining.patches import Patch
from nova_engine.training.examples import REVIEWED

CLEAR_SNR, BRIGHT_SNR = 7.0, 20.0
"""Below the first S/N a person cannot tell a source from a peak of the noise. The second parts the stars in two."""
_FILTER_WIDTHS = (0.6, 1.0, 1.6)
"""In multiples of the PSF's width. The ratio of the S/N under the widest and the narrowest measures a source's size."""
_SHARP_RATIO, _EXTENDED_RATIO = 0.75, 1.25
"""A star has that ratio at 1, give or take 0.14 at `CLEAR_SNR`. These are of sources 0.7 and 1.3 times as wide."""
_WING_LEVEL = 0.03
"""As a share of the peak. Fainter parts of a PSF cause detections only beside the very brightest stars."""
FEWEST_CORRECTIONS = 3
"""Fewer corrections of one kind may be slips of the hand."""
_OVERWHELMING, _FEWEST_TO_RULE_OUT = 2, 5
"""To rule out a kind takes the first number of rejections for each mark on it, and the second of each verdict."""


class Kind(IntEnum):
    """What a source looks like beside the PSF."""

    FAINT = 0
    MODERATE_STAR = 1
    BRIGHT_STAR = 2
    SHARP = 3
    EXTENDED = 4

    @property
    def plural(self) -> str:
        """The kind's name in a sentence."""
        return ("faint sources", "stars", "bright stars", "sources sharper than a star", "extended sources")[self]


STAR_KINDS = (Kind.FAINT, Kind.MODERATE_STAR, Kind.BRIGHT_STAR)
"""The kinds that injected stars can stand for, faintest first."""


def star_kinds(snr: Floats) -> Integers:
    """Return the kind of a star of each S/N."""
    return np.digitize(snr, (CLEAR_SNR, BRIGHT_SNR))


def kinds_at(exposure: Exposure, points: Floats) -> Integers:
    """Return the kind of the source at each (x, y) point. It is measured on the pixels, so no model can sway it."""
    psf = exposure.psf
    star = psf.image_at(0, 0)
    of_star = _filtered(star / np.linalg.norm(star), np.array([[psf.radius, psf.radius]], float), psf.star)
    narrow, matched, wide = _filtered(exposure.snr_image, points, psf.star) / of_star.clip(1e-3)
    ratio = wide / narrow.clip(1e-3)
    conditions = [np.maximum.reduce([narrow, matched, wide]) < CLEAR_SNR, ratio < _SHARP_RATIO, ratio > _EXTENDED_RATIO]
    stars = star_kinds(matched.clip(CLEAR_SNR))
    return np.select(conditions, [Kind.FAINT, Kind.SHARP, Kind.EXTENDED], stars)


def _filtered(image: Floats, points: Floats, star: Ellipses) -> Floats:
    """Return the S/N above the local sky under each of the three Gaussian filters, as (filters, points)."""
    places = Ellipses.of(points[:, 0], points[:, 1], star.a, star.b, star.theta)
    sky = surroundings(image, places, 5)[0]
    return np.array([matched_snr(image, places.grown(width), sky) for width in _FILTER_WIDTHS])


@dataclass(frozen=True)
class Intent:
    """What the user is teaching, as far as their labels show it."""

    added: frozenset[Kind]
    """The kinds that they want more of: most of their marks on these are of sources that the base model misses."""
    removed: frozenset[Kind]
    """The kinds among which they have repeatedly rejected the base model's detections."""
    ruled_out: frozenset[Kind]
    """The kinds that they do not want at all: they reject these nearly always, and mark other sources."""

    @property
    def wanted_stars(self) -> tuple[Kind, ...]:
        """The kinds of star that a new model must still find. Faint stars go with the moderate ones."""
        return tuple(kind for kind in STAR_KINDS if max(kind, Kind.MODERATE_STAR) not in self.ruled_out)

    @property
    def unwanted_stars(self) -> tuple[Kind, ...]:
        """The kinds of star that are ruled out."""
        return tuple(kind for kind in STAR_KINDS if kind in self.ruled_out)

    @property
    def clear_stars(self) -> tuple[Kind, ...]:
        """The wanted kinds of star that are bright enough to be taught without doubt."""
        return tuple(kind for kind in self.wanted_stars if kind != Kind.FAINT)

    @classmethod
    def of(cls, patches: list[Patch], base: CachedModel) -> Self:
        """Count the labels of each kind that confirm and that correct the base model."""
        confirmed, missed, rejected, rejected_alone = np.sum([_count_labels(patch, base) for patch in patches], axis=0)
        marked = confirmed + missed
        added = [
            kind for kind in Kind if kind != Kind.FAINT and missed[kind] >= max(FEWEST_CORRECTIONS, confirmed[kind])
        ]
        # Injected stars show whether real ones are lost with the rejected ones. For other kinds only the marks can.
        outnumber = [kind for kind in Kind if kind in STAR_KINDS or rejected[kind] >= marked[kind]]
        removed = [kind for kind in outnumber if rejected[kind] >= FEWEST_CORRECTIONS]
        # Rejections alone do not say what is wanted instead.
        is_ruled_out = (rejected_alone >= np.maximum(_OVERWHELMING * marked, _FEWEST_TO_RULE_OUT)) & (
            marked.sum() >= _FEWEST_TO_RULE_OUT
        )
        is_ruled_out[Kind.FAINT] = False  # Correct rejections of noise peaks would look the same.
        # Small galaxies blur the count of fainter stars, so one kind goes with the other unless it is clearly wanted.
        stars = [Kind.MODERATE_STAR, Kind.BRIGHT_STAR]
        if is_ruled_out[stars].any():
            is_ruled_out[stars] = marked[stars] <= _OVERWHELMING * rejected_alone[stars]
        return cls(frozenset(added), frozenset(removed), frozenset(kind for kind in Kind if is_ruled_out[kind]))


def _count_labels(patch: Patch, base: CachedModel) -> Integers:
    """Count by kind a patch's marks that are listed and missed, its rejected detections, and those of them alone.

    An unmarked detection in a reviewed area counts as rejected. One is alone if it is not within the PSF's radius of
    another detection, as a ghost or a piece of a star is.
    """
    if not len(patch.labels) and not (patch.coverage == REVIEWED).any():
        return np.zeros((4, len(Kind)), int)
    found, own, is_right = base.listed(patch), patch.counts(patch.labels), base.is_right(patch)
    unlabelled = found[(found.values_in(patch.coverage) == REVIEWED) & lacks_partner(found, patch.clicks)]
    rejected = Ellipses.join([patch.labels[own & ~patch.is_source & ~is_right], unlabelled[patch.counts(unlabelled)]])
    near = points_inside(Ellipses.circles(rejected.centres, star_radius(patch.exposure)), found.centres)[0]
    alone = rejected[np.bincount(near, minlength=len(rejected)) <= 1]
    groups = patch.labels[own & patch.is_source & is_right], patch.labels[own & patch.is_source & ~is_right]
    kinds = (kinds_at(patch.exposure, group.centres) for group in (*groups, rejected, alone))
    return np.array([np.bincount(each, minlength=len(Kind)) for each in kinds])


def star_radius(exposure: Exposure) -> float:
    """Return the radius, in pixels, within which a star's light can cause detections, its ghosts included."""
    psf = exposure.psf
    return float(np.hypot(psf.axis, psf.axis[:, None])[bright_part(psf.basis[0]) > 0].max()) + CLICK_SCATTER


def bright_part(star: Floats) -> Floats:
    """Return the image of a star without its faint wings."""
    return np.where(star > _WING_LEVEL * star.max(), star, 0)
