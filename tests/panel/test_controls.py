"""The panel's controls for labels, models and exports, in the real window."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from astropy.table import Table
from hand import choose, press_and_answer, settle, wait_for
from qtpy.QtWidgets import QAbstractButton, QComboBox, QDialog
from skies import EMPTY_SKY, STARS

import nova_engine as nova
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.geometry.polygons import box_outline
from nova_engine.jobs.images import store_notices
from nova_engine.jobs.job import Lane
from nova_engine.sources import Sources
from nova_napari import overlays
from nova_napari.layers.markers import DETECTIONS, LATEST, LOST, REJECTIONS, SHAPES, SOURCES, UNEXPLAINED
from nova_napari.widgets.photometry import CompletenessSection, ExportSection
from nova_napari.widgets.scores import ThresholdSection
from nova_napari.widgets.tabs import TABS
from nova_napari.widgets.training import ModelsSection, RetrainSection

LEFT_HALF = box_outline(np.array([0, 0]), np.array([110, 159]))


def test_the_empty_panel_offers_only_ways_to_begin(panel):
    shown = [button.text() for button in panel.findChildren(QAbstractButton) if button.isVisible()]
    assert shown == ["Open images…", "Open a folder of images…", "Open a project…", "Try the Hubble deep field"]
    assert not panel.status.progress.isVisible()


def test_every_tab_fits_a_small_screen_and_each_disabled_control_says_why(viewer, panel, shown, qtbot):
    for title in TABS:
        tab = panel.tab(title)
        qtbot.wait(50)
        assert tab.widget().minimumSizeHint().width() <= tab.viewport().width(), title
        controls = [*tab.findChildren(QAbstractButton), *tab.findChildren(QComboBox)]
        disabled = [control for control in controls if control.isVisible() and not control.isEnabled()]
        assert [control for control in disabled if not control.toolTip().endswith(".")] == [], title
    assert viewer.window._qt_window.height() <= 768
    assert panel.width() <= 0.28 * 1366


def test_plots_follow_the_theme(viewer, panel, shown):
    plot = panel.section(ThresholdSection).plot
    assert plot.backgroundBrush().color().lightness() < 80
    viewer.events.theme.block()  # Restyling all of napari takes seconds.
    viewer.theme = "light"
    panel._apply_theme()
    assert plot.backgroundBrush().color().lightness() > 200
    viewer.theme = "dark"
    viewer.events.theme.unblock()
    panel._apply_theme()


def test_the_guide_names_the_next_step_and_the_frames_notices(panel, shown):
    assert panel.guide.next_step.text().startswith("Click a source")
    store_notices(shown.overlays.analysis, ["The gain was set aside."])
    missed = Sources.at(Ellipses.of([100, 20, 200], 135, 2, 2), score=0.1, star_snr=50)
    shown.overlays.detections = replace(
        found := shown.overlays.detections, scored=Sources.join([found.accepted, missed])
    )
    shown.overlays.load_results()
    panel.guide.warning.native.click()
    assert panel.guide.notices.isVisible()
    assert panel.guide.notices.text().startswith("The gain was set aside.\nBright, star-like peaks")
    panel.guide.warning.native.click()
    panel.editor.click(*EMPTY_SKY, nova.Verdict.SOURCE, 1)
    assert len(shown.overlays.marked[UNEXPLAINED]) == 2
    assert "press G" in panel.guide.next_step.text()


def test_the_threshold_is_live_and_is_what_an_export_uses(panel, shown, project, tmp_path):
    section = panel.section(ThresholdSection)
    section.line.setValue(1)
    section.line.sigDragged.emit(section.line)
    assert (len(shown.overlays.marked[DETECTIONS]), project.settings.get().threshold) == (0, None)
    section.line.sigPositionChangeFinished.emit(section.line)
    assert len(Table.read(nova.export(project, tmp_path)[0])) == 0
    section.default.native.click()
    assert len(shown.overlays.marked[DETECTIONS]) == len(STARS)


def test_each_button_for_a_selection(panel, shown, project):
    buttons, head, marked = panel.selection, panel.images, shown.overlays.marked
    assert not buttons.isVisible()

    def counts_after(button):
        panel.editor.select(LEFT_HALF)
        button.native.click()
        return len(marked[SOURCES]), len(marked[REJECTIONS]), len(project.labels.on(1).areas)

    steps = [buttons.reject, buttons.accept, buttons.erase, buttons.reviewed, head.undo, head.redo, buttons.ignore]
    expected = [(0, 3, 0), (3, 0, 0), (0, 0, 0), (3, 0, 1), (0, 0, 0), (3, 0, 1), (3, 0, 2)]
    assert list(map(counts_after, steps)) == expected


def test_a_large_selection_is_labelled_by_a_worker(panel, shown, project, monkeypatch):
    monkeypatch.setattr("nova_napari.editing._STORED_AT_ONCE", 2)
    panel.editor.select(LEFT_HALF)
    shown.keys.press("2")
    assert shown.jobs.under_way(Lane.LABELS)
    settle(panel)
    assert (project.labels.on(1).class_names.tolist(), len(shown.overlays.marked[SOURCES])) == (["galaxy"] * 3, 3)
    assert panel.status.message.text() == "Labelled 3 sources as galaxy."


def test_keys_merge_a_selection_and_split_a_source(panel, shown, project):
    shown.keys.press("M")
    assert "Ctrl-drag" in panel.status.message.text()
    panel.editor.select(box_outline(np.array([0, 0]), np.array([100, 60])))
    shown.keys.press("M")
    assert len(project.labels.on(1).sources) == 1
    panel.editor.undo()
    panel.editor.inspect(Sources.at(Ellipses.of(*STARS.centres[:2].mean(0), 28, 1.6, 0.454), score=1))
    shown.keys.press("Shift-M")
    assert len(project.labels.on(1).sources) == 2


def test_labels_go_out_and_come_back(panel, shown, tmp_path):
    panel.editor.click(*EMPTY_SKY, nova.Verdict.REJECT, 1)
    press_and_answer(panel.images.project_menu, tmp_path / "mine.reg", "Export labels")
    settle(panel)
    panel.editor.erase()
    assert len(shown.overlays.marked[REJECTIONS]) == 0
    press_and_answer(panel.images.project_menu, tmp_path / "mine.reg", "Import labels")
    settle(panel)
    assert shown.overlays.marked[REJECTIONS].centres.tolist() == [list(EMPTY_SKY)]


def test_a_click_during_an_import_shows_at_once_and_is_stored_after_it(panel, shown, project, tmp_path):
    (tmp_path / "mine.csv").write_text("X_IMAGE,Y_IMAGE,verdict\n200,20,reject\n")
    with closing(sqlite3.connect(project.folder / "project.sqlite")) as writer:
        writer.execute("BEGIN IMMEDIATE")  # This holds the database, as a long import does.
        press_and_answer(panel.images.project_menu, tmp_path / "mine.csv", "Import labels")
        panel.editor.click(*EMPTY_SKY, nova.Verdict.SOURCE, 1)
        assert shown.canvas.on_show(LATEST).centres.tolist() == [list(EMPTY_SKY)]
        panel.editor.undo()
        assert "being stored" in panel.status.message.text()
    settle(panel)
    assert (project.labels.on(1).verdicts.tolist(), len(shown.canvas.on_show(LATEST))) == (["reject", "source"], 0)
    panel.editor.undo()
    assert project.labels.counts() == {1: 1}


def test_many_labels_and_detections_are_read_and_sorted_on_a_thread(panel, shown, monkeypatch):
    for limit in ("_ROWS_AT_ONCE", "_PIXELS_AT_ONCE"):
        monkeypatch.setattr(overlays, limit, -1)
    shown.reload_results()
    assert (shown.overlays.labels, shown.overlays.detections) == (None, None)
    panel.editor.click(*STARS.centres[0], nova.Verdict.REJECT, 1)
    assert len(shown.canvas.on_show(LATEST)) == 1
    settle(panel)
    assert [len(shown.canvas.on_show(kind)) for kind in (DETECTIONS, REJECTIONS, LATEST)] == [len(STARS) - 1, 1, 0]


def test_the_user_names_the_columns_of_a_table_that_does_not_explain_itself(panel, shown, tmp_path):
    (tmp_path / "mine.csv").write_text("name,row,col\nfirst,135,100\n")
    press_and_answer(panel.images.project_menu, tmp_path / "mine.csv", "Import labels")
    answers = {3: ("col", "row", "pixel0"), 1: ("source",)}
    while settle(panel) or (dialogs := [box for box in panel.images.findChildren(QDialog) if box.isVisible()]):
        question = panel.images.label_files.question
        for choice, answer in zip(question, answers.pop(len(question)), strict=True):
            choice.value = answer
        dialogs[0].accept()
    assert shown.overlays.marked[SOURCES].centres.tolist() == [list(EMPTY_SKY)]


def test_sparse_generation_is_a_job_of_its_own(panel, shown):
    panel.editor.click(*STARS.centres[1], nova.Verdict.SOURCE, 1)
    (switch := panel.section(ModelsSection).ellipses).native.click()
    settle(panel)
    assert shown.overlays.marked[SHAPES].size == pytest.approx([1.6], rel=0.1)
    switch.native.click()


def test_models_are_imported_compared_chosen_and_exported(panel, shown, project, tmp_path, request):
    models, blind = (
        panel.section(ModelsSection),
        request.config.rootpath / "tests/formats/1/project/models/first.safetensors",
    )
    press_and_answer(models.files, blind, "Import")
    settle(panel)
    assert (models.in_use.value, models.base.value, len(shown.overlays.marked[DETECTIONS])) == (1, 1, 0)
    press_and_answer(models.files, tmp_path / "copy", "Export")
    assert (tmp_path / "copy.safetensors").read_bytes() == blind.read_bytes()
    choose(models.against, "the bundled model")
    assert f"0 gained (△) and {len(STARS)} lost" in panel.section(RetrainSection).changes.text()
    for box in (models.in_use, models.base):
        choose(box, "the bundled model")
    assert (project.models.base().number, [len(shown.overlays.marked[kind]) for kind in (DETECTIONS, LOST)]) == (
        0,
        [6, 0],
    )
    wait_for(lambda: "cpu" in models.device.choices)
    choose(models.device, models.device.choices.index("cpu"))
    assert project.settings.get().device == "cpu"


def test_exports_and_completeness(panel, shown, tmp_path, monkeypatch):
    section, completeness = panel.section(ExportSection), panel.section(CompletenessSection)
    choose(section.format, "ECSV")
    section.apply_labels.value, section.combined.value = False, True
    press_and_answer(section.export, tmp_path)
    section.apply_labels.value, section.combined.value = True, False
    choose(section.format, 0)
    press_and_answer(completeness.measure, tmp_path)
    settle(panel)
    assert Table.read(tmp_path / "project.cat.ecsv").meta["CURATED"] is False
    assert "Nova: 50% at" in completeness.limits.text()
    assert [curve.name() for curve in completeness.plot.listDataItems()] == ["Nova", "SEP"]
    # The hub is looked for in this test's folder and nowhere else.
    monkeypatch.setenv("SAMP_HUB", f"std-lockurl:{(tmp_path / 'no-hub.lock').as_uri()}")
    section.send.native.click()
    settle(panel)
    assert "No SAMP hub" in panel.status.message.text()
