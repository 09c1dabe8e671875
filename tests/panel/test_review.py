import numpy as np
import pytest
from hand import pick, settle, store_results, wait_for
from kinds import three_kinds
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QInputDialog

import nova_engine as nova
from nova_napari.paging import PAGE
from nova_napari.widgets.classes import ClassesSection, ConfusionSection
from nova_napari.widgets.review import ReviewTab


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    truth = three_kinds(folder / "a.fits")
    project = nova.Project.create(folder / "project", folder)
    store_results(project)
    nova.review_queue(project)
    return project, *truth


@pytest.fixture
def sky(panel, prepared, tmp_path):
    """The sources on show and their kinds."""
    panel.controller.open_project(prepared[0].copy_to(tmp_path / "project").folder)
    settle(panel)
    wait_for(lambda: panel.reviewer.classifying.result)
    return prepared[1:]


def classes_shown(panel, sources):
    wait_for(lambda: not panel.reviewer.classifying.is_busy)
    scored = panel.controller.overlays.detections.scored
    rows = np.hypot(scored.x - sources.x[:, None], scored.y - sources.y[:, None]).argmin(1)
    return panel.reviewer.classifying.result.names[rows].tolist()


def answer_dialog(section, text):
    [dialog] = [each for each in section.findChildren(QInputDialog) if each.isVisible()]
    dialog.setTextValue(text)
    dialog.accept()


def teach_edge_on(panel, sources):
    section = panel.section(ClassesSection)
    pick(section.menu, "Add")
    answer_dialog(section, "edge-on")
    for x, y in sources.centres:
        panel.editor.inspect_at(x, y)
        panel.controller.keys.press("3")


def gallery_of(panel):
    gallery = panel.section(ReviewTab).gallery
    wait_for(lambda: panel.reviewer.page.is_loaded)
    return gallery


def labels_of(panel):
    return panel.controller.project.labels.on(1)


def test_a_new_class_recolours_its_kind_and_can_be_renamed_and_undone(panel, sky):
    sources, kinds = sky
    assert set(classes_shown(panel, sources)) == {"star", "galaxy"}
    teach_edge_on(panel, sources[kinds == "edge-on"][:4])
    assert classes_shown(panel, sources) == kinds.tolist()
    assert panel.controller.overlays.class_colours["edge-on"] == panel.controller.project.classes.get("edge-on").colour
    section = panel.section(ClassesSection)
    pick(section.menu, "Rename")
    answer_dialog(section, "edge-on")
    answer_dialog(section, "needle")
    assert classes_shown(panel, sources).count("needle") == 8
    assert list(section.classes.buttons) == ["star", "galaxy", "needle"]
    panel.editor.undo()
    assert classes_shown(panel, sources) == kinds.tolist()
    confusion = panel.section(ConfusionSection)
    wait_for(confusion.table.isVisible)
    assert sum(int(confusion.table.item(0, column).text()) for column in range(confusion.table.columnCount())) == 4


def test_a_page_is_corrected_by_clicks_accepted_by_one_key_and_undone_whole(panel, sky):
    grid, page = gallery_of(panel).grid, panel.reviewer.page
    tiles = page.tiles
    assert (len(tiles) >= PAGE, grid.cell(0).width() >= 64) == (True, True)
    wrong, pointed_at = [place for place, tile in enumerate(tiles) if tile.question.is_source][:2]
    QTest.mouseClick(grid, Qt.MouseButton.LeftButton, pos=grid.cell(wrong).center())
    QTest.mouseClick(grid, Qt.MouseButton.RightButton, pos=grid.cell(pointed_at).center())
    assert panel.editor.focus.x[0] == pytest.approx(tiles[pointed_at].question.x)
    page.hovered = tiles[pointed_at]
    panel.controller.keys.press("2")
    panel.controller.keys.press("Enter")
    labels = labels_of(panel)
    assert (len(labels.ids), labels.verdicts[wrong], labels.class_names[pointed_at]) == (len(tiles), "reject", "galaxy")
    assert sum(panel.controller.project.labels.audit(nova.Detector().checksum)) == 2
    wait_for(lambda: page.tiles)
    assert not {tile.question.place for tile in tiles} & {tile.question.place for tile in page.tiles}
    panel.editor.undo()
    assert (len(labels_of(panel).ids), page.tiles) == (0, tiles)
    panel.tab("Label")
    assert "Enter" not in panel.controller.keys


def test_the_gallery_shows_look_alikes_a_class_and_the_selection(panel, sky):
    sources, kinds = sky
    page, edge_on = panel.reviewer.page, sources[kinds == "edge-on"]
    teach_edge_on(panel, edge_on[:1])
    classes_shown(panel, sources)
    panel.controller.keys.press("L")
    gallery = gallery_of(panel)
    assert sorted(tile.question.x for tile in page.tiles[:7]) == pytest.approx(sorted(edge_on.x[1:]), abs=1)
    assert {tile.answer.class_name for tile in page.tiles} == {"edge-on"}
    pick(gallery.choice, "The class star")
    gallery_of(panel)
    shown = len(page.tiles)
    gallery.accept.native.click()
    assert labels_of(panel).class_names.tolist().count("star") == shown >= PAGE
    panel.editor.select_sources(panel.controller.overlays.listed[:3])
    pick(gallery.choice, "The selected")
    gallery_of(panel)
    assert [tile.question.x for tile in page.tiles] == panel.editor.selection.x.tolist()


def test_cases_are_answered_one_by_one_and_an_undone_answer_is_asked_again(panel, sky):
    reviewer, press = panel.reviewer, panel.controller.keys.press
    press("G")
    wait_for(lambda: reviewer.question)
    first = reviewer.question
    assert panel.section(ReviewTab).case.isVisible()
    press("K")
    wait_for(lambda: reviewer.question not in (None, first))
    assert labels_of(panel).rejections.tolist() == [[first.x, first.y]]
    press("Control-Z")
    assert reviewer.question == first
    press("1")
    assert labels_of(panel).class_names.tolist() == ["star"]
