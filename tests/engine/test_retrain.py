"""Retrain from end to end: what it learns, what it starts from, and what it reports."""

from dataclasses import replace

import numpy as np
import pytest
from astropy.table import Table
from skies import STARS, distances, light, positions, star_field, write_image

import nova_engine as nova
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.network.model_file import save_model
from nova_engine.network.model_paths import bundled_model
from nova_engine.progress import silent
from nova_engine.retraining import selection
from nova_engine.retraining.patches import gather_patches
from nova_engine.retraining.plan import TrainingPlan
from nova_engine.retraining.selection import blend
from nova_engine.sources import Sources


def field_with_bars(seed):
    """Stars, and as many short bars that the user does not want. Returns the pixels and the places of both."""
    grid = np.stack(np.meshgrid(*[np.arange(20, 256, 31)] * 2), -1).reshape(-1, 2)
    rng = np.random.default_rng(seed)
    stars, bars = np.split(rng.permutation(grid + rng.uniform(-5, 5, grid.shape)), [40])
    pixels = star_field(Ellipses.circles(stars, 1.5), (256, 256), 20, seed)
    return pixels + 5 * light(Ellipses.of(*bars.T, 3.2, 1.6, 0.5), (256, 256), 9), stars, bars


def patches_of(project, detector):
    return gather_patches(project, detector, np.random.default_rng(0), silent)


def test_a_few_rejections_remove_their_whole_kind_from_another_frame(tmp_path, detector):
    pixels, stars, bars = field_with_bars(0)
    project, told = nova.Project.create(tmp_path / "project", [write_image(tmp_path / "a.fits", pixels)]), []
    for verdict, places in (("source", stars[:6]), ("reject", bars[:8])):
        for x, y in places + 1:
            nova.mark(project, "a.fits", x, y, verdict)
    retrained = nova.Detector(nova.retrain(project, steps=50, notify=told.append))
    report = project.models.in_use().report()
    assert told == [report.summary]
    assert report.headline == "The new model gets 8 of your 8 corrections right."
    assert (report.gained, report.lost, len(report.losses)) == (0, pytest.approx(len(bars), abs=2), 50)

    pixels, stars, bars = field_with_bars(1)
    before, after = (positions(model.catalog(pixels, photometry=None)) for model in (detector, retrained))
    assert (distances(bars, before) < 1.5).mean() > 0.9
    assert (distances(bars, after) < 1.5).mean() < 0.15
    assert (distances(stars, after) < 1.5).all()


def test_a_user_who_rejects_the_stars_and_marks_the_rest_gets_only_the_rest(tmp_path):
    pixels, stars, bars = field_with_bars(0)
    project = nova.Project.create(tmp_path / "project", [write_image(tmp_path / "a.fits", pixels)])
    for verdict, places in (("reject", stars[:8]), ("source", bars[:8])):
        for x, y in places + 1:
            nova.mark(project, "a.fits", x, y, verdict)
    pixels, stars, bars = field_with_bars(1)
    found = positions(nova.Detector(nova.retrain(project, steps=50)).catalog(pixels, photometry=None))
    assert (distances(stars, found) < 1.5).mean() < 0.15
    assert (distances(bars, found) < 1.5).mean() > 0.85


def blinded(model, by):
    """A copy of a model with every logit of its confidence lowered, and no calibration to raise the scores again."""
    copy = blend(model, model, 1)
    copy.network.weights["head.bias"][:4] -= by
    return replace(copy, calibration=None)


def test_a_model_that_finds_nothing_is_kept_in_the_history_but_not_used(project, monkeypatch):
    monkeypatch.setattr(TrainingPlan, "train", lambda plan, *_: (blinded(plan.start.model, 1000), [1.0]))
    nova.mark(project, "stars", *STARS.centres[0] + 1, "reject")
    assert nova.retrain(project) == bundled_model()
    assert project.models.get(1).summary.startswith("The new model is not used. It loses bright stars")
    project.models.use(1)
    assert project.models.current() == project.models.get(1).path


def test_a_training_that_goes_too_far_is_blended_back_towards_the_base(project, image, monkeypatch):
    monkeypatch.setattr(TrainingPlan, "train", lambda plan, *_: (blinded(plan.start.model, 1000), [1.0]))
    monkeypatch.setattr(selection, "STRENGTHS", (1.0, 1e-5))
    nova.mark(project, "stars", *STARS.centres[0] + 1)
    assert len(nova.Detector(nova.retrain(project)).catalog(image, photometry=None)) == len(STARS)
    assert project.models.in_use().report().strength == 1e-5


