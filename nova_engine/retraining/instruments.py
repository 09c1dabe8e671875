"""A project's patches grouped by instrument, and the stars that are injected into them with their own PSF."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator
from scipy import signal

from nova_engine.evaluation.injection import inject, injection_places, unit_snr_flux
from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses, Floats, Integers, Mask
from nova_engine.geometry.matching import inside_any, pair_up
from nova_engine.geometry.windows import Window
from nova_engine.network.encoding import CLICK_SCATTER, claim, reach
from nova_engine.psf.table import Psf
from nova_engine.retraining.detections import CachedModel, lacks_partner
from nova_engine.retraining.kinds import BRIGHT_SNR, CLEAR_SNR, Kind, bright_part, kinds_at, star_radius
from nova_engine.retraining.patches import Patch
from nova_engine.training.targets import SOURCE_SNR

SAME_PSF = 0.9
"""The least correlation between the square roots of two PSFs of one instrument.

Seeing that differs by half gives 0.92, and a ghost with a third of the star's light 0.87.
"""
_COMPARED_RADIUS = 24
_SNR_EDGES = np.array([SOURCE_SNR, CLEAR_SNR, BRIGHT_SNR, 150])
"""The limits of S/N of the injected stars of each of the three kinds."""
_SMALLEST_PITCH = 16.0
"""In searched pixels. Stars that were injected closer together would make a sparse field look crowded."""
_SMALLEST_OFFSET = 1.2
"""In pixels. Marks that lie nearer than this to the centre of the PSF are meant to be on it."""
_FEWEST_STARS, _MOST_STARS = 3, 50
"""These many stars show where in the PSF a source is placed, and what ellipse it is given."""


@dataclass(frozen=True, eq=False)
class InjectedPatch:
    """A patch with added stars."""

    patch: Patch
    exposure: Exposure
    stars: Ellipses
    """Each star's ellipse, as the user would label it."""
    kinds: Integers
    footprints: Ellipses
    """The circles that hold the stars' light."""

    def recovered_by(self, model: CachedModel) -> tuple[Mask, int]:
        """Return which of the stars a model finds, and how many further detections they cause."""
        found, plain = model.listed(self.patch, self.exposure), model.listed(self.patch)
        is_found = pair_up(claim(found), self.stars.centres) >= 0
        now, before = (inside_any(self.footprints, each.centres).sum() for each in (found, plain))
        return is_found, max(int(now - before - is_found.sum()), 0)


