"""The equations of Nova Teacher."""

import numpy as np
import pytest
import torch
from skies import light

from nova_engine.geometry.ellipses import Ellipses
from nova_engine.geometry.overlap import iou
from nova_engine.geometry.windows import Window
from nova_engine.network.architecture import Architecture, Level
from nova_engine.network.cgps import signed_heatmap
from nova_engine.network.encoding import decode, encode
from nova_engine.network.frozen import build_network
from nova_engine.sources import Sources
from nova_engine.training import supervision
from nova_engine.training.config import COMPACT, PAPER, RETRAIN
from nova_engine.training.examples import IGNORED, REVIEWED, Examples, LabelledImage
from nova_engine.training.grid import Grid
from nova_engine.training.loss import detection_loss, focal_loss, overlap_loss, rotation_weight
from nova_engine.training.nova_teacher import Trainer
from nova_engine.training.optimiser import Optimiser, SinglePrecisionMuon
from nova_engine.training.targets import Targets, paint_targets
from nova_engine.training.views import Views, draw_views

NONE, GRID, TEACHER = Ellipses.empty(), Grid((64, 64), Level()), COMPACT.teacher
TINY = Architecture(widths=(8, 16))
# Along y = 10: a high, a doubtful and a low pseudo-label.
SCORED = Sources.at(Ellipses.of([10, 30, 50], 10, 1.5, 1.5), confidence=[0.9, 0.3, 0.1])


def views(sources=NONE, rejections=NONE, dimming=1.0, coverage=None, sky=0):
    pixels = light(SCORED, (64, 64), peak=10) + sky
    return Views(LabelledImage(pixels, sources, rejections, coverage), pixels * dimming, np.array([dimming]))


def geometry(ellipses):
    return torch.tensor(encode(ellipses, 0, 0).T)


def test_the_heatmap_follows_equation_7():
    heatmap = signed_heatmap(Sources.at(SCORED, score=SCORED.confidence), (20, 64))
    assert heatmap[10, [10, 20, 30, 50]] == pytest.approx([0.9, 0, 0, -0.1])


def test_centrality_follows_equation_13():
    targets = paint_targets(Ellipses.of(10, 10, 8, 8), (20, 20), 1)
    radius = np.hypot(0.7 * 8, 0.9)
    assert targets.centrality[10, [10, 12]] == pytest.approx([1, np.sqrt((radius - 2) / (radius + 2))])
    assert targets.geometry_weight.sum() == pytest.approx(1)


def test_the_focal_loss_of_equation_14():
    expected = [-0.25 * 0.2**2 * np.log(0.8), -0.75 * 0.8**2 * np.log(0.2)]
    assert focal_loss(torch.tensor([0.8, 0.8]).logit(), torch.tensor([1.0, 0])).tolist() == pytest.approx(expected)


def test_the_overlap_loss_is_minus_the_log_of_the_iou():
    ours, theirs = Ellipses.of(0.4, -0.3, 4, 2, 0.3), Ellipses.of(-0.2, 0.5, 3, 2.5, -0.9)
    l1 = (geometry(ours) - geometry(theirs)).abs().sum()
    assert (overlap_loss(geometry(ours), geometry(theirs)) - 0.1 * l1).item() == pytest.approx(
        -np.log(iou(ours, theirs)[0]), rel=0.04
    )
    round_and_equal = torch.zeros(1, 5, requires_grad=True)
    overlap_loss(round_and_equal, torch.zeros(1, 5)).backward()
    assert round_and_equal.grad.isfinite().all()


def test_the_rotation_weight_of_equation_10():
    angles = np.array([0.5, 0.5 + np.pi / 100, 1.2])
    weights = rotation_weight(geometry(Ellipses.of(0, 0, 3, 1, angles)), geometry(Ellipses.of(0, 0, 3, 1, [0.5] * 3)))
    assert weights.tolist() == pytest.approx([1, 1.5, 2])


@pytest.mark.parametrize("turn", range(8))
def test_turning_the_targets_is_painting_the_turned_sources(turn):
    source, window = Ellipses.of(14.3, 20.6, 4, 2, 0.4), Window(2, 5, 24, turn)
    cut, painted = paint_targets(source, (40, 40), 1).cut(window), paint_targets(window.ellipses(source), (24, 24), 1)
    assert cut.geometry == pytest.approx(painted.geometry, abs=1e-5)


def test_a_coarse_level_encodes_its_own_sources_in_cells():
    small, large = Ellipses.of(21.3, 30.6, 5, 3, 0.4), Ellipses.of(40, 40, 70, 70)
    targets = Grid((64, 64), Level(8, 0, 64)).paint(Sources.at(Ellipses.join([small, large]), confidence=1), 1)
    y, x = np.nonzero(targets.confidence)
    decoded = decode(targets.geometry[:, y, x], x, y, stride=8)
    assert decoded.columns == pytest.approx(np.repeat(small.columns, len(x), 1), abs=1e-4)