def test_marked_clumps_are_listed_even_if_the_trained_weights_fail(project, monkeypatch):
    monkeypatch.setattr(TrainingPlan, "train", lambda plan, *_: (blinded(plan.start.model, 1000), [1.0]))
    monkeypatch.setattr("nova_engine.retraining.patches._on_clumps", lambda *given: given[-1])
    for x, y in STARS.centres[:3] + 1:
        nova.mark(project, "stars", x, y)
    assert nova.Detector(nova.retrain(project)).model.clumps


def test_marks_on_clumps_count_however_small_their_galaxys_bulge_is(project, detector, monkeypatch):
    bulge, clumps = Sources.at(Ellipses.of(5, 5)), Sources.at(STARS, parent=1)
    monkeypatch.setattr("nova_engine.retraining.patches.find_extended", lambda *_: [bulge])
    monkeypatch.setattr("nova_engine.retraining.patches.propose", lambda *_, **__: clumps)
    for x, y in STARS.centres[:3] + 1:
        nova.mark(project, "stars", x, y)
    assert sum(patch.marks_on_clumps for patch in patches_of(project, detector)) == 3


def test_a_training_that_shows_no_gain_changes_the_model_least(project):
    nova.mark(project, "stars", *STARS.centres[0] + 1)
    nova.retrain(project, steps=1)
    assert project.models.in_use().report().strength == min(selection.STRENGTHS)


def test_labels_that_contradict_each_other_give_a_reproducible_model(project):
    for offset, verdict in enumerate(["source", "reject"]):
        nova.mark(project, "stars", 31 + 1.1 * offset, 27, verdict)
    for _ in range(2):
        nova.retrain(project, 2, 0, "cpu", False)
    first, second = (record.path.read_bytes() for record in project.models.history()[1:])
    assert first == second


def test_retrain_starts_from_the_chosen_base(project, detector, tmp_path):
    save_model(replace(detector.model, history=[{"training": "mine"}]), tmp_path / "mine.safetensors")
    project.models.take_in(tmp_path / "mine.safetensors")
    nova.mark(project, "stars", *STARS.centres[0] + 1)
    history = nova.Detector(nova.retrain(project, steps=1)).model.history
    assert [each["training"] for each in history] == ["mine", "retrain"]
    project.models.set_base(2)
    assert project.models.base().number == 2
    project.models.roll_back()
    assert project.models.base().number == 1
    project.models.set_base(0)
    assert (project.models.base().number, project.models.in_use().number) == (0, 1)


def test_a_reviewed_area_is_enough_to_train_on_unless_it_is_ignored(project):
    nova.mark_area(project, "stars", [(90, 70), (120, 70), (120, 100)])
    assert nova.retrain(project, steps=1) != bundled_model()
    nova.mark_area(project, "stars", [(80, 60), (130, 60), (130, 110), (80, 110)], "ignored")
    with pytest.raises(nova.NovaError, match="nothing to learn from"):
        nova.retrain(project, steps=1)


def test_a_large_frame_is_held_only_round_its_labels(tmp_path, detector):
    project = nova.Project.create(tmp_path / "p", write_image(tmp_path / "a.fits", np.tile(star_field(STARS), (6, 4))))
    nova.mark(project, "a", 31 + 2 * 224, 27 + 3 * 160)
    [patch] = patches_of(project, detector)
    assert patch.exposure.pixels.size < 0.2 * 6 * 4 * 160 * 224
    assert patch.labels.values_in(patch.exposure.snr_image) == pytest.approx([39], abs=4)


def test_generated_ellipses_can_be_corrected_and_are_then_taught_and_exported(project, tmp_path, detector):
    nova.mark(project, "stars", 32, 26)
    nova.export_labels(project, path := tmp_path / "ellipses.csv", ellipses=True)
    table = Table.read(path)
    assert list(table["X_IMAGE", "LABEL_A"][0]) == pytest.approx([31.3, 1.6], abs=0.15)
    table["LABEL_A"], table["LABEL_THETA"] = 2.5, 30
    table.write(path, overwrite=True)
    assert nova.import_labels(project, path) == 1
    [patch] = patches_of(project, detector)
    assert (patch.labels.a.tolist(), patch.labels.theta.tolist()) == ([2.5], [pytest.approx(np.pi / 6)])
    assert max(Table.read(nova.export(project, tmp_path)[0])["A_IMAGE"]) == 2.5
