import numpy as np

from nova_engine.active.queue import rank_cases
from nova_engine.geometry.ellipses import Ellipses


def test_doubt_comes_first_then_disagreement_and_labelled_places_never():
    scored = Ellipses.of([10, 30, 50, 70], 10, score=[0.99, 0.55, 0.99, 0.5])
    candidates = Ellipses.of([10, 30, 90], 10)
    cases = rank_cases(scored, 0.5, candidates, labelled=np.array([[70.5, 10]]), count=9)
    assert [case.x for case in cases] == [30, 50, 90, 10]
    assert cases[2].reason.startswith("possible miss")