def test_unclicked_places_give_no_supervised_gradient():
    targets, _ = supervision.from_labels(views(Ellipses.of(10, 10), Ellipses.of(50, 10)), GRID)
    output = torch.zeros(1, 7, 64, 64, requires_grad=True)
    detection_loss(output, Targets.stack([targets])).backward()
    assert output.grad[0, 0, 10, [10, 30, 50]].sign().tolist() == [-1, 0, 1]
    assert not output.grad[:, :, 20:].any()


@pytest.mark.parametrize(("tau_sky", "weights"), [(TEACHER.tau_sky, [0, 1, 1]), (PAPER.teacher.tau_sky, [1, 1, 1])])
def test_from_random_weights_the_teachers_sources_are_not_taught_as_sky(tau_sky, weights, monkeypatch):
    config = COMPACT.replace(
        steps=2, teacher={"burn_in": 0, "tau_sky": tau_sky}, views={"other_crops": 0, "flips": False}
    )
    trainer, taught, paint = Trainer(build_network(TINY), config, pretrained=False), [], supervision.from_labels
    monkeypatch.setattr(trainer, "_pseudo_labels", lambda _: SCORED)
    monkeypatch.setattr(supervision, "from_labels", lambda *given: taught.append(paint(*given)) or taught[0])
    trainer.step(Examples.of([LabelledImage(np.zeros((64, 64), "f4"), Ellipses.of(32, 50))]), step=1)
    assert taught[0][0].confidence_weight[10, [10, 30, 50]].tolist() == weights


def test_a_reviewed_area_is_dense_truth_and_an_ignored_one_teaches_nothing():
    coverage = np.zeros((64, 64))
    coverage[:, :20], coverage[:, 40:] = REVIEWED, IGNORED
    labelled, _ = supervision.from_labels(views(coverage=coverage), GRID)
    guided = supervision.from_weak_teacher(views(coverage=coverage), GRID, SCORED, 1, TEACHER)
    assert labelled.confidence_weight[10, [10, 30, 50]].tolist() == [1, 0, 0]
    assert guided.confidence_weight[40, [10, 30, 50]].tolist() == [0, 1, 0]
    assert not guided.confidence.any()


def test_cgps_teaches_high_and_low_labels_and_leaves_the_doubtful():
    targets = supervision.from_weak_teacher(views(), GRID, SCORED, 0.25, TEACHER)
    assert targets.confidence[10, [10, 50]] == pytest.approx([0.9, 0])
    high, sky, doubtful, low = targets.confidence_weight[10, [10, 20, 30, 50]]
    assert (doubtful, high, sky, low) == (0, 0.25, 1, 2)


def test_without_cgps_all_under_the_threshold_is_plain_sky():
    targets = supervision.from_weak_teacher(views(), GRID, SCORED, 1, TEACHER.replace(cgps=False))
    assert targets.confidence[10, [10, 30, 50]].tolist() == [1, 0, 0]
    assert (targets.confidence_weight[10, [10, 30, 50]] == 1).all()


def test_a_rejection_silences_the_teacher():
    rejected = views(rejections=Ellipses.of(10.5, 10))
    assert not supervision.from_weak_teacher(rejected, GRID, SCORED, 1, TEACHER).confidence.any()
    assert not any(
        targets.confidence.any() for targets in supervision.across_views(rejected, GRID, SCORED, SCORED, 0.5)
    )


def test_cvcm_passes_each_views_sources_to_the_other():
    for_weak, for_strong = supervision.across_views(views(), GRID, SCORED[:1], SCORED[:1].shifted(20, 0), 0.5)
    assert for_weak.confidence[10, [10, 30]] == pytest.approx([0, 0.9])
    assert for_strong.confidence[10, [10, 30]] == pytest.approx([0.9, 0])


def test_a_source_that_the_dimming_hides_is_not_asked_for():
    weak, strong = supervision.from_labels(views(SCORED[:1], dimming=0.05), GRID)
    assert weak.confidence.any()
    assert not strong.confidence.any()


def test_a_star_in_a_dark_lane_is_not_taught_as_sky():
    assert supervision.from_weak_teacher(views(sky=-20), GRID, SCORED, 1, TEACHER).confidence[10, 10] == pytest.approx(
        0.9
    )


