"""What the canvas shows."""

import numpy as np
import pytest
from astropy.io import fits
from hand import choose, open_images, settle, type_into, wait_for, wait_for_image
from qtpy.QtCore import QPointF, Qt
from qtpy.QtWidgets import QApplication
from skies import EMPTY_SKY, STARS, distances, star_field, tangent_wcs, write_image

from nova_engine import Verdict
from nova_engine.display.quadrants import Quadrant
from nova_engine.display.zscale import zscale
from nova_engine.geometry.ellipses import Ellipses
from nova_napari import picture
from nova_napari.layers import display
from nova_napari.layers.markers import CANDIDATES, DETECTIONS, REJECTIONS, SEP_ONLY, SOURCES
from nova_napari.layers.stack import HEATMAP, OTHER_FRAME
from nova_napari.widgets.display import DisplaySection, PlaceSection, SepSection
from nova_napari.widgets.header import HeaderViewer
from nova_napari.widgets.legend import Legend
from nova_napari.widgets.overview import Overview
from nova_napari.widgets.scores import ConfidenceSection


def drawn(viewer, marker):
    """The (x, y) at which each line of a marker's layer starts."""
    return viewer.layers[marker.name].data[:, 0, ::-1] if marker.name in viewer.layers else np.empty((0, 2))


def write_turned(path, pixels):
    """Write the same sky turned by a quarter, so that (x, y) becomes (y, 223 - x)."""
    wcs = tangent_wcs()
    wcs.wcs.crpix, wcs.wcs.pc = [1, pixels.shape[1]], [[0, -1], [1, 0]]
    fits.writeto(path, np.rot90(pixels), wcs.to_header())
    return path


def test_the_first_view_leaves_the_sources_pixels_clear(viewer, panel, shown):
    assert [layer.name for layer in viewer.layers if layer.visible and len(layer.data)] == [
        "stars.fits",
        DETECTIONS.name,
    ]
    assert distances(drawn(viewer, DETECTIONS), STARS.centres) == pytest.approx(2.5 * 1.6, rel=0.15)
    side_view = panel.section(ConfidenceSection).map
    wait_for(lambda: side_view.image is not None and side_view.image.max() > 0.9)
    x, y = (STARS.centres[2] + 0.5) / (224, 160) * side_view.image.shape[::-1]
    assert side_view.image[int(y), int(x)] > 0.9


def test_seps_candidates_show_where_the_model_disagrees_and_all_by_a_key(viewer, panel, shown):
    assert len(shown.overlays.marked[SEP_ONLY]) == 0
    shown.keys.press("C")
    settle(panel)
    assert distances(STARS.centres, drawn(viewer, CANDIDATES)).max() < 9
    shown.overlays.set_threshold(1)
    assert len(shown.overlays.marked[SEP_ONLY]) == len(STARS)


def test_a_rejected_detection_loses_its_outline_and_marks_are_edged_with_black(viewer, panel, shown):
    panel.editor.click(*STARS.centres[0], Verdict.REJECT, 1)
    settle(panel)
    assert distances(STARS.centres[0], drawn(viewer, DETECTIONS)) > 20
    assert {tuple(colour) for colour in viewer.layers[REJECTIONS.name].edge_color} > {(0, 0, 0, 1)}
    panel.editor.undo()
    assert distances(STARS.centres[0], drawn(viewer, DETECTIONS)) < 5


def test_outlines_take_the_colour_of_their_class(viewer, panel, shown):
    names = np.where(shown.overlays.detections.scored.x < 100, "left", "right")
    shown.overlays.show_classes(names, {"left": "#ff0000", "right": "#0000ff"})
    red = viewer.layers[DETECTIONS.name].edge_color[:, 0] == 1
    assert np.array_equal(red, drawn(viewer, DETECTIONS)[:, 0] < 100)


def test_every_one_of_many_sources_is_drawn(viewer, panel, shown):
    many = Ellipses.circles(np.random.default_rng(0).uniform(0, 159, (9000, 2)), 0.3)
    shown.canvas.show_markers(DETECTIONS, many)
    settle(panel)
    assert len(drawn(viewer, DETECTIONS)) < 2 * len(many)
    assert distances(many.centres[::30], drawn(viewer, DETECTIONS)).max() * shown.canvas.view.zoom < 6


