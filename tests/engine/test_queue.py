import numpy as np
import pytest
from skies import STARS, distances, light, positions, star_field, write_image

import nova_engine as nova
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.review.cases import REASONS, Cases
from nova_engine.review.queue import precision
from nova_engine.review.ranking import precision_in_words, spread_out
from nova_engine.sources import Sources


def test_each_signal_raises_a_place_and_gives_its_reason():
    scored = Sources.at(Ellipses.of([20, 40, 60, 80], 20), score=[0.99, 0.5, 0.99, 0.99])
    second_view, candidates = scored[[0, 1, 3]], Ellipses.of([20, 40, 60, 100], 20)
    cases = Cases.find(scored, second_view, 0.5, candidates, light(Ellipses.join([scored, candidates[3:]]), (40, 120)))
    cases = cases[np.argsort(cases.points[:, 0])]
    assert cases.reason.tolist() == [4, 0, 1, 2, 3]
    assert REASONS[3].startswith("possible miss")
    assert cases.priority[0] < min(cases.priority[1:4])


def test_the_queue_spreads_over_kinds_and_avoids_those_answered():
    looks, rng = np.repeat(np.eye(3), [96, 2, 2], axis=0), np.random.default_rng(0)
    cases = Cases(np.zeros((100, 2)), *np.ones((3, 100)), looks)
    assert looks[spread_out(cases, looks[:0], 3, rng)].sum(0).tolist() == [1, 1, 1]
    assert min(spread_out(cases, looks[:1], 2, rng)) >= 96


def test_wilsons_interval():
    assert precision_in_words(8, 2) == "Precision 80% (95% interval 49% to 94%), from 10 audited."


@pytest.fixture
def busy_project(tmp_path):
    stars = Ellipses.circles(
        np.stack(np.meshgrid(np.arange(15, 100, 20), np.arange(90, 160, 15)), -1).reshape(-1, 2), 1.5
    )
    return nova.Project.create(tmp_path / "p", write_image(tmp_path / "a.fits", star_field(stars)))


def test_only_audited_answers_count_for_the_precision_and_answered_places_leave_the_queue(busy_project, tmp_path):
    queue = nova.review_queue(busy_project, 20)
    assert queue.meta["visit"] == "a, upper left"
    queue["verdict"] = np.where(queue["reason"] == "random audit", "source", "reject")
    queue.write(tmp_path / "answers.csv")
    assert nova.import_labels(busy_project, tmp_path / "answers.csv") == 20
    assert precision(busy_project) == precision_in_words(2, 0)
    assert distances(positions(nova.review_queue(busy_project, 20)), positions(queue)).min() > 2


def test_an_ignored_area_leaves_the_queue(busy_project):
    nova.mark_area(busy_project, "a", [(0, 0), (65, 0), (65, 200), (0, 200)], "ignored")
    assert min(nova.review_queue(busy_project, 20)["X_IMAGE"]) > 65


def test_the_queues_positions_count_from_one(project):
    assert distances(STARS.centres, positions(nova.review_queue(project, 30))).max() < 0.2
