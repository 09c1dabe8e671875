"""The catalogue of the image on show, which a worker measures while something in the window shows it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from astropy.table import Table
from numpy.typing import NDArray
from psygnal import Signal
from qtpy.QtCore import QTimer
from scipy.spatial import KDTree

from nova_engine.errors import NovaError
from nova_engine.geometry.ellipses import Ellipses, Floats, Integers, Mask
from nova_engine.jobs.catalogs import MeasureImage
from nova_engine.sources import Sources
from nova_napari.background import Background
from nova_napari.jobs import Jobs
from nova_napari.overlays import Overlays

SAME_SOURCE = 1.5
"""A row stands for a source whose centre lies within this many pixels of its own."""
_PAUSE_MS = 1000
"""The catalogue is measured again once the user has stopped labelling for this long."""


@dataclass(frozen=True, eq=False)
class Catalog:
    """A catalogue table, with what the window needs to link its rows to the image."""

    table: Table

    @cached_property
    def sources(self) -> Sources:
        x, y, a, b, theta = (np.asarray(self.table[f"{name}_IMAGE"]) for name in ("X", "Y", "A", "B", "THETA"))
        return Sources.at(Ellipses.of(x - 1, y - 1, a, b, np.radians(theta)), score=self.table["SCORE"])

    @cached_property
    def arrays(self) -> dict[str, NDArray[Any]]:
        """The table's columns. One that holds several values for each row becomes NAME_1, NAME_2 and so on."""
        flat: dict[str, NDArray[Any]] = {}
        for name, column in self.table.columns.items():
            values = np.asarray(column).astype(str) if column.dtype.kind == "S" else np.asarray(column)
            flat |= {name: values} if values.ndim == 1 else {f"{name}_{i}": v for i, v in enumerate(values.T, 1)}
        return flat

    @cached_property
    def columns(self) -> pd.DataFrame:
        return pd.DataFrame(self.arrays, copy=False)

    def indexed(self) -> Self:
        """Work out the cached properties, which is slow for a long table, and return the catalogue."""
        _ = self.columns, self._tree
        return self

    def rows_of(self, sources: Ellipses) -> Integers:
        """Return the rows that stand for these sources. A source that has none is left out."""
        rows = self._tree.query(sources.centres, distance_upper_bound=SAME_SOURCE)[1]
        return np.unique(rows[rows < len(self.table)])

    def numbers(self, expression: str) -> Floats:
        """Evaluate a column's name, or arithmetic on columns, such as `MAG_APER - MAG_FIT`."""
        if (values := self._evaluate(expression)).dtype.kind not in "biuf":
            raise NovaError(f"{expression} does not hold numbers.")
        return values.astype(float)

    def matching(self, condition: str) -> Mask:
        """Tell which rows meet a condition, such as `SNR_WIN > 10 and CLASS == "star"`. All meet an empty one."""
        if (values := self._evaluate(condition.strip() or "True")).dtype != bool:
            raise NovaError(f"'{condition}' is not a condition. Write it like SNR_WIN > 10.")
        return values

    def _evaluate(self, expression: str) -> NDArray[Any]:
        try:
            with np.errstate(all="ignore"):
                values = self.columns.eval(expression, engine="python", local_dict={}, global_dict={})
            return np.broadcast_to(np.asarray(values), len(self.table))
        except NameError as error:
            raise NovaError(f"The {error}. Columns are in capitals, and text goes in quotes.") from None
        except Exception:  # pandas raises many kinds of error for what it cannot parse.
            raise NovaError(f"'{expression}' cannot be understood. Write it like SNR_WIN > 10.") from None

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.sources.centres, balanced_tree=False, compact_nodes=False)


class Measurements:
    """Keeps the last catalogue, and asks for a new one when the labels have changed."""

    changed = Signal()

    def __init__(self, overlays: Overlays, jobs: Jobs) -> None:
        self._overlays, self._jobs = overlays, jobs
        self.catalog: Catalog | None = None
        """The last one measured for the image on show. It may not reflect the latest labels yet."""
        self._analysis: object = None
        self._asked = self._measured = self._state()
        self._indexer, self._pause = Background(), QTimer()
        self._pause.setSingleShot(True)
        self._pause.timeout.connect(self._measure)
        overlays.changed.connect(self._drop_stale_catalog)

    @property
    def is_current(self) -> bool:
        return self.catalog is not None and self._measured == self._state()

    def request(self, at_once: bool = False) -> None:
        """Have the catalogue brought up to date. `changed` tells when it is."""
        if self._overlays.detections and (self._asked != self._state() or (at_once and not self.is_current)):
            self._pause.start(0 if at_once or self.catalog is None else _PAUSE_MS)

    def _state(self) -> tuple[object, ...]:
        overlays = self._overlays
        return overlays.analysis, overlays.labels_version, overlays.detections and overlays.detections.threshold

    def _measure(self) -> None:
        if not (analysis := self._overlays.analysis) or not self._overlays.detections:
            return
        if (job := MeasureImage(analysis.project, analysis.image.id)) in self._jobs.under_way():
            self._pause.start(_PAUSE_MS)  # That job began with older labels.
            return
        self._asked = state = self._state()

        def take(catalog: Catalog) -> None:
            if analysis is self._overlays.analysis:
                self.catalog, self._measured = catalog, state
                self.changed.emit()

        self._jobs.submit(job, lambda table: self._indexer.run(Catalog(table).indexed, take))

    def _drop_stale_catalog(self) -> None:
        if self._analysis is not self._overlays.analysis:
            self._analysis, self.catalog = self._overlays.analysis, None
            self.changed.emit()
