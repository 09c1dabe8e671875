"""Each control of each tab, in the real window."""

import json

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from hand import choose, press_and_answer
from napari.utils.notifications import notification_manager
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAbstractButton, QComboBox
from skies import EMPTY_SKY, STARS, star_field, write_image

import nova_engine as nova
from nova_engine.display.quadrants import Quadrant
from nova_engine.display.zscale import zscale
from nova_engine.geometry.polygons import box_outline
from nova_engine.project.analysis import Analysis
from nova_napari.dock import TABS
from nova_napari.layers import display
from nova_napari.layers.markers import CANDIDATES, DETECTIONS, IGNORED, LOST, REJECTIONS, SHAPES, SOURCES
from nova_napari.layers.stack import HEATMAP

PATIENCE = 120_000
LEFT_HALF = box_outline(np.array([0, 0]), np.array([110, 159]))


@pytest.fixture
def shown(panel, project, qtbot):
    """The controller, on a project whose results are ready, so that no worker has to start."""
    analysis = Analysis(project, project.images.get(1))
    analysis.candidates(), analysis.detections()
    panel.controller.open_project(project.folder)
    qtbot.waitUntil(lambda: panel.controller.canvas.is_drawn)
    return panel.controller


@pytest.fixture
def idle(panel, qtbot):
    def wait():
        jobs = panel.controller.jobs
        for _ in range(2):
            qtbot.waitUntil(
                lambda: not (jobs.errands.jobs or jobs.viewing.jobs or jobs.training.jobs), timeout=PATIENCE
            )
            qtbot.wait(100)

    return wait


def type_into(control, value):
    control.value = value
    control.native.editingFinished.emit()


def test_the_empty_panel_says_what_to_do_and_each_disabled_control_why(panel):
    assert panel.images.where.text().startswith("To begin")
    for title in TABS:
        panel.tab(title)
    disabled = [
        control
        for kind in (QAbstractButton, QComboBox)
        for control in panel.findChildren(kind)
        if not control.isEnabled()
    ]
    assert len(disabled) > 30
    assert [
        control
        for control in disabled
        if control.isVisibleTo(control.parentWidget()) and not control.toolTip().endswith(".")
    ] == []


@pytest.mark.parametrize("theme", ["dark", "light"])
def test_every_tab_fits_a_small_screen(viewer, panel, shown, qtbot, theme):
    viewer.theme = theme
    for title in TABS:
        tab = panel.tab(title)
        qtbot.wait(50)
        assert tab.minimumSizeHint().width() <= panel.tabs.currentWidget().viewport().width(), title
        assert panel.tabs.currentWidget().verticalScrollBar().maximum() == 0, title
    assert viewer.window._qt_window.height() <= 768


def test_the_threshold_is_live_and_is_what_an_export_uses(panel, shown, project, qtbot, tmp_path):
    legend = panel.tab("Label").legend
    legend.slider.setValue(100)
    assert legend.cut.text() == "Score 1.00 and up: 0"
    qtbot.waitUntil(lambda: project.settings.get().threshold == 1)
    assert len(Table.read(nova.export(project, tmp_path)[0])) == 0
    legend.default.native.click()
    assert len(shown.overlays.marked[DETECTIONS]) == len(STARS)


def test_the_heatmap_lies_on_its_sources_at_any_zoom_and_blinks(viewer, panel, shown, qtbot):
    for zoom in (8, 0.4):
        shown.canvas.view.look_at(*STARS.centres[2], zoom)
        qtbot.waitUntil(lambda: shown.canvas.is_drawn)
        heat = viewer.layers[HEATMAP]
        assert heat.data[tuple(np.rint(heat.world_to_data(STARS.centres[2, ::-1])).astype(int))] > 0.9
    panel.tab("Look").blink.native.click()
    qtbot.waitUntil(lambda: not heat.visible)
    panel.tab("Look").blink.native.click()
    assert heat.visible


def test_stretches_leave_the_readout_true(viewer, panel, shown):
    look, pixels = panel.tab("Look"), shown.frame.pixels
    shown.show_quadrant(Quadrant.LOWER_LEFT)
    look.per_quadrant.native.click()
    assert viewer.layers[0].contrast_limits == pytest.approx(zscale(pixels))
    look.inverted.native.click()
    for stretch in ("asinh", "log"):
        choose(look.stretch, stretch)
        assert (viewer.layers[0].data.max() < 10, viewer.layers[0].colormap.name) == (True, "gray_r")
    viewer.cursor.position = (26, 30)
    assert panel.status.readout.text().splitlines()[:2] == ["x 31.0  y 27.0", f"value {pixels[26, 30]:.7g}"]
    assert list(panel.status.compass.bearings.directions) == ["N", "E"]


