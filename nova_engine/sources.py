"""A table of sources: ellipses, with named fields for what is known about each."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nova_engine.geometry.ellipses import Ellipses, Floats, Integers

NO_ID = 0
"""The `id` of a source that has not been numbered, and the `parent` of a source that has none."""


@dataclass(frozen=True, eq=False)
class Sources(Ellipses):
    """Ellipses that stand for sources. A number that is not known is NaN."""

    id: Integers
    """Counts from 1, and is unique among the sources of one image."""
    parent: Integers
    """The `id` of the galaxy that this source is a clump of."""
    confidence: Floats
    """The network's raw output, from 0 to 1. It is never compared with a catalogue's threshold."""
    score: Floats
    """The calibrated probability that the source is real, which is the catalogue's SCORE."""
    flux: Floats
    """The total flux, in the unit of the image's pixels."""
    flux_error: Floats
    star_snr: Floats
    """The S/N of the flux where a star fits the pixels well, against the scatter of the residual round it."""
    flags: Integers
    """The bits of the catalogue's FLAGS."""
    class_id: Integers
    """The number of the source's class, or 0 if it has not been classified."""

    @classmethod
    def at(cls, ellipses: Ellipses, **values: ArrayLike) -> Self:
        """Make sources with these ellipses and the given fields. The other fields are left unknown."""
        unknown: dict[str, Any] = dict.fromkeys(("confidence", "score", "flux", "flux_error", "star_snr"), np.nan)
        unknown |= {"id": NO_ID, "parent": NO_ID, "flags": 0, "class_id": 0}
        geometry = {field.name: getattr(ellipses, field.name) for field in fields(Ellipses)}
        known = {name: np.full(len(ellipses), value, type(unknown[name])) for name, value in (unknown | values).items()}
        return cls(**geometry, **known)

    @classmethod
    def empty(cls) -> Self:
        return cls.at(Ellipses.empty())
