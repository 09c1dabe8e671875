import numpy as np
import pytest
from astropy.table import Table
from hand import wait_for_image
from napari.components import ViewerModel
from qtpy.QtCore import Qt
from series import draw, night, save, star_list

import nova_engine as nova
from nova_engine.progress import silent
from nova_napari.controller import Controller
from nova_napari.editing import Editor
from nova_napari.reviewing import Reviewer
from nova_napari.widgets.light_curve import SourceOnEachImage
from nova_napari.widgets.many_images import ManyImages
from nova_napari.widgets.reference import ONLY_IN_REFERENCE, ReferenceCatalog
from nova_napari.widgets.section import Parts

SIDE = 128
POINTS, FLUX = star_list(12, SIDE, spacing=18, faintest=2e4)


@pytest.fixture
def sections(qtbot, tmp_path, monkeypatch):
    """Opens a project of some images, and returns the three sections. Jobs run in this process, to save time."""
    controller = Controller(ViewerModel())
    editor = Editor(controller)
    parts = Parts(controller, editor, Reviewer(controller, editor))
    made = ManyImages(parts), SourceOnEachImage(parts), ReferenceCatalog(parts)

    def submit(job, then=None):
        if type(job).__module__.endswith(".measure"):
            (then or silent)(job.run(silent, silent))

    def open_images(paths):
        monkeypatch.setattr(controller.jobs, "submit", submit)
        controller.open_project(nova.Project.create(tmp_path / "project", paths).folder)
        wait_for_image(controller)
        for section in made:
            qtbot.addWidget(section)
            section.show()
        return made

    yield open_images
    controller.close()


def click(widget):
    assert widget.native.isVisible()
    assert widget.native.isEnabled()
    widget.native.click()


def test_from_measuring_to_a_variables_light_curve_and_its_images(sections, qtbot, tmp_path):
    changes = np.ones((6, 12))
    changes[3:, 5] = 1.5
    paths, shifts = night(tmp_path / "night", POINTS, FLUX, SIDE, changes)
    many, inspector, _ = sections(paths)
    assert not inspector.plot.isVisible()
    click(many.measure)

    first = many.ranking.visualItemRect(many.ranking.item(0, 0)).center()
    qtbot.mouseClick(many.ranking.viewport(), Qt.MouseButton.LeftButton, pos=first)
    assert many.editor.focus.centres[0] == pytest.approx(POINTS[5], abs=0.3)
    curve = next(item for item in inspector.plot.getPlotItem().items if hasattr(item, "getData")).getData()[1]
    assert curve[-1] / curve[0] == pytest.approx(1.5, abs=0.03)
    stamp = inspector.stamps.item(5).icon().pixmap(44).toImage()
    assert stamp.pixelColor(22, 22).red() > 200 > 100 > stamp.pixelColor(2, 2).red()

    last = inspector.stamps.visualItemRect(inspector.stamps.item(5)).center()
    qtbot.mouseClick(inspector.stamps.viewport(), Qt.MouseButton.LeftButton, pos=last)
    wait_for_image(many.controller)
    assert many.image.name == "frame005"
    assert many.editor.focus.centres[0] == pytest.approx(POINTS[5] + shifts[5], abs=0.3)
    assert inspector.plot.isVisible()

    assert not inspector.comparison.value
    click(inspector.comparison)
    many.save(tmp_path / "curves", wide=False)
    saved = Table.read(tmp_path / "curves.fits")
    assert saved["COMPARISON"][saved["NUMBER"] == int(many.ranking.item(0, 0).text())].all()
    click(many.automatic)
    assert not inspector.comparison.value

    click(many.label)
    assert many.project.labels.on(many.image.id).automatic.sum() == 12
    many.refresh()
    assert "changed since" in many.summary.text()
    many.controller.close_project()
    assert not many.ranking.isVisible()


def test_bands_show_colours(sections, qtbot, tmp_path):
    paths = [
        save(tmp_path / f"{band}.fits", draw(POINTS, share * FLUX, SIDE), FILTER=band, MAGZERO=25.0)
        for band, share in (("r", 1.0), ("g", 0.5))
    ]
    many, inspector, _ = sections(paths)
    click(many.measure)
    many.editor.inspect_at(*POINTS[0])
    assert inspector.title.text().startswith("g - r = 0.7")
    many.editor.inspect_at(3, 3)
    assert not inspector.title.isVisible()


def test_a_reference_is_an_overlay_and_gives_a_zero_point(sections, qtbot, tmp_path):
    *_, reference = sections([save(tmp_path / "a.fits", draw(POINTS, FLUX, SIDE))])
    x, y = np.vstack([POINTS, [5, 6]]).T + 1
    Table({"across": x, "up": y, "V": [*(24 - 2.5 * np.log10(FLUX)), 22]}).write(tmp_path / "reference.csv")
    reference.load(tmp_path / "reference.csv")
    reference.question.native.window().accept()  # The first two columns, as pixels from 1.
    canvas = reference.controller.canvas
    assert canvas.on_show(ONLY_IN_REFERENCE).centres.tolist() == [[5, 6]]
    qtbot.keyClick(reference.magnitude, Qt.Key.Key_Down)
    click(reference.use)
    settings = reference.project.settings.get().photometry_of(reference.image.id)
    assert settings.zero_point == pytest.approx(24, abs=0.03)
    assert reference.project.labels.counts() == {}
    click(reference.close_file)
    assert not len(canvas.on_show(ONLY_IN_REFERENCE))