def test_the_heatmap_lies_on_its_sources_at_any_zoom_and_blinks(viewer, panel, shown):
    shown.keys.press("H")
    for zoom in (8, 0.4):
        shown.canvas.view.look_at(*STARS.centres[2], zoom)
        settle(panel)
        heat = viewer.layers[HEATMAP]
        assert heat.data[tuple(np.rint(heat.world_to_data(STARS.centres[2, ::-1])).astype(int))] > 0.9
    shown.keys.press("Shift-H")
    wait_for(lambda: not heat.visible)
    wait_for(lambda: heat.visible)


def test_a_click_beside_the_quadrant_on_show_labels_nothing(panel, shown, project):
    choose(panel.section(DisplaySection).quadrant, "Lower left")
    panel.editor.click(*EMPTY_SKY, Verdict.SOURCE, 1)
    assert project.labels.counts() == {}


def test_deleting_layers_loses_nothing(viewer, panel, shown):
    panel.editor.click(*EMPTY_SKY, Verdict.SOURCE, 1)
    for layer in list(viewer.layers):
        shown.canvas.stack.discard(layer)
    assert "deleted" in panel.guide.next_step.text()
    choose(panel.images.chooser, 0)
    wait_for_image(shown)
    panel.section(Legend).switches[SOURCES].native.click()
    settle(panel)
    assert viewer.layers[0].name == "stars.fits"
    assert distances(EMPTY_SKY, drawn(viewer, SOURCES)) < 6


def test_stretches_and_smoothing_leave_the_readout_true(viewer, panel, shown, monkeypatch):
    fields, pixels = panel.section(DisplaySection).form.fields, shown.frame.pixels
    shown.show_quadrant(Quadrant.LOWER_LEFT)
    fields["per_quadrant"].native.click()
    assert viewer.layers[0].contrast_limits == pytest.approx(zscale(pixels))
    monkeypatch.setattr(picture, "_RENDERED_AT_ONCE", 0)
    fields["smoothing"].value = 2
    settle(panel)
    assert viewer.layers[0].data[60:, :50].std() < 0.3 * pixels[60:80, :50].std()
    fields["inverted"].native.click()
    choose(fields["stretch"], "asinh")
    settle(panel)
    assert (viewer.layers[0].data.max() < 10, viewer.layers[0].colormap.name) == (True, "gray_r")
    viewer.cursor.position = (27, 31)
    assert panel.status.readout.text().startswith(f"x 32.0   y 28.0   value {pixels[27, 31]:.7g}")


def test_a_large_frame_is_shown_at_several_scales(viewer, shown, monkeypatch):
    monkeypatch.setattr(display, "LARGEST_TEXTURE", 200)
    shown.show_quadrant(Quadrant.WHOLE)
    layer = viewer.layers[0]
    shown.show_quadrant(Quadrant.UPPER_RIGHT)
    assert (layer.multiscale, layer.data.shape, tuple(layer.translate)) == (True, (80, 112), (80, 112))


def test_a_large_frame_is_drawn_again_while_its_far_corner_is_zoomed_in_on(viewer, panel, shown, monkeypatch):
    monkeypatch.setattr(display, "LARGEST_TEXTURE", 200)
    shown.show_quadrant(Quadrant.WHOLE)
    layer = viewer.layers[0]
    layer.data_level, layer.corner_pixels = 0, np.array([[140, 200], [159, 223]])  # napari sets these as it draws.
    shown.picture.show_instead(("residual", np.random.default_rng(0).normal(size=shown.frame.pixels.shape)))
    settle(panel)
    assert viewer.layers[0].name.endswith("(residual)")
    assert layer.data[0].std() == pytest.approx(1, abs=0.05)


def test_the_residual_and_the_model_take_the_images_place(viewer, panel, shown):
    tab, (x, y) = panel.section(DisplaySection), np.rint(STARS.centres[0]).astype(int)
    peaks = []
    for title in ("What the fit leaves", "The fitted sources", "The sky", "The image"):
        choose(tab.shown, title)
        settle(panel)
        peaks.append(viewer.layers[0].data[y, x])
    assert peaks == pytest.approx([0, 190, 300, 490], abs=25)


