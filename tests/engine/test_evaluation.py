import imageio.v3 as iio
import numpy as np
import pytest
from skies import light

from nova_engine import NovaError
from nova_engine.evaluation.precision import Outcome
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.sources import Sources
from nova_engine.training.annotations import read_annotations
from nova_engine.training.dataset import Dataset

TRUTH = Ellipses.of([10, 30, 50, 70], 10, 3, 3)


def test_average_precision_worked_by_hand():
    # Best first: a hit, a duplicate, a miss by overlap, a hit, a hit.
    # The precisions are 1, 2/4 and 3/5, and the second is raised to 3/5.
    found = Sources.at(Ellipses.of([10, 10.3, 32.9, 50, 70], 10, 3, 3), score=[0.9, 0.8, 0.7, 0.6, 0.5])
    outcome = Outcome.of(found, TRUTH, "ellipse")
    assert outcome.is_hit.tolist() == [True, False, False, True, True]
    assert (outcome.average_precision, outcome.recall) == pytest.approx(((1 + 0.6 + 0.6) / 4, 0.75))
    assert outcome.recall_by_band(np.array([5, 4, 15, 9])) == {"extreme": 0.5, "moderate": 1, "trivial": None}


def test_nothing_found_scores_nothing_and_images_rank_together():
    assert Outcome.of(Sources.empty(), TRUTH, "box").average_precision == 0
    hit, stray = (
        Outcome.of(Sources.at(TRUTH[:1], score=1), TRUTH[:1], "box"),
        Outcome.of(Sources.at(Ellipses.of(90, 90), score=2), Ellipses.empty(), "box"),
    )
    assert Outcome.join([hit, stray]).average_precision == 0.5


@pytest.mark.parametrize(
    "text",
    [
        "1\n10\t20\t5\t2.5\t0.6435011\n",
        "imagesource:x\r\n4.5 19 12.5 25 15.5 21 7.5 15 star 0\r\n\r\n",
        "\ufeff12.5 25 15.5 21 7.5 15 4.5 19 star",
    ],
)
def test_both_label_formats_give_the_same_ellipse(tmp_path, text):
    (tmp_path / "a.txt").write_bytes(text.encode())
    assert read_annotations(tmp_path / "a.txt").columns[:5, 0] == pytest.approx([10, 20, 5, 2.5, 0.6435011])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2\n1 1 1 1 0", "counts '2'"),
        ("1\n1 1 1 1 45", "line 2.*radians"),
        ("1 2 3", "line 1.*3 values"),
        ("1,5 1 1 1 0", "1,5"),
    ],
)
def test_a_bad_label_file_is_named_with_the_cause(tmp_path, text, cause):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(NovaError, match=f"a.txt.*{cause}"):
        read_annotations(tmp_path / "a.txt")


def test_a_pictures_labels_turn_over_with_its_rows(tmp_path):
    for folder in ("images", "labels"):
        (tmp_path / folder).mkdir()
    iio.imwrite(tmp_path / "images/a.png", light(Ellipses.of(30, 12, 5, 2, 0.5), (50, 60), 200).astype("u1"))
    (tmp_path / "labels/a.txt").write_text("1\n30 12 5 2 0.5")
    pixels, labels = Dataset.open(tmp_path).read(0)
    assert pixels == pytest.approx(light(labels, (50, 60), 200), abs=1)


def test_split_1_thins_each_image_and_split_2_the_whole():
    dataset = Dataset([None] * 50, [Ellipses.of(np.arange(10), 0)] * 50)
    first, second = ([len(labels) for labels in dataset.thinned(split, 90, seed=0).labels] for split in (1, 2))
    assert first == [1] * 50
    assert (sum(second), min(second)) == (50, 0)
