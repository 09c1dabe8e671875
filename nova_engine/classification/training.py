"""Learning the user's classes from labelled sources, and judging the result by cross-validation."""

import warnings
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from nova_engine.classification.classifier import GALAXY, STAR, Classification, Classifier
from nova_engine.classification.features import FEATURES, class_star_of, snr_of, squared_distances
from nova_engine.geometry.ellipses import Floats, Integers, Mask

MOST_PER_CLASS = 500
"""A linear model gains little from more examples than this, and a selection may label many thousands."""
_PENALTY = 1.0
"""The strength of the L2 penalty. The features are scaled by hand, so one value serves."""
_UNLABELLED_WEIGHT = 6.0
"""All the unlabelled stars together count as this many labels, and so do the galaxies."""
_SHARE_LEFT = (0.3, 0.9)
"""That weight falls to nothing over this range of the share of them that resemble none of the user's own classes. So
classes such as "spiral" and "elliptical" can take the place of "galaxy"."""
_RELEVANCE = {"point_source": 0.6, "snr": 0.4, "size": 1.5, "width": 1.0, "elongation": 2.0, "flatness": 1.0}
"""Most classes differ in size and shape, so these features need fewer labels to gain a large weight."""
_SCALES = np.array([_RELEVANCE.get(name, 0.4) for name in FEATURES])
_FAINTEST_EXAMPLES, _WIDEST_GAPS = 0.2, 0.8
"""Quantiles that describe the examples' range of S/N, and the distances between them, without their outliers."""
_FOLDS = 5
_Weighted = tuple[Floats, NDArray[np.str_], Floats]
"""Features, class names and weights."""


@dataclass(frozen=True, eq=False)
class Examples:
    """The features and classes of labelled sources, oldest first, with the features of some unlabelled ones."""

    features: Floats
    names: NDArray[np.str_]
    unlabelled: Floats

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, rows: Mask | Integers | slice) -> Self:
        return replace(self, features=self.features[rows], names=self.names[rows])

    def thinned(self) -> Self:
        """Return at most `MOST_PER_CLASS` examples of each class, spread evenly, and always the newest."""
        kept = np.zeros(len(self), bool)
        for name in np.unique(self.names):
            rows = np.flatnonzero(self.names == name)
            kept[rows[::-1][:: (len(rows) - 1) // MOST_PER_CLASS + 1]] = True
        return self[kept]


def train_classifier(examples: Examples) -> Classifier | None:
    """Fit a classifier, or return None if there are no examples.

    Unlabelled sources take part with a small weight, as the stars and galaxies that CLASS_STAR takes them for. A user
    can therefore label a few sources of one new class, and the rest of the catalogue stays as it was.
    """
    if not len(examples):
        return None
    _, which, counts = np.unique(examples.names, return_inverse=True, return_counts=True)
    # Halfway to equal weights for the classes: a rare class is not drowned, and a common one still tends to win.
    labelled = examples.features, examples.names, np.sqrt(counts.mean() / counts)[which]
    stand_ins = _stars_and_galaxies(examples)
    classifier = _fitted([labelled, *stand_ins])
    own = [column for column, name in enumerate(classifier.classes) if name not in (STAR, GALAXY)]
    if own and stand_ins:
        # Some of the unlabelled sources belong to the user's classes, and should not count against them.
        others = 1 - classifier.classify(examples.unlabelled).probabilities[:, own].sum(1).clip(0, 1)
        classifier = _fitted([labelled, *((pool, names, weights * others) for pool, names, weights in stand_ins)])
    return replace(classifier, follows_class_star={STAR, GALAXY} <= set(classifier.classes) - set(examples.names))


def _fitted(parts: list[_Weighted]) -> Classifier:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    features, names, weights = map(np.concatenate, zip(*parts, strict=True))
    classes = tuple(np.unique(names).tolist())
    if len(classes) == 1:
        return Classifier(classes, np.zeros((len(FEATURES), 1), np.float32), np.zeros(1, np.float32))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = LogisticRegression(alpha=_PENALTY, solver="newton-cholesky").fit(features * _SCALES, names, weights)
    # For two classes scikit-learn gives the second one's weights alone.
    padding = len(classes) - len(model.intercept_)
    coefficients = np.pad((model.coef_ * _SCALES).T, ((0, 0), (padding, 0)))
    return Classifier(
        classes, coefficients.astype(np.float32), np.pad(model.intercept_, (padding, 0)).astype(np.float32)
    )


def classify(classifier: Classifier | None, features: Floats) -> Classification:
    """Classify rows of features, by CLASS_STAR alone if there is no classifier."""
    return classifier.classify(features) if classifier else Classification.star_or_galaxy(class_star_of(features))


def cross_validated(examples: Examples) -> NDArray[np.str_]:
    """Return the class that each example is given by a classifier that was trained without it."""
    # Dealt out in order of class, so that every fold has its share of each.
    fold = np.argsort(np.argsort(examples.names, kind="stable")) % _FOLDS
    guesses = np.empty(len(examples), object)
    for held_out in (fold == each for each in np.unique(fold)):
        guesses[held_out] = classify(train_classifier(examples[~held_out]), examples.features[held_out]).names
    return guesses.astype(str)


def _stars_and_galaxies(examples: Examples) -> list[_Weighted]:
    """Return the features, names and weights with which unlabelled sources stand in for stars and for galaxies."""
    pool, own = examples.unlabelled, ~np.isin(examples.names, (STAR, GALAXY))
    own_classes = len(np.unique(examples.names[own]))
    # People label what they can see, so the faint sources say nothing about how much the examples cover.
    as_bright = snr_of(pool) >= np.quantile(snr_of(examples.features), _FAINTEST_EXAMPLES)
    is_left = ~_resembles_own_class(examples, own)
    parts = []
    for name, share in zip((STAR, GALAXY), classify(None, pool).probabilities.T, strict=True):
        total = _UNLABELLED_WEIGHT
        if name not in examples.names:
            # With no labels to speak for it, it must keep up with the user's classes, or they would swallow it.
            total += own.sum() / max(own_classes, 1)
        if name in examples.names or own_classes > 1:
            # Two more are counted as left, so that a handful of sources cannot take a whole class away.
            left = np.average(np.append(is_left, True), weights=np.append(share * as_bright, 2))
            total *= float(np.interp(left, _SHARE_LEFT, (0, 1)))
        if total * share.sum() > 0:
            parts.append((pool, np.full(len(pool), name), share * total / max(share.sum(), total)))
    return parts


def _resembles_own_class(examples: Examples, own: Mask) -> Mask:
    """Return which unlabelled sources lie as near to an example of the user's own classes as those do to each other."""
    if not own.any():
        return np.zeros(len(examples.unlabelled), bool)
    features = examples.features * _SCALES
    among = squared_distances(features[own], features[own])
    among[(examples.names[own, None] != examples.names[own]) | np.eye(len(among), dtype=bool)] = np.inf
    gaps = among.min(1)[np.isfinite(among.min(1))]
    reach = max(np.quantile(gaps, _WIDEST_GAPS) if len(gaps) else 0, 1.0)
    distances = squared_distances(examples.unlabelled * _SCALES, features)
    return np.asarray(own[distances.argmin(1)] & (distances.min(1) < reach))
