"""The acceptance test of Retrain, on made-up models whose mistakes are known."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from skies import distances, light, star_field, write_image

import nova_engine as nova
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.progress import silent
from nova_engine.retraining.acceptance import TOLERANCE, Tally
from nova_engine.retraining.detections import CachedModel
from nova_engine.retraining.examples import real_images
from nova_engine.retraining.instruments import Instrument, group_by_instrument
from nova_engine.retraining.kinds import STAR_KINDS, Intent, Kind, kinds_at
from nova_engine.retraining.patches import gather_patches
from nova_engine.retraining.plan import TrainingPlan
from nova_engine.retraining.selection import refusal
from nova_engine.sources import Sources
from nova_engine.training.examples import IGNORED

SHAPE = (256, 256)
_RNG = np.random.default_rng(0)
_GRID = _RNG.permutation(np.stack(np.meshgrid(*[np.arange(20, 256, 31)] * 2), -1).reshape(-1, 2))
STARS, GALAXIES, EMPTY = np.split(_GRID + _RNG.uniform(-9, 9, _GRID.shape), [32, 48])
INJECTED = []


@pytest.fixture(autouse=True)
def record_injections(monkeypatch):
    """Let the made-up models know where stars have been injected."""
    with_stars = Instrument.with_stars

    def recording(*given):
        INJECTED.extend(filter(None, [injected := with_stars(*given)]))
        return injected

    monkeypatch.setattr(Instrument, "with_stars", recording)


@dataclass(frozen=True, eq=False)
class Scripted(CachedModel):
    """Gives `score` to the places on an image, and to each injected star if `finds_stars` is set."""

    places: dict = None
    finds_stars: bool = True
    score: float = 0.99

    def scored(self, patch, exposure=None):
        stars = [each.stars.centres for each in INJECTED if each.exposure is exposure and self.finds_stars]
        return Sources.at(Ellipses.circles(np.vstack([self.places[patch.image.name], *stars]), 1.5), score=self.score)


@pytest.fixture(scope="module")
def patches(tmp_path_factory, detector):
    """Two frames of one instrument, and one of another whose stars are doubled."""
    folder, stars = tmp_path_factory.mktemp("acceptance"), Ellipses.circles(STARS, 1.5)
    galaxies, second_images = (
        5 * light(Ellipses.circles(GALAXIES, 3), SHAPE, 8),
        5 * light(stars.shifted(7, 0), SHAPE, 9),
    )
    for seed, (name, extra) in enumerate({"a": galaxies, "b": galaxies, "doubled": second_images}.items()):
        write_image(folder / f"{name}.fits", star_field(stars, SHAPE, 20, seed) + extra)
    project = nova.Project.create(folder / "project", folder)
    nova.mark(project, "a", *STARS[0] + 1)
    return {patch.image.name: patch for patch in gather_patches(project, detector, _RNG, silent)}


def labelled(patch, marks=EMPTY[:0], rejections=EMPTY[:0]):
    clicks = np.vstack([marks, rejections])
    is_source = np.arange(len(clicks)) < len(marks)
    return replace(patch, clicks=clicks, labels=Ellipses.circles(clicks, 1.5), is_source=is_source)


def judge(detector, patches, before, after, finds_stars=True, threshold=None, score=0.99):
    """Return the refusal of a model that lists the places `after`, where the base lists those `before`."""
    base = Scripted(detector.model, threshold, before)
    plan = TrainingPlan.of(base, patches, np.random.default_rng(0))
    return refusal(plan, replace(plan.start, places=after, finds_stars=finds_stars, score=score), plan.start)


BOTH = {"a": np.vstack([STARS, GALAXIES])}


def test_kinds_are_told_apart_on_the_pixels(patches):
    exposure = patches["a"].exposure
    pixels = exposure.pixels.copy()
    pixels[tuple(np.rint(EMPTY[0, ::-1]).astype(int))] += 200
    kinds = kinds_at(exposure.with_pixels(pixels), np.array([STARS[0], GALAXIES[0], np.rint(EMPTY[0]), EMPTY[1]]))
    assert kinds.tolist() == [Kind.BRIGHT_STAR, Kind.EXTENDED, Kind.SHARP, Kind.FAINT]


def test_galaxies_may_go_only_if_the_user_rejects_them(patches, detector):
    confirming, narrowing = (labelled(patches["a"], STARS[:5], GALAXIES[:count]) for count in (1, 4))
    assert "loses extended sources" in judge(detector, [confirming], BOTH, {"a": STARS})
    assert not judge(detector, [narrowing], BOTH, {"a": STARS})


def test_galaxies_may_come_only_if_the_user_marks_them(patches, detector):
    confirming, widening = (labelled(patches["a"], marks[:4]) for marks in (STARS, GALAXIES))
    assert "adds extended sources" in judge(detector, [confirming], {"a": STARS}, BOTH)
    assert not judge(detector, [widening], {"a": STARS}, BOTH)
    assert "adds faint sources" in judge(detector, [widening], {"a": STARS}, {"a": np.vstack([STARS, EMPTY])})


def test_stars_may_go_only_if_the_user_marks_something_else_in_their_place(patches, detector):
    rejecting, narrowing = (labelled(patches["a"], GALAXIES[:count], STARS[:8]) for count in (0, 6))
    assert "loses bright stars" in judge(detector, [rejecting], BOTH, {"a": GALAXIES}, finds_stars=False)
    assert not judge(detector, [narrowing], BOTH, {"a": GALAXIES}, finds_stars=False)


def test_rejected_detections_that_look_like_stars_may_go_while_injected_stars_stay(patches, detector):
    patch = labelled(patches["a"], STARS[:5], STARS[16:20])
    assert not judge(detector, [patch], {"a": STARS}, {"a": STARS[:16]})
    assert judge(detector, [patch], {"a": STARS}, {"a": STARS[:16]}, finds_stars=False)


def test_the_test_is_at_the_projects_threshold(patches, detector):
    patch = labelled(patches["a"], STARS[:5])
    assert not judge(detector, [patch], BOTH, BOTH, score=0.8)
    assert judge(detector, [patch], BOTH, BOTH, score=0.8, threshold=0.9)


def test_a_gain_on_one_instrument_does_not_hide_a_loss_on_another(patches, detector):
    both = [labelled(patches["a"], GALAXIES[:4]), patches["doubled"]]
    before, after = {"a": STARS, "doubled": STARS}, BOTH | {"doubled": STARS[4:]}
    assert judge(detector, both, before, after).startswith("On images like doubled it loses")


def test_instruments_are_told_apart_by_their_psf_and_their_header(patches):
    renamed = replace(patches["b"], instrument=(None, "another camera"))
    for second, expected in ((patches["b"], [2, 1]), (renamed, [1, 1, 1])):
        groups = group_by_instrument([patches["a"], second, patches["doubled"]], None)
        assert [len(group.patches) for group in groups] == expected


def test_injected_stars_are_labelled_where_the_user_marks_real_ones(patches, detector):
    patch = labelled(patches["doubled"], np.add(STARS[:6], (3.5, 0)))
    [instrument] = group_by_instrument([patch], Scripted(detector.model, None, {"doubled": STARS}))
    injected = instrument.with_stars(patch, STAR_KINDS, np.random.default_rng(0))
    assert np.mean(injected.stars.centres - injected.footprints.centres, 0) == pytest.approx([3.5, 0], abs=0.5)
    assert injected.stars.a[0] > 3
    assert distances(injected.stars.centres, STARS).min() > 2


def test_marks_that_disagree_about_their_place_in_the_psf_do_not_move_the_injected_stars(patches, detector):
    offsets = [(5, 0), (0, 5), (-5, 0), (5, 4), (4, -4), (5, 0)]
    patch = labelled(patches["doubled"], STARS[:6] + offsets)
    [instrument] = group_by_instrument([patch], Scripted(detector.model, None, {"doubled": STARS}))
    assert instrument.star_label(patch).centres.tolist() == [[0, 0]]


def test_stars_that_the_base_misses_are_injected_only_if_the_labels_show_the_misses_too(patches, detector):
    for listed, are_injected in ((STARS, False), (STARS[8:], True)):
        base = Scripted(detector.model, None, {"a": listed}, finds_stars=False)
        plan = TrainingPlan.of(base, [labelled(patches["a"], STARS[:5])], np.random.default_rng(0))
        [[(_, injected)]] = plan.tests.values()
        assert (injected is not None) == are_injected


def test_the_bases_unlabelled_detections_are_not_taught_back_to_it(patches, detector):
    [image] = real_images(labelled(patches["a"], STARS[:5]), Scripted(detector.model, None, BOTH))
    assert (Ellipses.circles(GALAXIES).values_in(image.coverage) == IGNORED).all()
    assert (Ellipses.circles(EMPTY).values_in(image.coverage) == 0).all()
    assert len(image.sources) == 5


def test_second_images_may_go_without_rejections_if_those_of_injected_stars_go_too():
    none = np.zeros(len(Kind))
    stars = np.eye(len(Kind))[Kind.BRIGHT_STAR]
    tally = Tally(200 * stars, none, 100 * stars, none, 99 * stars, 100 * stars, none, none, 0, 0, 0)
    intent = Intent(frozenset(), frozenset(), frozenset())
    assert replace(tally, duplicates_removed=100).added_errors(intent) < 0 < TOLERANCE < tally.added_errors(intent)


def test_a_model_may_add_errors_only_if_it_mends_a_label():
    none = np.zeros(len(Kind))
    tally = Tally(none, none, none, none, none, none, none, none, 0, 0, 0)
    assert (tally.tolerance, replace(tally, labels_mended=1).tolerance) == (0, TOLERANCE)
