"""The places on an image where the model may be wrong, each with the chance of that before any answer."""

from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Any, Self

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit

from nova_engine.classification.features import FEATURES, snr_of, source_features
from nova_engine.detection.unexplained import unexplained_light
from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses, Floats, Integers, Mask
from nova_engine.geometry.matching import inside_any
from nova_engine.network.encoding import claim, reach
from nova_engine.project.analysis import Analysis, Detections
from nova_engine.project.classifying import image_features
from nova_engine.sources import NO_ID, Sources

VISIBLE_SNR = 4.0
"""A person can tell a source from noise above S/N 5, and a measured S/N may fall short of the true one by 1."""
_VISIBLE_WIDTH = 0.15
"""The range of log S/N over which a source goes from invisible to plain."""
_LEAST_DOUBT = 0.01
"""Every detection has at least this chance of being wrong, since a model can be sure of itself on unfamiliar frames."""
_UNEXPLAINED_CHANCE, _SEP_CHANCE, _PIECE_CHANCE, _NARROW_CHANCE = 0.5, 0.02, 0.08, 0.15
"""First guesses at how often each kind of case is a mistake. The answers soon correct them."""
_TOUCHING = 1.5
"""Two detections touch if they are closer than this many times the sum of their sizes."""
_NARROW = 0.75
"""A detection that is this much narrower than a star cannot be light that came through the telescope."""
_GHOST_REACH, _GHOST_TOLERANCE = 8.0, 1.0
"""A ghost lies within this many times the two sizes of its star, and its offset repeats within this many pixels."""
_GHOST_SHARE, _FEWEST_GHOSTS = 0.15, 5
"""An offset is suspect when this share of all close pairs, and at least this many, have it."""


class Reason(IntEnum):
    """Why a place is a case."""

    LISTED = 0
    UNLISTED = 1
    PIECE = 2
    GHOST = 3
    NARROW = 4
    UNEXPLAINED = 5
    SEP = 6

    @property
    def words(self) -> str:
        """The reason as the user reads it."""
        return (
            "detected, but the model is not sure",
            "possible miss: its score is below the threshold",
            "detected, but it may be a piece of its brighter neighbour",
            "detected, but many stars have a companion at just this offset",
            "detected, but narrower than a star",
            "possible miss: no listed source explains this light",
            "possible miss: SEP finds a source here, and the model does not",
        )[self]


@dataclass(frozen=True, eq=False)
class Cases(Ellipses):
    """Places to ask about, on one image or on several."""

    image: Integers
    """The id of each one's image."""
    score: Floats
    listed: Mask
    """Whether the model takes it for a source."""
    chance: Floats
    """The probability that the model is wrong about it, before any answer."""
    reason: Integers
    features: Floats
    snr: Floats
    """The S/N above the surroundings or in the scene fit, whichever is higher. A neighbour lowers the first."""

    @classmethod
    def empty(cls) -> Self:
        """Return no cases."""
        kinds = {"image": int, "listed": bool, "reason": int}
        columns: dict[str, Any] = {field.name: np.empty(0, kinds.get(field.name, float)) for field in fields(cls)}
        columns["features"] = np.empty((0, len(FEATURES)), np.float32)
        return cls(**columns)


def visibility(snr: Floats, least_snr: float = VISIBLE_SNR) -> Floats:
    """Return how plainly a person can see sources of this S/N, from 0 to 1. It is a half at `least_snr`."""
    return np.asarray(expit(np.log(snr / least_snr) / _VISIBLE_WIDTH))


def cases_of(analysis: Analysis) -> Cases:
    """Return all of an image's cases: everything that the model scored, and the light that it passed over."""
    found = analysis.detections()
    result = analysis.result(
        "cases",
        [field.name for field in fields(Cases)],
        FEATURES,
        analysis.settings.sep,
        found.threshold,
        len(found.scored),
    )
    if not (stored := result.load()):
        cases = find_cases(analysis.exposure, found, image_features(analysis), analysis.candidates())
        result.store(stored := cases.arrays)
    return Cases(**stored | {"image": np.full(len(stored["x"]), analysis.image.id)})


def find_cases(exposure: Exposure, found: Detections, features: Floats, candidates: Ellipses) -> Cases:
    """Make cases of the scored places, whose `features` are given, and of the SEP candidates that are none of those."""
    scored, accepted = found.scored, found.accepted
    candidates = candidates[~inside_any(reach(scored), candidates.centres)]
    # SEP's axes shrink with S/N, so they are kept from falling below a star's.
    candidates = Ellipses.circles(candidates.centres, candidates.size.clip(exposure.psf.star.size))
    others = Sources.at(candidates, score=0)
    places = Sources.join([scored, others])
    features = np.concatenate([features, source_features(exposure, others, accepted, np.full(len(others), np.nan))])

    listed = np.append(scored.score >= found.threshold, np.zeros(len(others), bool))
    chances = np.zeros((len(Reason), len(places)))
    chances[Reason.LISTED, listed] = (1 - accepted.score).clip(_LEAST_DOUBT)
    chances[Reason.UNLISTED, ~listed] = places.score[~listed]
    chances[Reason.PIECE, listed], chances[Reason.GHOST, listed] = _companion_chances(
        accepted, snr_of(features[listed])
    )
    chances[Reason.NARROW, listed] = _NARROW_CHANCE * (accepted.b < _NARROW * exposure.psf.star.b)
    unexplained = unexplained_light(scored, found.threshold)
    chances[Reason.UNEXPLAINED] = _UNEXPLAINED_CHANCE * np.isin(
        places.x + 1j * places.y, unexplained.x + 1j * unexplained.y
    )
    chances[Reason.SEP, len(scored) :] = _SEP_CHANCE
    chance = 1 - (1 - chances).prod(0)
    image, reason = np.zeros(len(places), int), chances.argmax(0)
    # A source at the edge may be centred just off the frame, where no answer could be stored.
    x, y = places.centres.clip(0, np.array(exposure.pixels.shape[::-1]) - 1).T
    a, b, theta = places.columns[2:]
    snr = np.fmax(snr_of(features), places.flux / places.flux_error)
    cases = Cases(x, y, a, b, theta, image, places.score, listed, chance, reason, features, snr)
    # An answer this near to a detection would be applied to that detection.
    return cases[listed | ~inside_any(claim(accepted), places.centres)]


def _companion_chances(sources: Sources, snr: Floats) -> tuple[Floats, Floats]:
    """Return the chance that each detection is a piece of a brighter neighbour, and that it is that one's ghost."""
    piece, ghost = np.zeros((2, len(sources)))
    if len(sources) < 2:
        return piece, ghost
    distance, nearest = (each[:, 1] for each in KDTree(sources.centres).query(sources.centres, 2))
    separation = distance / (sources.size + sources.size[nearest])
    fainter = snr < snr[nearest]
    piece[fainter & (separation < _TOUCHING) & (sources.parent == NO_ID)] = _PIECE_CHANCE
    close = np.flatnonzero(fainter & (separation < _GHOST_REACH))
    offsets = sources.centres[close] - sources.centres[nearest[close]]
    if len(close):
        repeats = KDTree(offsets).query_ball_point(offsets, _GHOST_TOLERANCE, return_length=True)
        ghost[close] = np.where(repeats >= max(_GHOST_SHARE * len(close), _FEWEST_GHOSTS), repeats / len(close), 0)
    return piece, ghost
