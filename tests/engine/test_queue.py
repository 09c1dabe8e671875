from dataclasses import replace

import numpy as np
import pytest
from skies import STARS, distances, positions, star_field, write_image

import nova_engine as nova
from nova_engine.classification.features import FEATURES, snr_of, source_features
from nova_engine.exposure import Exposure
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.project.analysis import Detections
from nova_engine.review.cases import Cases, Reason, find_cases, visibility
from nova_engine.review.pool import Pool
from nova_engine.review.questions import next_questions
from nova_engine.review.queue import precision
from nova_engine.review.ranking import precision_in_words
from nova_engine.sources import Sources


def cases_on(light, scored, candidates=None):
    exposure, found = Exposure.of_pixels(star_field(light)), Detections(scored, 0.5)
    features = source_features(exposure, scored, found.accepted, np.full(len(scored), np.nan))
    return find_cases(exposure, found, features, candidates or Ellipses.empty())


def test_each_kind_of_case_has_its_reason():
    piece, narrow = Ellipses.of(STARS.x[0] + 4.5, STARS.y[0], 1.6, 1.6), Ellipses.of(STARS.x[3], STARS.y[3], 0.8, 0.8)
    scored = Ellipses.join([STARS[:3], piece, narrow, STARS[[4]]])
    scored = Sources.at(scored, score=[0.99, 0.6, 0.2, 0.99, 0.99, 0.05], star_snr=[50, 50, 4, 0, 0, 50])
    cases = cases_on(STARS, scored, STARS[[1, 5]])
    kinds = ["LISTED", "LISTED", "UNLISTED", "PIECE", "NARROW", "UNEXPLAINED", "SEP"]
    assert [Reason(reason).name for reason in cases.reason] == kinds
    assert (cases.chance.argmin(), cases.chance.argmax()) == (0, 5)
    assert [Reason(reason).words.startswith("detected") for reason in cases.reason] == cases.listed.tolist()


def test_a_source_centred_just_off_the_frame_is_asked_about_on_it():
    cases = cases_on(STARS, Sources.at(Ellipses.of([-0.7, 50], [40, 159.8], 1.6, 1.6), score=0.6))
    assert cases.centres.tolist() == [[0, 40], [50, 159]]


def test_a_source_counts_as_visible_if_either_the_fit_or_the_pixels_show_it():
    places = Ellipses.join([STARS[:1], Ellipses.of([90, 90], [120, 140], 1.6, 1.6)])
    cases = cases_on(STARS, Sources.at(places, score=0.4, flux=[0, 80, 10], flux_error=10))
    assert visibility(cases.snr).round().tolist() == [1, 1, 0]


def test_companions_that_all_lie_at_one_offset_are_suspected():
    scored = Sources.at(Ellipses.join([STARS, STARS.shifted(7, 4)]), score=0.99)
    cases = cases_on(Ellipses.join([STARS, scored]), scored)
    assert cases.reason.tolist() == [Reason.LISTED] * 6 + [Reason.GHOST] * 6


def pool_of_two_kinds(chances, snr=1.0):
    """Make 60 detections in rows of ten. The even ones look alike, and so do the odd ones."""
    row = np.arange(60)
    features = np.zeros((60, len(FEATURES)), np.float32)
    features[:, FEATURES.index("snr")], features[:, FEATURES.index("size")] = snr, np.where(row % 2, 3, -3)
    places, chance = Ellipses.of(10 + 10 * (row % 10), 10 + 10 * (row // 10)), np.resize(chances, 60)
    cases = Cases(
        *places.columns, np.ones(60, int), 1 - chance, np.ones(60, bool), chance, 0 * row, features, snr_of(features)
    )
    return Pool(cases, Cases.empty())


def answer(project, pool, rows, verdict):
    for x, y in pool.cases.centres[rows] + 1:
        nova.mark(project, "stars", x, y, verdict)


def asks_about_odd(project, pool):
    [question] = next_questions(project, pool, 1).questions
    return question.x % 20 == 0


def test_a_correction_brings_up_its_look_alikes(project):
    pool = pool_of_two_kinds([0.15, 0.05])
    assert not asks_about_odd(project, pool)
    answer(project, pool, [1], "reject")
    assert asks_about_odd(project, pool)
    assert next_questions(project, pool, 1).questions[0].reason == "detected, but like one that you rejected"


def test_confirmations_move_the_queue_on(project):
    pool = pool_of_two_kinds([0.3, 0.15])
    answer(project, pool, slice(0, 20, 2), "source")
    assert asks_about_odd(project, pool)


def test_what_a_person_cannot_see_is_asked_last(project):
    assert asks_about_odd(project, pool_of_two_kinds([0.5, 0.1], snr=np.resize([-1.3, 0], 60)))


def test_the_queue_says_when_answers_have_stopped_helping(project):
    pool = pool_of_two_kinds([0.2])
    answer(project, pool, slice(19), "source")
    assert next_questions(project, pool, 1).progress == ""
    answer(project, pool, [19], "source")
    assert "stopped helping" in next_questions(project, pool, 1).progress
    answer(project, pool, slice(21, 37, 2), "reject")
    assert "corrected 8 of the model's decisions" in (progress := next_questions(project, pool, 1).progress)
    assert "still help" in progress


def test_one_question_in_ten_is_an_audit_however_few_are_asked_at_a_time(project):
    pool = pool_of_two_kinds([0.2])
    pool, asked = replace(pool, audits=pool.cases[::-1]), ()
    while len(asked) < 21:
        asked += tuple(next_questions(project, pool, 3, asked=asked).questions)
    assert [place for place, each in enumerate(asked) if each.reason == "random audit"] == [5, 15]
    assert len({each.place for each in asked}) == 21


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
    assert distances(STARS.centres, positions(nova.review_queue(project, 30, "cpu", 1))).max() < 0.2
