"""Relating two images of one sky, by their WCS or by the pattern of their stars."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import gammainc

from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import Floats
from nova_engine.multi_image.pairing import commonest_offset, mutual_pairs
from nova_engine.multi_image.star_field import StarField
from nova_engine.multi_image.transform import Correction, Transform

MOST_STARS = 1000
"""The brightest stars of an image that are paired. More add nothing to the precision."""
VOTING_STARS = 60
"""A shift is sought among all pairs of this many of each image's brightest stars."""
PATTERN_STARS = (20, 50)
"""The sizes of the patterns that are tried in turn. A search that fails takes time as the fourth power of this."""
FALSE_ALARM = 1e-3
"""The largest accepted probability that unrelated images match as well."""
CONVINCING_SHARE = 0.5
"""A guess that pairs this share of the stars ends the search."""
LEAST_SHARE = 0.15
"""A guess that pairs less is right in one corner at most."""
LEAST_LISTED_STARS = 5
"""A shorter list's own errors would pass for those of the WCS."""
LARGEST_WCS_ERROR = 1.5
"""In FWHM. A list that is further from the stars may have been put beside them on purpose."""
CENTROID_FLOOR = 0.03
"""In pixels: the error of even a bright star's centroid."""
OUTLIER_MEDIANS = 3.0
"""A pair that is off by this many times the median is a blend or a moving object (3.5 sigma)."""


class _Guess(NamedTuple):
    transform: Transform
    stars_used: int
    """How many pairs match by construction, and so prove nothing."""


def register(origin: StarField, target: StarField, name: str = "The image") -> Transform:
    """Find the transform from the pixels of one image to those of another.

    Where both have a WCS it is used, and refined on the stars. Otherwise, or if the stars contradict it, their pattern
    gives the shift, rotation, scale and mirroring. If they cannot be related, a NovaError calls the target `name`.
    """
    by_wcs = origin.wcs is not None and target.wcs is not None
    if by_wcs and not _overlap(Transform(origin, target, through_sky=True)):
        raise NovaError(f"{name} cannot be placed: its WCS puts it on another part of the sky.")
    best, best_share = None, LEAST_SHARE
    for guess in _guesses(origin, target, by_wcs):
        transform, share = _refined(guess)
        if share > best_share:
            best, best_share = transform, share
        # Bands far apart in wavelength share few stars, so a WCS needs less confirmation than a pattern.
        if best and (best_share >= CONVINCING_SHARE or best.through_sky):
            break
    if best or by_wcs:
        return best or Transform(origin, target, through_sky=True)
    lacking = "it has no WCS" if target.wcs is None else "the reference image has no WCS"
    stars = "the pattern of its stars does not match" if len(target.stars) else "it shows no star"
    raise NovaError(f"{name} cannot be placed: {lacking}, and {stars}.")


def onto_stars(points: Floats, field: StarField) -> Floats:
    """Correct a list's positions for the small error of an image's WCS, if the list holds enough of the image's stars.

    A list of other places, such as blank sky or a few faint sources, is returned as it is.
    """
    on_image = points[field.holds(points)]
    if len(on_image) < LEAST_LISTED_STARS or not len(field.stars):
        return points
    listed = replace(field, stars=on_image, snr=np.full(len(on_image), np.inf))
    guess = _with_commonest_shift(Transform(listed, field), LARGEST_WCS_ERROR * field.fwhm)
    if np.hypot(*guess.shift) < _pairing_radius(field) / 2:
        guess = Transform(listed, field)
    transform, share = _refined(_Guess(guess, 1))
    return transform(points) if share > LEAST_SHARE else points


def _overlap(transform: Transform) -> bool:
    def grid(field: StarField) -> Floats:
        return np.indices((9, 9)).reshape(2, -1).T / 8 * (np.array(field.shape[::-1]) - 1)

    origin, target = transform.origin, transform.target
    return bool(target.holds(transform(grid(origin))).any() or origin.holds(transform.inverse(grid(target))).any())


