"""Learning the user's classes from labelled sources, and judging the result by cross-validation."""

import warnings
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from nova_engine.classification.classifier import GALAXY, STAR, Classification, Classifier
from nova_engine.classification.features import class_star_of, snr_of, squared_distances
from nova_engine.geometry.ellipses import Floats, Integers, Mask

MOST_PER_CLASS = 500
"""A linear model gains little from more examples than this, and a selection may label many thousands."""
_INVERSE_PENALTY = 1.0
"""scikit-learn's C. The features are scaled by hand, so one value serves."""
_UNLABELLED_WEIGHT = 10.0
"""All the unlabelled stars together count as this many labels, and so do the galaxies."""
_COVERED = 0.6
"""When this share of the stars, or of the galaxies, resemble the user's examples, their classes take over."""
_FOLDS = 5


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
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    labelled, counts = np.unique(examples.names, return_counts=True)
    # Halfway to equal weights for the classes: a rare class is not drowned, and a common one still tends to win.
    weights = np.sqrt(counts.mean() / counts)[np.searchsorted(labelled, examples.names)]
    parts = [(examples.features, examples.names, weights), *_stars_and_galaxies(examples)]
    features, names, weights = map(np.concatenate, zip(*parts, strict=True))
    classes = tuple(np.unique(names).tolist())
    if len(classes) == 1:
        return Classifier(classes, np.zeros((features.shape[1], 1), np.float32), np.zeros(1, np.float32))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = LogisticRegression(C=_INVERSE_PENALTY, solver="newton-cholesky").fit(
            features.astype(float), names, weights
        )
    # For two classes scikit-learn gives the second one's weights alone.
    padding = len(classes) - len(model.intercept_)
    return Classifier(
        classes,
        np.pad(model.coef_.T, ((0, 0), (padding, 0))).astype(np.float32),
        np.pad(model.intercept_, (padding, 0)).astype(np.float32),
        follows_class_star={STAR, GALAXY} <= set(classes) - set(labelled),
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


def _stars_and_galaxies(examples: Examples) -> list[tuple[Floats, NDArray[np.str_], Floats]]:
    """Return the features, names and weights with which unlabelled sources stand in for stars and for galaxies."""
    pool, own = examples.unlabelled, ~np.isin(examples.names, (STAR, GALAXY))
    resembles = _resembles_own_class(examples, own)
    # People label what they can see, so the faint sources say nothing about how much the examples cover.
    as_bright = snr_of(pool) >= np.quantile(snr_of(examples.features), 0.2)
    has_several = len(np.unique(examples.names[own])) > 1
    parts = []
    for name, share in zip((STAR, GALAXY), classify(None, pool).probabilities.T, strict=True):
        covered = (share * as_bright) @ resembles >= _COVERED * (share @ as_bright)
        is_replaced = has_several and covered and name not in examples.names
        if not is_replaced and not resembles.all():
            weights = share[~resembles] * _UNLABELLED_WEIGHT / max(share[~resembles].sum(), _UNLABELLED_WEIGHT)
            parts.append((pool[~resembles], np.full(len(weights), name), weights))
    return parts


def _resembles_own_class(examples: Examples, own: Mask) -> Mask:
    """Return which unlabelled sources lie as near to an example of the user's own classes as those do to each other."""
    if not own.any():
        return np.zeros(len(examples.unlabelled), bool)
    among = squared_distances(examples.features[own], examples.features[own])
    among[(examples.names[own, None] != examples.names[own]) | np.eye(len(among), dtype=bool)] = np.inf
    gaps = among.min(1)[np.isfinite(among.min(1))]
    reach = max(np.quantile(gaps, 0.8) if len(gaps) else 0, 1.0)
    distances = squared_distances(examples.unlabelled, examples.features)
    return np.asarray(own[distances.argmin(1)] & (distances.min(1) < reach))