def test_a_large_frame_is_shown_at_several_scales(viewer, shown, monkeypatch):
    monkeypatch.setattr(display, "LARGEST_TEXTURE", 200)
    shown.show_quadrant(Quadrant.WHOLE)
    assert viewer.layers[0].multiscale
    shown.show_quadrant(Quadrant.UPPER_RIGHT)
    assert (viewer.layers[0].multiscale, tuple(viewer.layers[0].translate)) == (False, (80, 112))


def test_other_hdus_and_planes_join_the_project(panel, tmp_path):
    cube = np.stack([star_field(STARS, seed=seed) for seed in range(2)])
    fits.HDUList([fits.PrimaryHDU(cube), fits.ImageHDU(cube[0] + 1, name="AREA")]).writeto(tmp_path / "cube.fits")
    panel.controller.open_files([tmp_path / "cube.fits"])
    type_into(panel.tab("Look").plane, 2)
    assert np.array_equal(panel.controller.frame.pixels, cube[1])
    choose(panel.tab("Look").hdu, "1 AREA")
    assert [image.name for image in panel.controller.images] == ["cube", "cube-plane2", "cube-hdu1"]


def test_a_folder_opens_with_all_its_images(panel, tmp_path, idle):
    for seed in range(6):
        write_image(tmp_path / f"night/{seed}.fits", star_field(STARS, seed=seed))
    press_and_answer(panel.images.open_folder, tmp_path / "night")
    idle()
    assert panel.images.image.count() == 6


def test_reopening_returns_to_where_you_were(viewer, panel, shown, project, tmp_path):
    shown.open_files([write_image(tmp_path / "other.fits", star_field(STARS, seed=1))])
    shown.show_quadrant(Quadrant.UPPER_LEFT)
    panel.images.done.native.click()
    shown.canvas.view.look_at(50, 120, 7)
    panel.images.close_project.native.click()
    press_and_answer(panel.images.open_project, project.folder)
    assert (shown.quadrant, panel.images.image.currentText()) == (Quadrant.UPPER_LEFT, "other  ·  0 labels, 1/4 done")
    assert (*viewer.scene.camera.center[1:], viewer.scene.camera.zoom) == pytest.approx((120, 50, 7))


def test_new_sep_settings_change_the_candidates_and_keep_the_labels(panel, shown, idle):
    panel.editor.click(*STARS.centres[0], nova.Verdict.SOURCE, 1)
    look = panel.tab("Look")
    choose(look.preset, "paper")
    assert look.sep["minimum_area"].value == 20
    type_into(look.sep["threshold"], 900)
    idle()
    assert (
        len(shown.overlays.marked[CANDIDATES]),
        len(shown.overlays.marked[SOURCES]),
        look.preset.current_choice,
    ) == (0, 1, "your own")


def test_each_button_for_a_selection(viewer, panel, shown, project):
    tab, marked = panel.tab("Label"), shown.overlays.marked

    def counts_after(button):
        panel.editor.select(LEFT_HALF)
        button.native.click()
        return len(marked[SOURCES]), len(marked[REJECTIONS]), len(project.labels.on(1).areas)

    steps = [tab.reject, tab.accept, tab.erase, tab.reviewed, tab.undo, tab.redo, tab.ignore]
    assert list(map(counts_after, steps)) == [
        (0, 3, 0),
        (3, 0, 0),
        (0, 0, 0),
        (3, 0, 1),
        (0, 0, 0),
        (3, 0, 1),
        (3, 0, 2),
    ]
    assert len(viewer.layers[IGNORED.name].data) == 4


def test_labels_go_out_and_come_back(panel, shown, tmp_path, idle):
    tab = panel.tab("Label")
    panel.editor.click(*EMPTY_SKY, nova.Verdict.REJECT, 1)
    press_and_answer(tab.export_labels, tmp_path / "mine.reg")
    tab.erase.native.click()
    assert len(shown.overlays.marked[REJECTIONS]) == 0
    press_and_answer(tab.import_labels, tmp_path / "mine.reg")
    idle()
    assert shown.overlays.marked[REJECTIONS].centres.tolist() == [list(EMPTY_SKY)]


def test_the_table_is_linked_both_ways_and_sorts(viewer, panel, shown):
    tab = panel.tab("Table")
    tab.table.sortByColumn(0, Qt.SortOrder.AscendingOrder)
    tab.table.selectRow(0)
    assert viewer.scene.camera.center[:0:-1] == pytest.approx(STARS.centres[0], abs=0.2)
    assert tab.model.index(0, 0).data() == "31.3"
    assert tab.inspector.figures.text().startswith(("x 31.3, y 26.6\nFWHM 3.7", "x 31.3, y 26.6\nFWHM 3.8"))
    panel.editor.inspect_at(*STARS.centres[-1] + 2)
    assert tab.table.currentIndex().row() == len(STARS) - 1


