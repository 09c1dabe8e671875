import numpy as np
import pytest
from skies import STARS, distances, positions, star_field, write_image

import nova_engine as engine
from nova_engine.annotation import editing
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.project.analysis import Analysis
from nova_engine.project.export import image_catalog

PAIR = Ellipses.of([107, 113], [80, 82], 1.6, 1.6)
MIDDLE = (110, 81)


@pytest.fixture
def pair(tmp_path):
    return engine.Project.create(
        tmp_path / "project", write_image(tmp_path / "a.fits", star_field(Ellipses.join([STARS, PAIR])))
    )


def rows_on_pair(project):
    table = image_catalog(Analysis(project, project.images.get(1)))
    return table[distances(positions(table), [MIDDLE]) < 8]


def test_a_merged_source_has_the_light_of_both_and_splitting_it_brings_them_back(pair, nova):
    before = rows_on_pair(pair)
    engine.mark(pair, "a", 108, 81, class_name="comet")
    nova("merge project a 108 81 114 83")
    [merged] = rows_on_pair(pair)
    assert (merged["X_IMAGE"] - 1, merged["Y_IMAGE"] - 1) == pytest.approx(MIDDLE, abs=0.3)
    assert (merged["FLUX_AUTO"], merged["CLASS"]) == (pytest.approx(before["FLUX_FIT"].sum(), rel=0.1), "comet")
    assert merged["THETA_IMAGE"] == pytest.approx(18.4, abs=3)
    nova("split project a 111 82")
    after = rows_on_pair(pair)
    assert len(after) == 2
    assert distances(PAIR.centres, positions(after)).max() < 0.2
    assert list(after["FLUX_FIT"]) == pytest.approx([before["FLUX_FIT"].mean()] * 2, rel=0.05)
    assert pair.labels.undo().startswith("splitting")
    assert len(rows_on_pair(pair)) == 1


def test_a_close_pair_that_was_detected_as_one_is_split(tmp_path):
    close = Ellipses.of([108.6, 111.4], 81, 1.6, 1.6)
    project = engine.Project.create(
        tmp_path / "p", write_image(tmp_path / "a.fits", star_field(Ellipses.join([STARS, close])))
    )
    if len(rows_on_pair(project)) > 1:
        engine.merge_sources(project, "a", close.centres + 1)
    engine.split_source(project, "a", 111, 82)
    rows = rows_on_pair(project)
    assert (len(rows), distances(close.centres, positions(rows)).max() < 0.4) == (2, True)


def test_what_cannot_be_merged_or_split_is_refused(pair):
    for call, arguments, message in (
        (engine.split_source, STARS.centres[1] + 1, "only one source"),
        (engine.split_source, (5, 150), "no source at 5, 150"),
        (engine.merge_sources, [[(108, 81), (108.2, 81)]], "two or more"),
    ):
        with pytest.raises(engine.NovaError, match=message):
            call(pair, "a", *arguments)
    assert pair.labels.undo() is None


def test_a_click_between_two_rejected_halves_marks_one_source(pair):
    image, halves = pair.images.get(1), Ellipses.of([108, 112], 81, 1.6, 1.6)
    for x, verdict in ((108, "reject"), (112, "reject"), (110.3, "source")):
        editing.click(pair, image, x, 81, engine.Verdict(verdict), [halves], slack=2)
    labels = pair.labels.on(1)
    assert (len(labels.rejections), labels.sources.tolist()) == (2, [[110.3, 81]])
    editing.click(pair, image, 107.7, 81, engine.Verdict.SOURCE, [halves], slack=2)
    assert np.array_equal(pair.labels.on(1).rejections, [[112, 81]])