def test_north_up_turns_every_layer_and_keeps_the_place(viewer, panel, tmp_path):
    controller = panel.controller
    open_images(panel, write_turned(tmp_path / "turned.fits", star_field(STARS)))
    settle(panel)
    assert panel.scales.directions(controller.picture.bearings)["N"] == pytest.approx((1, 0), abs=1e-3)
    controller.canvas.view.look_at(40, 60, 5)
    panel.section(DisplaySection).form.fields["north_up"].native.click()
    assert panel.scales.directions(controller.picture.bearings)["N"] == pytest.approx((0, 1), abs=1e-3)
    assert controller.canvas.view.state() == pytest.approx([40, 60, 5])
    for layer in (viewer.layers[0], viewer.layers[DETECTIONS.name]):
        assert layer.data_to_world((60, 40)) == pytest.approx(viewer.scene.camera.center[1:])


@pytest.mark.parametrize("with_wcs", [True, False])
def test_stepping_and_blinking_are_locked_on_the_sky(viewer, panel, tmp_path, with_wcs):
    stars = Ellipses.circles(np.random.default_rng(1).uniform(10, (210, 150), (30, 2)), 1.6)
    controller, pixels = panel.controller, star_field(stars)
    second = tmp_path / "second.fits"
    write_turned(second, pixels) if with_wcs else write_image(second, np.rot90(pixels), wcs=False)
    open_images(panel, second, write_image(tmp_path / "first.fits", pixels, with_wcs))
    controller.canvas.view.look_at(50, 120, 6)
    controller.keys.press("B")
    settle(panel)
    other = viewer.layers[OTHER_FRAME]
    assert other.world_to_data((120, 50)) == pytest.approx((223 - 50, 120), abs=0.1)
    wait_for(lambda: not other.visible)
    controller.keys.press("N")
    settle(panel)
    assert controller.canvas.view.state() == pytest.approx([120, 223 - 50, 6], abs=0.1)
    assert OTHER_FRAME not in viewer.layers


def test_the_panner_shows_the_image_as_the_canvas_does_and_pans(panel, shown, qtbot):
    overview = panel.section(Overview)
    wait_for(lambda: not overview.boxes()[0].isEmpty())
    box = overview.boxes()[0]
    right, up = (STARS.centres[0] - (111.5, 79.5)) * min(box.width() / 224, box.height() / 160)
    star = (box.center() + QPointF(right, -up)).toPoint()
    panel.window().setUpdatesEnabled(True)
    assert overview.grab().toImage().pixelColor(star).lightness() > 240
    qtbot.mouseClick(overview, Qt.MouseButton.LeftButton, pos=star)
    assert shown.canvas.view.centre == pytest.approx(STARS.centres[0], abs=1.5)


def test_go_to_and_the_header(panel, shown):
    place = panel.section(PlaceSection)
    type_into(place.place, "09:59:58 +02:00:20")
    assert shown.canvas.view.centre == pytest.approx([30, 20], abs=0.05)
    place.header.native.click()
    [header] = [widget for widget in QApplication.topLevelWidgets() if isinstance(widget, HeaderViewer)]
    header.search.setText("crval")
    assert [card[:6] for card in header.text.toPlainText().splitlines()] == ["CRVAL1", "CRVAL2"]
    header.close()


def test_other_hdus_and_planes_join_the_project(panel, tmp_path):
    cube = np.stack([star_field(STARS, seed=seed) for seed in range(2)])
    fits.HDUList([fits.PrimaryHDU(cube), fits.ImageHDU(cube[0] + 1, name="AREA")]).writeto(tmp_path / "cube.fits")
    open_images(panel, tmp_path / "cube.fits")
    place = panel.section(PlaceSection)
    place.plane.setValue(2)
    place.plane.editingFinished.emit()
    wait_for_image(panel.controller)
    assert np.array_equal(panel.controller.frame.pixels, cube[1])
    choose(place.hdu, "HDU 1 AREA")
    wait_for_image(panel.controller)
    assert [image.name for image in panel.controller.images] == ["cube", "cube-plane2", "cube-hdu1"]


def test_new_sep_settings_change_the_candidates_and_keep_the_labels(panel, shown):
    panel.editor.click(*STARS.centres[0], Verdict.SOURCE, 1)
    sep = panel.section(SepSection)
    choose(sep.preset, 1)
    assert sep.form.fields["minimum_area"].value == 20
    sep.form.fields["threshold"].value = 900
    settle(panel)
    counts = [len(shown.overlays.marked[marker]) for marker in (CANDIDATES, SOURCES)]
    assert (counts, sep.preset.current_choice) == ([0, 1], "Your own")