@dataclass(frozen=True, eq=False)
class Instrument:
    """Patches whose headers name the same instrument, and whose PSFs are alike."""

    patches: list[Patch]
    base: CachedModel

    @property
    def name(self) -> str:
        """The name of one of its images, which the user can look up."""
        return min(self.patches, key=lambda patch: patch.image.id).image.name

    def with_stars(self, patch: Patch, kinds: tuple[Kind, ...], rng: Generator) -> InjectedPatch | None:
        """Add stars of these kinds to a patch, or return None if there are no kinds or no PSF could be measured."""
        if not kinds or not patch.has_psf:
            return None
        radius, star = star_radius(patch.exposure), self.star_label(patch)
        points = injection_places(patch.exposure, rng, max(3 * radius, _SMALLEST_PITCH / patch.scale))
        stars = Ellipses.of(points[:, 0] + star.x, points[:, 1] + star.y, star.a, star.b, star.theta)
        # Stars may blend with others, as real ones do, but one on top of another could not be told from it.
        taken = Ellipses.join([self.base.listed(patch), patch.labels])
        is_free = patch.counts(stars) & ~inside_any(reach(taken).grown(1.5), stars.centres)
        points, chosen = points[is_free], rng.choice(kinds, is_free.sum())
        snr = np.exp(rng.uniform(np.log(_SNR_EDGES[chosen]), np.log(_SNR_EDGES[chosen + 1])))
        exposure = inject(patch.exposure, points, snr * unit_snr_flux(patch.exposure), rng).exposure
        return InjectedPatch(patch, exposure, stars[is_free], chosen, Ellipses.circles(points, radius))

    def star_label(self, patch: Patch) -> Ellipses:
        """Return the ellipse of a star at (0, 0), placed as the user marks stars and drawn as the model draws them."""
        psf, (offset, size) = patch.exposure.psf, self._convention
        star, (x, y) = psf.star, (0, 0) if offset is None else offset + _centroid(psf)
        if np.hypot(x, y) > _SMALLEST_OFFSET:
            # Adaptive moments would slide onto the brightest lobe, so these are the plain moments round that place.
            light, dx, dy = bright_part(psf.basis[0]), psf.axis - x, psf.axis[:, None] - y
            moments = np.array([[(light * product).sum()] for product in (dx * dx, dy * dy, dx * dy)])
            star = Ellipses.from_moments(x, y, moments / light.sum())
        return star if self.base.model.pretrained else star.grown(size)

    @cached_property
    def _convention(self) -> tuple[Floats | None, float]:
        """The offset of a labelled star from its PSF's centroid, and the ratio of their sizes.

        A user may mark a doubled star between its images, and a model from `nova train` may draw ellipses at 2.5
        sigma. Without enough marks, the base model's detections are taken in their place. The offset is None
        unless the stars agree on it, as in a crowded field they do not.
        """
        for use_marks in (True, False):
            rows = [row for patch in self.patches[:_MOST_STARS] for row in self._compare_with_psf(patch, use_marks)]
            if len(rows) >= _FEWEST_STARS:
                *offset, size = np.median(rows, axis=0)
                scatter = np.median(np.hypot(*(np.array(rows)[:, :2] - offset).T))
                return (np.array(offset) if scatter < CLICK_SCATTER else None), float(size)
        return None, 1.0

    def _compare_with_psf(self, patch: Patch, use_marks: bool) -> list[tuple[float, float, float]]:
        """Return some clear stars' offsets in x and y from the centroid of the fitted PSF, and their relative sizes."""
        if use_marks:
            stars, points = patch.labels[patch.is_source], patch.clicks[patch.is_source]
        else:
            found = self.base.listed(patch)
            stars = found[lacks_partner(found, patch.clicks[~patch.is_source])]
            points = stars.centres
        psf, radius = patch.exposure.psf, int(star_radius(patch.exposure))
        template, centroid, rows = psf.image_at(0, 0, radius), _centroid(psf), []
        for row in np.flatnonzero(kinds_at(patch.exposure, points) != Kind.FAINT)[:_MOST_STARS]:
            pixel = np.rint(points[row]).astype(int)
            left, bottom = (pixel - 2 * radius).tolist()
            stamp = Window(left, bottom, 4 * radius + 1).pixels(patch.exposure.snr_image)
            match = signal.correlate(np.nan_to_num(stamp), template, "valid", "fft")
            best = pixel - radius + np.unravel_index(match.argmax(), match.shape)[::-1]
            rows.append((*(points[row] - best - centroid), stars.size[row] / psf.star.size[0]))
        return rows


def _centroid(psf: Psf) -> Floats:
    """Return the (x, y) centroid of a PSF's bright parts, which is the same whichever lobe the PSF is centred on."""
    weight = bright_part(psf.basis[0])
    return np.array([weight.sum(0) @ psf.axis, weight.sum(1) @ psf.axis]) / weight.sum()


def group_by_instrument(patches: list[Patch], base: CachedModel) -> list[Instrument]:
    """Put each patch with the first group that it resembles, or else in a new one."""
    groups: list[list[Patch]] = []
    for patch in patches:
        if group := next((group for group in groups if _same_instrument(group[0], patch)), None):
            group.append(patch)
        else:
            groups.append([patch])
    return [Instrument(group, base) for group in groups]


def _same_instrument(first: Patch, second: Patch) -> bool:
    if first.image == second.image:
        return True
    if first.instrument != second.instrument:
        return False
    one, other = (
        np.sqrt(bright_part(patch.exposure.psf.image_at(0, 0, _COMPARED_RADIUS))) for patch in (first, second)
    )
    return bool(
        signal.correlate(one, other, method="fft").max() > SAME_PSF * np.linalg.norm(one) * np.linalg.norm(other)
    )
