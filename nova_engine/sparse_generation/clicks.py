"""Turning clicks into ellipses: choosing each click's proposals, and measuring the pixels where there are none."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nova_engine.geometry.ellipses import Ellipses, Floats, Integers
from nova_engine.geometry.matching import points_inside
from nova_engine.geometry.moments import adaptive_moments, matched_snr
from nova_engine.network.encoding import CLICK_SCATTER, cores, reach
from nova_engine.sources import Sources
from nova_engine.sparse_generation.staircase import DEFAULTS, Parameters, merge_proposals

PROPOSAL_FLOOR, SURE_SCORE = 0.1, 0.5
"""Proposals under the first confidence are noise. Where none reaches the second, the pixels give a better ellipse."""
PROPOSALS_PER_CLICK = 12
"""This is about the number of cells in a source's core. Further proposals only cost time."""
MEASURABLE_SNR = 8.0
"""Below this S/N, adaptive moments scatter more than the image's average size does."""
DEFAULT_SIGMA = 1.5
"""For a click with no proposal, nothing to measure, and no other ellipse in its image to take a size from."""
_CLICKS_AT_ONCE = 50
"""A click's grid and the pixels that are measured round it take up to a megabyte, so clicks go in batches."""
_TRIAL_SIGMAS = np.geomspace(0.8, 12, 9)
"""In pixels: from an undersampled star to a small galaxy, in steps of the square root of 2."""


@dataclass(frozen=True)
class MaskedClicks:
    """The (x, y) clicks with the proposals that each one's mask keeps. None of this depends on the parameters."""

    clicks: Floats
    proposals: Sources
    owner: Integers
    """The click of each proposal, in order."""
    measured: Ellipses
    """For each click, its adaptive moments where they are needed and reliable. Elsewhere, axes of NaN."""
    average_size: Floats

    @classmethod
    def of(cls, clicks: Floats, proposals: Sources, snr_image: Floats | None = None) -> Self:
        """Choose each click's proposals. Given an S/N image, measure there the sources that the model is unsure of."""
        rows, owner = _mask(clicks, proposals)
        best = np.zeros(len(clicks))
        np.maximum.at(best, owner, proposals.confidence[rows])
        columns = Ellipses.circles(clicks, np.nan).columns
        if snr_image is not None:
            unsure = np.flatnonzero(best < SURE_SCORE)
            for first in range(0, len(unsure), _CLICKS_AT_ONCE):
                batch = unsure[first : first + _CLICKS_AT_ONCE]
                measured, reliable = _measure(clicks[batch], snr_image)
                columns[:, batch[reliable]] = measured[reliable].columns
        sizes = Ellipses(*columns).size
        sizes = np.append(sizes[~np.isnan(sizes)], proposals.size[rows[np.diff(owner, prepend=-1) != 0]])
        sizes = sizes if len(sizes) else proposals.size
        average = np.full(len(clicks), np.median(sizes) if len(sizes) else DEFAULT_SIGMA)
        return cls(clicks, proposals[rows], owner, Ellipses(*columns), average)

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        """Join the clicks of several images."""
        firsts = np.cumsum([0, *(len(part.clicks) for part in parts)])
        return cls(
            np.concatenate([part.clicks for part in parts]),
            Sources.join(part.proposals for part in parts),
            np.concatenate([part.owner + first for part, first in zip(parts, firsts, strict=False)]),
            Ellipses.join(part.measured for part in parts),
            np.concatenate([part.average_size for part in parts]),
        )

    def ellipses(self, parameters: Parameters = DEFAULTS, device: str = "cpu") -> Ellipses:
        """Return exactly one ellipse for each click, in order."""
        columns = self.measured.columns
        wanted = np.isnan(self.measured.a)[self.owner]
        for first in range(0, len(self.clicks), _CLICKS_AT_ONCE):
            batch = np.arange(*np.searchsorted(self.owner, [first, first + _CLICKS_AT_ONCE]))
            if len(batch := batch[wanted[batch]]):
                served, group = np.unique(self.owner[batch], return_inverse=True)
                columns[:, served] = merge_proposals(self.proposals[batch], group, parameters, device).columns
        found = Ellipses(*columns)
        fallback = parameters.fallback * self.average_size
        return replace(found, **{axis: np.where(np.isnan(found.a), fallback, getattr(found, axis)) for axis in "ab"})


def _mask(clicks: Floats, proposals: Sources) -> tuple[Integers, Integers]:
    """Return the rows of the proposals that the clicks keep, and each one's click, sorted by click (step 3).

    A proposal goes to the nearest click that reaches it. Of a click's proposals, those that disagree about the centre
    with the likeliest one belong to a neighbour, clicked or not, and are left out.
    """
    rows, owner, radius = points_inside(reach(proposals), clicks)
    order = np.lexsort((radius, rows))
    nearest = order[np.diff(rows[order], prepend=-1) != 0]
    rows, owner, radius = rows[nearest], owner[nearest], radius[nearest]
    order = np.lexsort((-proposals.confidence[rows] * np.exp(-2 * radius**2), owner))
    rows, owner = rows[order], owner[order]
    likeliest = np.searchsorted(owner, owner)
    agrees = np.hypot(*cores(proposals).along_axes(rows[likeliest], proposals.x[rows], proposals.y[rows])) <= 1
    kept = agrees & (np.arange(len(rows)) - likeliest < PROPOSALS_PER_CLICK)
    return rows[kept], owner[kept]


def _measure(clicks: Floats, snr_image: Floats) -> tuple[Ellipses, Integers]:
    """Return adaptive moments, started at the scale of highest S/N, and the rows in which they are reliable.

    On an instrument that the model does not know, its proposals are few and wrong, and so is their average size.
    """
    sigmas = _TRIAL_SIGMAS
    snr = np.array([matched_snr(snr_image, Ellipses.circles(clicks, sigma)) for sigma in sigmas])
    rows = np.flatnonzero(snr.max(0) > MEASURABLE_SNR)
    measured = Ellipses.circles(clicks, np.nan).columns
    measured[:, rows] = adaptive_moments(snr_image, Ellipses.circles(clicks, sigmas[snr.argmax(0)])[rows]).columns
    found = Ellipses(*measured)
    # A fit that has wandered off, or has grown past the scales tried, is of a neighbour or of the sky.
    stayed = np.hypot(*(found.centres - clicks).T) < CLICK_SCATTER + 0.1 * found.size
    return found, np.flatnonzero(stayed & (found.a < sigmas[-1]))