def test_what_a_pretrained_start_detects_is_not_sky_once_the_teacher_has_forgotten_it(detector, monkeypatch):
    config = RETRAIN.replace(steps=2, teacher={"burn_in": 0}, views={"deepest_dimming": 1})
    trainer, taught = Trainer(detector.model.network.trainable(), config, pretrained=True), []
    trainer.teacher.head.bias -= 1000
    guide = supervision.from_weak_teacher
    monkeypatch.setattr(supervision, "from_weak_teacher", lambda *given: taught.append(guide(*given)) or taught[0])
    noise = np.random.default_rng(0).normal(size=(64, 64))
    trainer.step(Examples.of([LabelledImage((light(SCORED, (64, 64)) + noise).astype("f4"), SCORED[:1])]), step=1)
    assert taught[0].confidence_weight[[10, 10, 40], [30, 50, 40]].tolist() == [0, 0, 1]


def test_the_start_is_taught_its_own_confidence_wherever_nothing_is_clear():
    start = np.full((64, 64), 0.4, "f4")
    for dimming, expected in ((1, [0.9, 0.4, 0]), (0.05, [0.4, 0.4, 0])):
        seen = views(rejections=SCORED[2:], dimming=dimming)
        targets = supervision.from_weak_teacher(seen, GRID, SCORED, 1, TEACHER)
        supervision.anchor(targets, seen, GRID, start, SCORED)
        assert targets.confidence[10, [10, 20, 50]] == pytest.approx(expected)


def test_labels_follow_their_pixels_onto_the_mosaic():
    source = Ellipses.of(70.0, 40.0, 1.5, 1.5)
    examples = Examples.of([LabelledImage(light(source, (100, 120)).astype("f4"), source)])
    drawn = draw_views(examples, COMPACT.views.replace(other_crops=0), np.random.default_rng(0))
    assert drawn.weak.sources.values_in(drawn.weak.pixels) == pytest.approx([40] * 4)
    assert drawn.crops.shape == (8, 64, 64)


def test_the_teacher_is_a_moving_average():
    config = COMPACT.replace(steps=4, teacher={"burn_in": 0.25, "momentum": 0.9})
    trainer, examples = Trainer(build_network(TINY), config, pretrained=False), Examples.of([views(SCORED).weak])
    trainer.step(examples, 0)
    after_burn_in = trainer.student.head.weight.clone()
    trainer.step(examples, 1)
    expected = 0.9 * after_burn_in + 0.1 * trainer.student.head.weight
    assert torch.allclose(trainer.teacher.head.weight, expected, atol=1e-7)
    assert not torch.allclose(trainer.student.head.weight, expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
def test_muon_in_single_precision_takes_the_steps_of_torchs_own(shape):
    results = []
    for kind in (torch.optim.Muon, SinglePrecisionMuon):
        torch.manual_seed(0)
        muon = kind([matrix := torch.ones(shape, requires_grad=True)], 0.1, 0.5, adjust_lr_fn="match_rms_adamw")
        for _ in range(3):
            matrix.grad = torch.randn(shape)
            muon.step()
        results.append(matrix.detach())
    assert results[0].std() > 0.03
    assert torch.allclose(*results, atol=0.004)


@pytest.mark.parametrize("switches", [{}, {"cvcm": False}, {"enabled": False}])
def test_the_total_follows_equation_9_after_the_burn_in(switches, monkeypatch):
    monkeypatch.setattr(Trainer, "_pseudo_labels", lambda *_: SCORED)
    teacher = {"burn_in": 0.5, "tau": 0.2, "unsupervised_weight": 2} | switches
    config = COMPACT.replace(steps=4, teacher=teacher, views={"flips": False})
    trainer, examples = Trainer(build_network(TINY), config, pretrained=False), Examples.of([views(SCORED[:1]).weak])
    first, *_, last = (trainer.step(examples, step) for step in range(4))
    assert first["total"] == first["supervised"]
    assert last["total"] == pytest.approx(last["supervised"] + 2 * (0.8 * last["cvcm"] + last["teacher_student"]))
    assert (last["teacher_student"] > 0, last["cvcm"] > 0) == (config.teacher.enabled, not switches)


def test_the_unsupervised_terms_rise_linearly_after_the_burn_in(monkeypatch):
    monkeypatch.setattr(Trainer, "_loss", lambda trainer, *_, **__: 0 * trainer.student.head.weight.sum() + 1)
    trainer = Trainer(build_network(TINY), COMPACT.replace(steps=10, teacher={"burn_in": 0.3}), pretrained=False)
    weights = [trainer.step(Examples.of([views(SCORED).weak]), step)["teacher_student"] for step in range(9)]
    assert weights == pytest.approx([0, 0, 0, 0, 0.25, 0.5, 0.75, 1, 1])


def test_the_papers_schedule():
    optimiser = Optimiser(build_network(TINY), PAPER.optimiser, PAPER.steps)
    assert [optimiser.rate_factor(step) for step in (79_999, 80_000, 110_000)] == pytest.approx([1, 0.1, 0.01])
