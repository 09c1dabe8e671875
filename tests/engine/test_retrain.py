import numpy as np
import pytest
from astropy.table import Table
from skies import STARS, distances, light, positions, star_field, write_image

import nova_engine as nova
from nova_engine.background.sky import snr_image_of
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.network.model_paths import bundled_model
from nova_engine.retraining import plan as planning
from nova_engine.retraining.acceptance import Census, Comparison, Trial, injection_errors
from nova_engine.retraining.patches import TrainingPatch, gather_patches
from nova_engine.retraining.template import Template
from nova_engine.sources import Sources


def ghosted_field(seed):
    """An instrument that gives every star a ghost. Returns the pixels, the stars and the ghosts."""
    rng = np.random.default_rng(seed)
    grid = np.stack(np.meshgrid(*[np.arange(20, 256, 36)] * 2), -1).reshape(-1, 2)
    stars = Ellipses.circles(grid + rng.uniform(-9, 9, grid.shape), 1.5)
    ghosts = stars.shifted(6, 3)
    return star_field(stars, (256, 256), 20, seed) + 5 * light(ghosts, (256, 256), 9), stars.centres, ghosts.centres


def test_a_few_rejections_remove_their_whole_kind_from_another_frame(tmp_path, detector):
    pixels, stars, ghosts = ghosted_field(0)
    project, told = nova.Project.create(tmp_path / "project", [write_image(tmp_path / "a.fits", pixels)]), []
    for verdict, places in (("source", stars[::4]), ("reject", ghosts[1::4])):
        for x, y in places + 1:
            nova.mark(project, "a.fits", x, y, verdict)
    retrained = nova.Detector(nova.retrain(project, steps=120, notify=told.append))
    assert "Better than before" in told[0]
    assert project.models.in_use().plot.read_bytes().startswith(b"\x89PNG")

    pixels, stars, ghosts = ghosted_field(1)
    before, after = (positions(model.catalog(pixels)) for model in (detector, retrained))
    assert (distances(ghosts, before) < 1.5).mean() > 0.9
    assert (distances(ghosts, after) < 1.5).mean() < 0.1
    assert (distances(stars, after) < 1.5).all()


def test_a_worse_model_is_kept_in_the_history_but_not_used(project, monkeypatch):
    monkeypatch.setattr(planning, "learning_rate_for", lambda *_: 0.3)
    nova.mark(project, "stars", *STARS.centres[0] + 1, "reject")
    assert nova.retrain(project, steps=8) == bundled_model()
    assert "Worse than before, so it is not used" in project.models.get(1).summary
    project.models.use(1)
    assert project.models.current() == project.models.get(1).path


@pytest.mark.parametrize("verdicts", [["source"], ["reject"], ["source", "reject"]])
def test_one_label_or_two_that_contradict_give_a_sound_and_reproducible_model(project, image, verdicts):
    for offset, verdict in enumerate(verdicts):
        nova.mark(project, "stars", 31 + 1.1 * offset, 27, verdict)
    first, second = (nova.retrain(project, steps=4, device="cpu") for _ in range(2))
    assert first != second
    assert first.read_bytes() == second.read_bytes()
    assert len(nova.Detector(second).catalog(image)) == len(STARS)


def test_a_reviewed_area_of_empty_sky_is_enough_to_train_on(project):
    nova.mark_area(project, "stars", [(90, 70), (120, 70), (120, 100)])
    assert nova.retrain(project, steps=2) != bundled_model()


def test_labels_that_confirm_the_model_move_it_less_than_corrections():
    sure, every = Sources.at(Ellipses.of(np.arange(30), 0), score=0.9), np.ones(30, bool)
    confirming, correcting = (
        planning.learning_rate_for([TrainingPatch(None, sure, None, marks, every, None, every)])
        for marks in (every, ~every)
    )
    assert 0 < confirming < correcting / 10


@pytest.mark.parametrize(("gained", "lost", "change"), [(0, 1, 0), (0, 8, -1), (8, 0, 1), (6, 8, 0)])
def test_only_a_clear_change_counts(gained, lost, change):
    before, after = np.zeros((2, 20), int)
    before[:gained], after[20 - lost :] = 1, 1
    assert Comparison(Trial(before, after), Trial(np.empty(0), np.empty(0))).change == change


def test_one_held_out_label_hides_no_loss_of_injected_sources():
    one, many = Trial(np.zeros(1), np.ones(1)), Trial(np.zeros(100), np.arange(100) < 30)
    assert Comparison(one, many).change == -1
    assert Comparison(one, Trial(np.empty(0), np.empty(0))).words.startswith("Too few cases to tell")


