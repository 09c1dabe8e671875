"""The panel's tabs, and the sections that each is made of."""

from collections.abc import Callable
from dataclasses import dataclass

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QScrollArea, QVBoxLayout, QWidget

from nova_napari.widgets.classes import ClassesSection, ConfusionSection
from nova_napari.widgets.display import DisplaySection, KeysSection, PlaceSection, SepSection
from nova_napari.widgets.inspector import Inspector, SourceFigures
from nova_napari.widgets.legend import Legend
from nova_napari.widgets.light_curve import SourceOnEachImage
from nova_napari.widgets.many_images import ManyImages
from nova_napari.widgets.overview import Overview
from nova_napari.widgets.photometry import CompletenessSection, ExportSection, PhotometrySection
from nova_napari.widgets.reference import ReferenceCatalog
from nova_napari.widgets.review import ReviewTab
from nova_napari.widgets.scores import ConfidenceSection, ThresholdSection
from nova_napari.widgets.section import Parts, Section, button, keyless
from nova_napari.widgets.training import ModelsSection, RetrainSection


@dataclass(frozen=True)
class Entry:
    """Describes one section of a tab."""

    section: Callable[[Parts], Section]
    title: str = ""
    """A section with a title folds away under it."""
    folded: bool = False
    grows: bool = False
    """Whether it takes the tab's spare height."""


_OVERVIEW = Entry(Overview, grows=True)
TABS: dict[str, tuple[Entry, ...]] = {
    "Label": (Entry(Legend), Entry(ClassesSection), Entry(ThresholdSection), Entry(ConfidenceSection, grows=True)),
    "Review": (Entry(ReviewTab, grows=True),),
    "Source": (Entry(Inspector, grows=True), Entry(SourceFigures), Entry(SourceOnEachImage)),
    "Learn": (Entry(RetrainSection), Entry(ConfusionSection, "Classes"), Entry(ModelsSection, "Models"), _OVERVIEW),
    "Measure": (
        Entry(PhotometrySection, "Photometry"),
        Entry(ExportSection, "Catalogues"),
        Entry(ManyImages, "Colours and light curves"),
        Entry(ReferenceCatalog, "Reference catalogue", folded=True),
        Entry(CompletenessSection, "Completeness", folded=True),
        _OVERVIEW,
    ),
    "View": (
        Entry(DisplaySection),
        Entry(PlaceSection),
        Entry(SepSection, "SEP's candidates", folded=True),
        Entry(KeysSection, "Mouse and keys", folded=True),
        _OVERVIEW,
    ),
}


class Heading:
    """The title of a section, which folds and unfolds it."""

    def __init__(self, title: str, section: Section, folded: bool) -> None:
        self._title, self._section = title, section
        self.button = button("", lambda: self.fold(not section.isHidden()))
        self.button.native.setStyleSheet("text-align: left; font-weight: bold; background: transparent; padding: 3px")
        self.fold(folded)

    def fold(self, folded: bool) -> None:
        self._section.setHidden(folded)
        self.button.text = f"{'▸' if folded else '▾'} {self._title}"


class Tab(QScrollArea):
    """Its sections are built when it is first opened, so that the panel opens sooner."""

    def __init__(self, entries: tuple[Entry, ...], parts: Parts) -> None:
        super().__init__()
        self.entries, self._parts = entries, parts
        self.sections: list[Section] = []
        self.headings: dict[Section, Heading] = {}
        self.setWidgetResizable(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        keyless(self)

    def build(self) -> None:
        page = QWidget()
        column = QVBoxLayout(page)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(0)
        for entry in self.entries:
            self.sections.append(section := entry.section(self._parts))
            column.addWidget(section, stretch=entry.grows)
            if entry.title:
                self.headings[section] = heading = Heading(entry.title, section, entry.folded)
                column.insertWidget(column.count() - 1, heading.button.native)
        self.setWidget(page)
