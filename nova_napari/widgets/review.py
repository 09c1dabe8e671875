"""The legend, which also switches each overlay, and the controls for labels."""

from functools import partial

from magicgui.widgets import CheckBox
from qtpy.QtWidgets import QFileDialog, QLabel

from nova_engine.geometry.ellipses import DRAWN_SIGMAS
from nova_engine.jobs.worker import Event
from nova_napari.controller import Controller
from nova_napari.layers.canvas import HEATMAP, MOST_DRAWN
from nova_napari.layers.markers import MARKERS
from nova_napari.widgets.section import NO_IMAGE, Section, button, enable, note


class ReviewSection(Section):
    def __init__(self, controller: Controller, help_text: str) -> None:
        super().__init__("Review", controller)
        self.switches: dict[str, CheckBox] = {}
        self.counts = {marker: QLabel() for marker in MARKERS}
        for marker, count in self.counts.items():
            self._add_legend_row(marker.name, f"<span style='color: {marker.colour}'>{marker.symbol}</span>", count)
        scale = QLabel("<span style='color: #4d8cff'>low</span> <span style='color: #ff4d26'>high</span>")
        self._add_legend_row(HEATMAP, "<span style='color: #ff4d26'>●</span>", scale)
        self.status, keys = note(), QLabel(help_text)
        keys.setWordWrap(True)
        self.undo, self.redo = button("Undo", controller.undo), button("Redo", controller.redo)
        self.import_labels = button("Import…", self._ask_for_labels)
        self.thinning = note()
        self.thinning.setText(f"Only the {MOST_DRAWN:,} largest are drawn. Zoom in to see them all.")
        self.add_row(self.status)
        self.add_row(self.thinning)
        self.add_row(keys)
        self.add_row(self.undo, self.redo, self.import_labels)
        controller.canvas.changed.connect(self.refresh)
        controller.job_reported.connect(self._show_job)
        self._show_scale()

    def refresh(self) -> None:
        hindrance = None if self.controller.image else NO_IMAGE
        for marker, count in self.counts.items():
            known = self.controller.marked.get(marker)
            count.setText("" if hindrance else "…" if known is None else f"{len(known):,}")
        self.thinning.setVisible(bool(self.controller.canvas.thinned))
        for role, switch in self.switches.items():
            enable(switch, hindrance, "Show or hide")
            with switch.changed.blocked():
                switch.value = self.controller.canvas.is_visible(role)
        enable(self.undo, hindrance, "Ctrl+Z")
        enable(self.redo, hindrance, "Ctrl+Shift+Z")
        enable(self.import_labels, hindrance, "Read a table of image, X_IMAGE, Y_IMAGE and verdict")

    def _add_legend_row(self, role: str, symbol: str, detail: QLabel) -> None:
        switch = self.switches[role] = CheckBox(text=role)
        switch.changed.connect(partial(self.controller.canvas.set_visible, role))
        icon = QLabel(symbol)
        icon.setFixedWidth(20)
        detail.setStyleSheet("qproperty-alignment: 'AlignRight | AlignVCenter'")
        self.add_row(icon, switch, detail)

    def _show_job(self, event: Event) -> None:
        if event.job.task not in ("candidates", "detections"):
            return
        if event.state == "running":
            self.status.setText(f"{event.message}… {event.share:.0%}")
        elif event.state == "failed":
            self.status.setText(event.message)
        else:
            self._show_scale()

    def _show_scale(self) -> None:
        self.status.setText(f"Ellipses are drawn at {DRAWN_SIGMAS} sigma.")

    def _ask_for_labels(self) -> None:
        self.ask_for_paths(
            "Import labels", QFileDialog.FileMode.ExistingFile, lambda paths: self.controller.import_labels(paths[0])
        )