def test_dragging_the_inspectors_ellipse_sets_the_labels_shape(panel, shown, project):
    panel.editor.click(*STARS.centres[0], nova.Verdict.SOURCE, 1)
    handle = panel.tab("Table").inspector.handle
    handle.setAngle(30, center=(0.5, 0.5))
    handle.setSize((20, 10), center=(0.5, 0.5))
    assert (
        pytest.approx(np.array([[*STARS.centres[0], 4, 2, np.pi / 6]]), abs=0.1)
        == project.labels.on(1).ellipses.columns.T
    )
    assert len(shown.overlays.marked[SHAPES]) == 1


def test_sparse_generation_is_a_job_of_its_own(panel, shown, idle):
    panel.editor.click(*STARS.centres[1], nova.Verdict.SOURCE, 1)
    panel.tab("Learn").ellipses.native.click()
    idle()
    assert shown.overlays.marked[SHAPES].size == pytest.approx([1.6], rel=0.1)


def test_models_are_imported_compared_chosen_and_exported(viewer, panel, shown, project, tmp_path, idle, request):
    tab, blind = panel.tab("Learn"), request.config.rootpath / "tests/formats/1/project/models/first.safetensors"
    press_and_answer(tab.take_in, blind)
    idle()
    assert (tab.in_use.text(), len(shown.overlays.marked[DETECTIONS])) == ("Using model 1.", 0)
    press_and_answer(tab.export, tmp_path / "copy")
    assert (tmp_path / "copy.safetensors").read_bytes() == blind.read_bytes()
    choose(tab.model, "Bundled")
    tab.compare.native.click()
    assert "0 gained" in tab.changes.text()
    assert len(shown.overlays.marked[LOST]) == len(STARS)
    tab.use.native.click()
    assert (tab.in_use.text(), len(shown.overlays.marked[DETECTIONS]), shown.canvas.blinking) == (
        "Using the bundled model.",
        6,
        (),
    )


def test_the_queue_asks_and_takes_answers(viewer, panel, shown, project, idle):
    tab = panel.tab("Review")
    tab.next.native.click()
    idle()
    first = panel.reviewer.question
    assert viewer.scene.camera.center[:0:-1] == pytest.approx((first.x, first.y))
    assert tab.reason.text().startswith("Case 1 of")
    tab.answers[nova.Verdict.UNSURE].native.click()
    tab.back.native.click()
    tab.answers[nova.Verdict.REJECT].native.click()
    assert project.labels.on(1).verdicts.tolist() == ["reject"]
    tab.visit.native.click()
    assert shown.quadrant.value.lower() in tab.suggestion.text()


def test_no_answer_goes_astray_while_the_queue_is_made_or_after_an_undo(panel, shown, idle):
    panel.editor.inspect_at(*STARS.centres[0])
    panel.reviewer.step(1)
    assert panel.editor.focus is None
    idle()
    first = panel.reviewer.question
    panel.reviewer.answer(nova.Verdict.SOURCE)
    assert panel.reviewer.question != first
    panel.editor.undo()
    assert panel.reviewer.question == first


def test_exports_completeness_and_file_save(viewer, panel, shown, tmp_path, idle, monkeypatch):
    monkeypatch.setenv("SAMP_HUB", f"std-lockurl:{(tmp_path / 'no-hub.lock').as_uri()}")
    tab = panel.tab("Export")
    type_into(tab.numbers["gain"], "a lot")
    assert "is not a number" in notification_manager.records[-1].message
    type_into(tab.numbers["zero_point"], "25")
    choose(tab.format, "ECSV")
    tab.model_only.native.click(), tab.combined.native.click()
    press_and_answer(tab.export, tmp_path)
    press_and_answer(tab.completeness, tmp_path)
    tab.send.native.click()
    idle()
    assert (
        json.dumps([Table.read(tmp_path / "project.cat.ecsv").meta[key] for key in ("MAGZERO", "CURATED")])
        == "[25.0, false]"
    )
    assert "Nova: 50% at mag" in tab.limits.text()
    assert "No SAMP hub" in panel.status.message.text()
    viewer.layers[DETECTIONS.name].save(str(tmp_path / "saved.fits"))
    assert len(Table.read(tmp_path / "saved.fits")["MAG_AUTO"]) == len(STARS)
