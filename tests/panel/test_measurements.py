"""The table, the scatter plot and the inspector."""

import numpy as np
import pytest
from astropy.table import Table
from hand import press_and_answer, settle, store_results, type_into, wait_for
from qtpy.QtCore import Qt
from skies import STARS, light, positions, star_field, write_image

import nova_engine as nova
from nova_engine.geometry.polygons import box_outline
from nova_napari.layers.markers import SHAPES
from nova_napari.widgets.inspector import Inspector, SourceFigures
from nova_napari.widgets.photometry import PhotometrySection


@pytest.fixture
def image(tmp_path):
    """The two stars on the right are three times as bright as the others."""
    return write_image(tmp_path / "stars.fits", star_field(STARS) + 10 * light(STARS[STARS.x > 150]).astype("f4"))


@pytest.fixture
def browser(panel, shown):
    panel.images.table.native.click()
    type_into(panel.browser.filter, "")
    wait_for(lambda: shown.measurements.is_current)
    return panel.browser


def column(browser, name):
    rows = browser.table.rows
    return [rows.index(row, rows.names.index(name)).data() for row in range(rows.rowCount())]


def plot(browser, across, up):
    for axis, expression in ((browser.scatter.across, across), (browser.scatter.up, up)):
        axis.column.setCurrentText(expression)
        axis.column.activated.emit(0)


def test_the_table_sorts_and_is_linked_both_ways(viewer, panel, browser):
    table = browser.table
    table.sortByColumn(table.rows.names.index("X_IMAGE"), Qt.SortOrder.AscendingOrder)
    assert np.array(column(browser, "X_IMAGE"), float) == pytest.approx(np.sort(STARS.x) + 1, abs=0.2)
    assert {"FLUX_FIT", "FLAGS", "ALPHA_J2000"} < set(table.rows.names[:12])
    table.selectRow(0)
    assert viewer.scene.camera.center[:0:-1] == pytest.approx(STARS.centres[0], abs=0.2)
    panel.editor.inspect_at(*STARS.centres[-1] + 2)
    assert table.currentIndex().row() == len(STARS) - 1


def test_a_filter_narrows_the_table_and_the_plot(panel, browser):
    type_into(browser.filter, 'FLUX_FIT > 6000 and VERDICT == "unreviewed"')
    assert (browser.count.text(), browser.table.rows.rowCount()) == ("2 of 6 sources", 2)
    assert sum(len(points) for points, *_ in browser.scatter.dots.groups) == 2
    for text, cause in (("flux > 3", "'flux' is not defined"), ("FLUX_FIT >", "cannot be"), ("FLAGS", "not a cond")):
        type_into(browser.filter, text)
        assert (cause in panel.status.message.text(), browser.table.rows.rowCount()) == (True, 6)


def test_a_lasso_in_the_plot_selects_sources_to_label_or_save(panel, shown, project, browser, tmp_path):
    plot(browser, "X_IMAGE", "FLUX_FIT / 1000")
    browser.scatter.lasso(box_outline(np.array([0, 6]), np.array([300, 20])))
    assert np.sort(panel.editor.selection.x) == pytest.approx([170.2, 195.1], abs=0.2)
    assert len(browser.table.rows.tinted) == 2
    press_and_answer(browser.menu, tmp_path / "bright.ecsv", "Save")
    settle(panel)
    assert positions(Table.read(tmp_path / "bright.ecsv"))[:, 0].min() > 150
    shown.keys.press("K")
    assert np.sort(project.labels.on(1).rejections[:, 0]) == pytest.approx([170.2, 195.1], abs=0.2)
    wait_for(lambda: browser.count.text() == "4 sources")


def test_a_box_on_the_image_shows_in_the_plot(panel, browser):
    plot(browser, "X_IMAGE", "Y_IMAGE")
    panel.editor.select(box_outline(np.array([0, 0]), np.array([100, 60])))
    selected, *_ = browser.scatter.dots.groups[-1]
    assert np.sort(selected, axis=0) == pytest.approx(STARS.centres[:2] + 1, abs=0.2)


def test_a_zero_point_is_for_one_image_until_it_is_applied_to_all(panel, project, tmp_path):
    project.add_images(write_image(tmp_path / "other.fits", star_field(STARS, seed=1)))
    store_results(project)
    panel.controller.open_project(project.folder)
    settle(panel)
    section = panel.section(PhotometrySection)
    type_into(section.form.fields["gain"], "a lot")
    assert "number" in panel.status.message.text()
    type_into(section.form.fields["zero_point"], "25")
    assert [project.settings.get().photometry_of(image).zero_point for image in (1, 2)] == [25, None]
    section.for_all.native.click()
    assert project.settings.get().photometry_of(2).zero_point == 25
    figures = panel.section(SourceFigures).figures
    panel.editor.inspect_at(*STARS.centres[0])
    wait_for(lambda: "Magnitude" in figures.text())
    magnitude = 25 - 2.5 * np.log10(200 * 2 * np.pi * 1.6**2)
    assert all(text in figures.text() for text in (f">{magnitude:.2f}"[:-1], "09:59:57.9", "Flags"))


def test_the_source_tab_opens_on_the_source_in_the_middle_of_the_view(panel, shown):
    shown.canvas.view.look_at(*STARS.centres[3] + 5, 4)
    panel.tab("Source")
    settle(panel)
    assert panel.editor.focus.centres[0] == pytest.approx(STARS.centres[3], abs=0.3)


def test_dragging_the_inspectors_ellipse_sets_the_labels_shape(panel, shown, project):
    panel.editor.click(*STARS.centres[0], nova.Verdict.SOURCE, 1)
    handle = panel.section(Inspector).handle
    handle.setAngle(30, center=(0.5, 0.5))
    handle.setSize((20, 10), center=(0.5, 0.5))
    assert project.labels.on(1).ellipses.columns[:, 0] == pytest.approx([*STARS.centres[0], 4, 2, np.pi / 6], abs=0.1)
    assert len(shown.overlays.marked[SHAPES]) == 1