def _guesses(origin: StarField, target: StarField, by_wcs: bool) -> Iterator[_Guess]:
    """Yield first guesses, the cheapest and likeliest first."""
    if not len(origin.stars) or not len(target.stars):
        return
    if by_wcs:
        yield _Guess(by_sky := Transform(origin, target, through_sky=True), 0)
        yield _Guess(_with_commonest_shift(by_sky), 1)
    yield _Guess(Transform(origin, target), 0)
    for matrix in (np.eye(2), -np.eye(2)):  # A drift, and a meridian flip.
        yield _Guess(_with_commonest_shift(Transform(origin, target, matrix=matrix)), 1)
    if min(len(origin.stars), len(target.stars)) < 3:
        return
    import astroalign  # Most series never get this far, and it is slow to import.

    for count in PATTERN_STARS:
        for mirror in (np.eye(2), np.diag([-1.0, 1.0])):
            try:
                found = astroalign.find_transform(origin.stars @ mirror, target.stars, count)[0].params
            except astroalign.MaxIterError:
                continue
            yield _Guess(Transform(origin, target, matrix=found[:2, :2] @ mirror, shift=found[:2, 2]), 2)


def _pairing_radius(target: StarField) -> float:
    return max(1.5, target.fwhm / 2)


def _with_commonest_shift(transform: Transform, largest: float = np.inf) -> Transform:
    """Add the offset that is shared by most pairs of bright stars."""
    mapped, target = transform(transform.origin.stars), transform.target
    if transform.through_sky or np.isfinite(largest):
        mapped = mapped[target.holds(mapped, margin=min(largest, max(target.shape) / 10))]
    if np.isinf(largest):  # A limited search has few pairs to a star, and can afford the whole list.
        mapped = mapped[:VOTING_STARS]
    shift = commonest_offset(mapped, target.stars[:VOTING_STARS], _pairing_radius(target), largest)
    return replace(transform, shift=shift)


def _refined(guess: _Guess) -> tuple[Transform, float]:
    """Fit a correction on paired stars. Return it with the share that pair up, or 0 if chance explains them."""
    transform = guess.transform
    origin, target = transform.origin, transform.target
    mapped = transform.uncorrected(origin.stars)
    ours = np.flatnonzero(target.holds(mapped))
    theirs = np.flatnonzero(origin.holds(transform.inverse(target.stars)))[:MOST_STARS]
    if not len(ours) or not len(theirs):
        return transform, 0.0
    mapped, stars, radius = mapped[ours], target.stars[theirs], _pairing_radius(target)
    pairs = mutual_pairs(mapped, stars, radius)
    if _false_alarm(guess, mapped, stars, radius, pairs.shape[1]) > FALSE_ALARM:
        return transform, 0.0
    for _ in range(10):  # Each pass reaches further from the place where the guess was right.
        snr = np.minimum(origin.snr[ours[pairs[0]]], target.snr[theirs[pairs[1]]])
        errors = np.hypot(CENTROID_FLOOR, target.fwhm / snr)
        transform = replace(transform, correction=_robust_correction(mapped[pairs[0]], stars[pairs[1]], errors))
        earlier, pairs = pairs, mutual_pairs(transform.corrected(mapped), stars, radius)
        if pairs.shape[1] <= earlier.shape[1]:
            break
    return replace(transform, matched=pairs.shape[1]), pairs.shape[1] / min(len(ours), len(theirs))


def _false_alarm(guess: _Guess, mapped: Floats, stars: Floats, radius: float, paired: int) -> float:
    """Estimate the probability that unrelated stars pair up as well under any of the guesses that were searched."""
    if paired <= guess.stars_used:
        return 1.0
    # Counting the pairs at a larger distance follows the density of a cluster, which the mean density would not.
    wide = max(10 * radius, min(guess.transform.target.shape) / 4)
    expected = KDTree(mapped).count_neighbors(KDTree(stars), wide) * (radius / wide) ** 2
    expected *= (paired - guess.stars_used) / paired
    searched = (min(len(mapped), VOTING_STARS) * min(len(stars), VOTING_STARS)) ** guess.stars_used
    return searched * float(gammainc(paired - guess.stars_used, expected))


def _robust_correction(points: Floats, targets: Floats, errors: Floats) -> Correction:
    correction = Correction.fit(points, targets, errors)
    for _ in range(2):
        misses = np.hypot(*(points + correction(points) - targets).T) / errors
        kept = misses <= OUTLIER_MEDIANS * max(1.0, float(np.median(misses)))
        correction = Correction.fit(points[kept], targets[kept], errors[kept])
    return correction