def test_a_model_that_loses_most_sure_detections_needs_more_than_its_own_copies_to_be_used():
    same, better = Trial(np.zeros(20), np.zeros(20)), Trial(np.ones(20), np.zeros(20))
    census = Census(300, 90, 200, 120)
    assert [Comparison(held, better, census, learned_copies=True).change for held in (same, better)] == [-1, 1]
    assert Comparison(same, same, census).change == 0


def test_sources_are_injected_into_a_crowded_field_too(detector):
    pixels, stars, _ = ghosted_field(0)
    rng = np.random.default_rng(0)
    template, crowd = Template.of([(snr_image_of(pixels), stars)]), Ellipses.circles(rng.uniform(0, 256, (900, 2)), 1.2)
    assert injection_errors([detector.model], template, snr_image_of(pixels), crowd, rng).size > 20


def test_neighbours_that_line_up_by_chance_stay_out_of_a_small_stack():
    stars = Ellipses.of(30 + 50 * np.arange(5), 40, 1.5, 1.5)
    pixels = star_field(Ellipses.join([stars, stars[:3].shifted(0, 12)]), (80, 260))
    assert Template.of([(snr_image_of(pixels), stars.centres)]).reach < 8


def test_a_large_frame_is_held_only_round_its_labels(tmp_path, detector):
    project = nova.Project.create(tmp_path / "p", write_image(tmp_path / "a.fits", np.tile(star_field(STARS), (12, 9))))
    nova.mark(project, "a", 31 + 4 * 224, 27 + 5 * 160)
    lessons = gather_patches(project, detector, np.random.default_rng(0), lambda *_: None)
    assert sum(lesson.pixels.size for lesson in lessons) < 0.4 * 12 * 9 * 160 * 224
    [own] = [lesson for lesson in lessons if lesson.is_own.any()]
    assert own.ellipses.values_in(own.pixels) == pytest.approx([39], abs=4)


def test_generated_ellipses_can_be_corrected_and_are_then_taught_and_exported(project, tmp_path, detector):
    nova.mark(project, "stars", 32, 26)
    nova.export_labels(project, path := tmp_path / "ellipses.csv", ellipses=True)
    table = Table.read(path)
    assert list(table["X_IMAGE", "LABEL_A"][0]) == pytest.approx([31.3, 1.6], abs=0.15)
    table["LABEL_A"], table["LABEL_THETA"] = 2.5, 30
    table.write(path, overwrite=True)
    assert nova.import_labels(project, path) == 1
    [lesson] = gather_patches(project, detector, np.random.default_rng(0), lambda *_: None)
    assert (lesson.ellipses.a.tolist(), lesson.ellipses.theta.tolist()) == ([2.5], [pytest.approx(np.pi / 6)])
    assert max(Table.read(nova.export(project, tmp_path)[0])["A_IMAGE"]) == 2.5


def test_rough_clicks_stack_into_a_sharp_template():
    pixels, stars, _ = ghosted_field(0)
    image, clicks = snr_image_of(pixels), stars + np.random.default_rng(0).normal(0, 0.7, stars.shape)
    template, ghosted = Template.of([(image, clicks)]), Ellipses.of([20, 26], [20, 23], 1.5, 1.5)
    true = light(ghosted[:1], (41, 41), 20) + light(ghosted[1:], (41, 41), 9)
    assert np.vdot(template.stamp, true) / np.linalg.norm(true) > 0.98
    assert template.fitted(image, clicks)[0].centres == pytest.approx(stars, abs=0.35)
    assert Template.of([(image, clicks[:4])]) is None


def test_only_a_star_that_the_model_mistakes_is_taught_from_copies(tmp_path, project, detector):
    pixels, stars, _ = ghosted_field(0)
    frame, rng = write_image(tmp_path / "a.fits", pixels), np.random.default_rng(0)
    ghosted, ghosted_few = (nova.Project.create(tmp_path / name, frame) for name in ("many", "few"))
    counts = []
    for each, places in ((project, STARS.centres), (ghosted, stars[:14]), (ghosted_few, stars[:7])):
        for x, y in places + 1:
            nova.mark(each, "#1", x, y)
        plan = planning.TrainingPlan.of(detector.model, gather_patches(each, detector, rng, lambda *_: None), 1, 0, rng)
        assert plan.template is not None
        counts.append(len(plan.copies))
    assert counts == [0, planning.FIELDS_OF_COPIES, 0]
