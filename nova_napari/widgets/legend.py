"""The legend, which also counts and switches each overlay."""

from functools import partial

from qtpy.QtCore import QLineF, Qt
from qtpy.QtGui import QColor, QIcon, QPainter, QPen, QPixmap
from qtpy.QtWidgets import QGridLayout, QLabel

from nova_engine.geometry.ellipses import DRAWN_SIGMAS, Ellipses
from nova_napari.layers import markers
from nova_napari.layers.markers import Marker
from nova_napari.widgets.section import Parts, Section, check_box

_MEANINGS = {
    markers.DETECTIONS: f"Outlines are at {DRAWN_SIGMAS} sigma. In a crowd, all but the brightest are dots.",
    markers.SOURCES: "Click a source to mark it.",
    markers.SEP_ONLY: "What SEP, the library of SExtractor, finds and Nova does not. C shows all that it finds.",
    markers.REJECTIONS: "Right-click a detection to reject it.",
    markers.BELOW_THRESHOLD: "Places that the model noticed, and scored too low to list.",
    markers.UNSURE: "Press U to set aside a source that you cannot judge.",
    markers.UNEXPLAINED: "Bright, star-like peaks that are not listed. Click any that is real.",
    markers.CANDIDATES: "Press C to switch them.",
}
_SHOWN_WHEN_EMPTY = (markers.DETECTIONS, markers.SOURCES, markers.SEP_ONLY, markers.REJECTIONS, markers.BELOW_THRESHOLD)
_ICON_SIDE = 32


def _icon(marker: Marker) -> QIcon:
    """Draw a marker on black, as on the canvas, so that its colour holds in both themes."""
    picture = QPixmap(_ICON_SIDE, _ICON_SIDE)
    picture.fill(Qt.GlobalColor.black)
    painter = QPainter(picture)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(QPen(QColor(marker.colour), _ICON_SIDE / 12))
    sigma = markers.SYMBOL_RADIUS / DRAWN_SIGMAS
    for line in marker.segments(Ellipses.of(_ICON_SIDE / 2, _ICON_SIDE / 2, sigma, sigma), zoom=1)[0]:
        painter.drawLine(QLineF(*line.ravel()))
    painter.end()
    return QIcon(picture)


class Legend(Section):
    """Lists each overlay with its count and a box that shows or hides it."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        canvas, grid = self.controller.canvas, QGridLayout()
        self.switches = {
            marker: check_box(marker.name, partial(canvas.set_visible, marker.name)) for marker in markers.LEGEND
        }
        self.counts = {marker: QLabel() for marker in markers.LEGEND}
        for place, marker in enumerate(markers.LEGEND):
            self.switches[marker].native.setIcon(_icon(marker))
            self.switches[marker].tooltip = _MEANINGS[marker]
            grid.addWidget(self.switches[marker].native, place, 0)
            grid.addWidget(self.counts[marker], place, 1, Qt.AlignmentFlag.AlignRight)
        grid.setVerticalSpacing(0)
        self.rows.addLayout(grid)
        self.follow(canvas.changed)

    def refresh(self) -> None:
        canvas, marked = self.controller.canvas, self.controller.overlays.marked
        for marker, switch in self.switches.items():
            known = marked.get(marker)
            switch.value = canvas.is_visible(marker.name)
            self.counts[marker].setText("…" if known is None else f"{len(known):,}")
            listed = marker in _SHOWN_WHEN_EMPTY or (bool(known) and (marker is not markers.CANDIDATES or switch.value))
            for widget in (switch.native, self.counts[marker]):
                widget.setVisible(listed)
