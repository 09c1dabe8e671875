"""A trained classifier. It holds arrays alone, so applying it needs neither scikit-learn nor torch."""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nova_engine.classification.features import class_star_of
from nova_engine.geometry.ellipses import Floats

STAR, GALAXY = "star", "galaxy"


@dataclass(frozen=True, eq=False)
class Classification:
    """The probability of each class for some sources."""

    classes: tuple[str, ...]
    probabilities: Floats
    """Of shape (sources, classes)."""

    @classmethod
    def star_or_galaxy(cls, class_star: Floats) -> Classification:
        """Make the classification that needs no labels."""
        return cls((STAR, GALAXY), np.column_stack([class_star, 1 - class_star]))

    @property
    def names(self) -> NDArray[np.str_]:
        """The most probable class of each source."""
        return np.array(self.classes)[self.probabilities.argmax(1)]

    @property
    def probability(self) -> Floats:
        """The probability of that class."""
        return np.asarray(self.probabilities.max(1))

    def ranked(self, row: int) -> tuple[str, ...]:
        """Return the classes from the most probable for one source to the least."""
        return tuple(self.classes[column] for column in np.argsort(-self.probabilities[row], kind="stable"))

    def with_labels(self, names: NDArray[np.str_]) -> Classification:
        """Return a copy in which the sources with a name here are certain to be of that class."""
        labelled = np.flatnonzero(names != "")
        classes = tuple(dict.fromkeys([*self.classes, *np.unique(names[labelled]).tolist()]))
        probabilities = np.pad(self.probabilities, ((0, 0), (0, len(classes) - len(self.classes))))
        probabilities[labelled] = names[labelled, None] == np.array(classes)
        return Classification(classes, probabilities)


@dataclass(frozen=True, eq=False)
class Classifier:
    """A multinomial logistic regression on `source_features`."""

    classes: tuple[str, ...]
    weights: Floats
    """Of shape (features, classes)."""
    intercepts: Floats
    follows_class_star: bool = False
    """Whether CLASS_STAR alone divides stars from galaxies, because the user has labelled neither."""

    def classify(self, features: Floats) -> Classification:
        """Return the class probabilities for rows of features."""
        scores = features @ self.weights + self.intercepts
        probabilities = np.exp(scores - scores.max(1, keepdims=True))
        probabilities /= probabilities.sum(1, keepdims=True)
        if self.follows_class_star:
            both = [self.classes.index(STAR), self.classes.index(GALAXY)]
            shares = Classification.star_or_galaxy(class_star_of(features)).probabilities
            probabilities[:, both] = probabilities[:, both].sum(1, keepdims=True) * shares
        return Classification(self.classes, probabilities)

    @property
    def checksum(self) -> str:
        """A hash of the classes and the weights, for a catalogue's header."""
        content = self.classes, self.weights.round(4).tolist(), self.intercepts.round(4).tolist()
        return hashlib.sha256(repr(content).encode()).hexdigest()[:16]
