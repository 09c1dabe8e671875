import numpy as np
import pytest
import torch
from skies import distances, light, positions, star_field, write_image

import nova_engine as nova
from nova_engine.detector.network import Network
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.training import pretrain, supervision
from nova_engine.training.cgps import signed_heatmap
from nova_engine.training.loss import detection_loss
from nova_engine.training.nova_teacher import follow, learning_rate_for
from nova_engine.training.targets import Targets, paint_targets
from nova_engine.training.views import LabelledImage, Views

NONE = Ellipses.of()
# Along y = 10: a high, a doubtful and a low pseudo-label.
SCORED = Ellipses.of([10, 30, 50], 10, 1.5, 1.5, score=[0.9, 0.3, 0.1])


def views(sources=NONE, rejections=NONE, dimming=1.0):
    pixels = light(SCORED, (64, 64), peak=10)
    return Views(LabelledImage(pixels, sources, rejections), pixels * dimming, dimming)


def test_the_heatmap_follows_equation_7():
    assert signed_heatmap(SCORED, (20, 64))[10, [10, 20, 30, 50]] == pytest.approx([0.9, 0, 0, -0.1])


def test_centrality_follows_equation_13():
    targets = paint_targets(Ellipses.of(10, 10, 8, 8), (20, 20), 1)
    radius = np.hypot(0.7 * 8, 0.9)
    assert targets.centrality[10, [10, 12]] == pytest.approx([1, np.sqrt((radius - 2) / (radius + 2))])
    assert targets.geometry_weight.sum() == pytest.approx(1)


def test_unclicked_places_give_no_supervised_gradient():
    targets, _ = supervision.from_labels(views(Ellipses.of(10, 10), Ellipses.of(50, 10)))
    output = torch.zeros(1, 7, 64, 64, requires_grad=True)
    detection_loss(output, Targets.stack([targets])).backward()
    assert output.grad[0, 0, 10, [10, 30, 50]].sign().tolist() == [-1, 0, 1]
    assert not output.grad[:, :, 20:].any()


def test_cgps_teaches_high_and_low_labels_and_leaves_the_doubtful():
    targets = supervision.from_weak_teacher(views(), SCORED, trust=0.25)
    assert targets.confidence[10, [10, 50]] == pytest.approx([0.9, 0])
    high, sky, doubtful, low = targets.confidence_weight[10, [10, 20, 30, 50]]
    assert (doubtful, high, sky, low) == (0, 0.25, 1, 2)


def test_a_rejection_silences_the_teacher():
    rejected = views(rejections=Ellipses.of(10.5, 10))
    assert not supervision.from_weak_teacher(rejected, SCORED, trust=1).confidence.any()
    assert not any(targets.confidence.any() for targets in supervision.across_views(rejected, SCORED, SCORED))


def test_cvcm_passes_each_views_sources_to_the_other():
    for_weak, for_strong = supervision.across_views(views(), SCORED[:1], SCORED[:1].shifted(20, 0))
    assert for_weak.confidence[10, [10, 30]] == pytest.approx([0, 0.9])
    assert for_strong.confidence[10, [10, 30]] == pytest.approx([0.9, 0])


def test_a_source_that_the_dimming_hides_is_not_asked_for():
    weak, strong = supervision.from_labels(views(SCORED[:1], dimming=0.05))
    assert weak.confidence.any()
    assert not strong.confidence.any()


def test_a_star_in_a_dark_lane_is_not_taught_as_sky():
    dark = light(SCORED, (64, 64), peak=10) - 20
    targets = supervision.from_weak_teacher(Views(LabelledImage(dark, NONE, NONE), dark, 1.0), SCORED, trust=1)
    assert targets.confidence[10, 10] == pytest.approx(0.9)


def test_the_teacher_is_a_moving_average():
    teacher, student = Network((8, 16)), Network((8, 16))
    expected = 0.9 * teacher.head.weight + 0.1 * student.head.weight
    follow(teacher, student, momentum=0.9)
    assert torch.allclose(teacher.head.weight, expected, atol=1e-7)


def test_labels_that_confirm_the_model_move_it_less_than_corrections():
    sure = Ellipses.of(np.arange(30), 0, score=0.9)
    confirming, correcting = (
        learning_rate_for([LabelledImage(None, *labels)], 0.5) for labels in ((sure, NONE), (NONE, sure))
    )
    assert 0 < confirming < correcting / 10


def test_pretraining_resumes_exactly(tmp_path, monkeypatch):
    monkeypatch.setattr(pretrain, "CHECKPOINT_EVERY", 2)

    def run(name, stop_at=2.0):
        def progress(share, _):
            if share >= stop_at:
                raise InterruptedError

        return pretrain.pretrain_network(5, 0, torch.device("cpu"), 0, tmp_path / name, progress)

    with pytest.raises(InterruptedError):
        run("resumed", stop_at=0.5)
    for straight, resumed in zip(run("straight").parameters(), run("resumed").parameters(), strict=True):
        assert torch.equal(straight, resumed)


def ghosted_field(seed):
    """An instrument that gives every star a ghost. Returns the pixels, the stars and the ghosts."""
    rng = np.random.default_rng(seed)
    grid = np.stack(np.meshgrid(*[np.arange(20, 256, 36)] * 2), -1).reshape(-1, 2)
    stars = Ellipses.circles(grid + rng.uniform(-9, 9, grid.shape), 1.5)
    ghosts = stars.shifted(6, 3)
    return star_field(stars, (256, 256), 20, seed) + 5 * light(ghosts, (256, 256), 9), stars.centres, ghosts.centres


def test_a_few_rejections_remove_their_whole_kind_from_another_frame(tmp_path, detector):
    pixels, stars, ghosts = ghosted_field(0)
    project = nova.Project.create(tmp_path / "project", [write_image(tmp_path / "a.fits", pixels)])
    for verdict, places in (("source", stars[::4]), ("reject", ghosts[1::4])):
        for x, y in places + 1:
            nova.mark(project, "a.fits", x, y, verdict)
    retrained = nova.Detector(nova.retrain(project, steps=120))

    pixels, stars, ghosts = ghosted_field(1)
    before, after = (positions(model.catalog(pixels)) for model in (detector, retrained))
    assert (distances(ghosts, before) < 1.5).mean() > 0.9
    assert (distances(ghosts, after) < 1.5).mean() < 0.1
    assert (distances(stars, after) < 1.5).all()


@pytest.mark.parametrize("verdict", ["source", "reject"])
def test_retraining_on_one_label_is_reproducible(project, verdict):
    nova.mark(project, "stars", 31, 27, verdict)
    first, second = (nova.retrain(project, steps=4, device="cpu") for _ in range(2))
    assert first.read_bytes() == second.read_bytes()
    assert project.models.trained() == [first, second]
