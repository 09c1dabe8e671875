import tempfile
from pathlib import Path

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from skies import tangent_wcs, write_image

import nova_engine as nova
from nova_engine.geometry.ellipses import Ellipses
from nova_engine.geometry.overlap import iou
from nova_engine.io.wcs import equatorial, sky_to_pixels

quick = settings(derandomize=True, max_examples=40, deadline=None, database=None)
ellipses = st.builds(Ellipses.of, *[st.floats(-4, 4)] * 2, *[st.floats(0.5, 9)] * 2, st.floats(-7, 7))


def as_shapely(ellipse, shape):
    x, y, a, b, theta = ellipse.columns[:, 0]
    unit = shapely.box(-1, -1, 1, 1) if shape == "box" else shapely.Point(0, 0).buffer(1, 128)
    turned = shapely.affinity.rotate(shapely.affinity.scale(unit, a, b), theta, (0, 0), use_radians=True)
    return shapely.affinity.translate(turned, x, y)


@quick
@given(ellipses, ellipses, st.sampled_from(["ellipse", "box"]))
def test_overlap_agrees_with_shapely(first, second, shape):
    one, other = as_shapely(first, shape), as_shapely(second, shape)
    assert iou(first, second, shape)[0] == pytest.approx(one.intersection(other).area / one.union(other).area, abs=3e-3)
    assert iou(first, first, shape)[0] == pytest.approx(1)


@quick
@given(ellipses, st.floats(0.1, 16))
def test_moments_and_rescaling_come_back(ellipse, factor):
    again = Ellipses.from_moments(ellipse.x, ellipse.y, ellipse.rescaled(factor).rescaled(1 / factor).moments)
    assert again.moments == pytest.approx(ellipse.moments, abs=1e-9)
    assert ellipse.rescaled(factor).rescaled(1 / factor).centres == pytest.approx(ellipse.centres, abs=1e-9)


@quick
@given(
    st.floats(0, 360),
    st.floats(-90, 90),
    st.floats(0, 999),
    st.floats(0, 999),
    st.sampled_from([("RA---TAN", "DEC--TAN"), ("GLON-SIN", "GLAT-SIN")]),
)
def test_pixels_come_back_from_the_sky(longitude, latitude, x, y, axes):
    wcs = tangent_wcs(axes, (longitude, latitude))
    assert sky_to_pixels(wcs, equatorial(wcs, x, y), (1000, 1000))[0] == pytest.approx([x, y], abs=1e-3)


@quick
@given(
    st.lists(
        st.tuples(
            st.sampled_from([*nova.Verdict, "erase", "undo", "undo", "redo", "reopen"]), st.sampled_from([2.0, 6.0])
        ),
        max_size=25,
    )
)
def test_any_run_of_edits_undos_and_reopenings_matches_a_list_of_states(actions):
    with tempfile.TemporaryDirectory() as folder:
        project = nova.Project.create(
            Path(folder, "p"), write_image(Path(folder, "a.fits"), np.ones((9, 9)), wcs=False)
        )
        states, at = [{}], 0
        for action, x in actions:
            state, labels = dict(states[at]), project.labels.on(1)
            if action == "undo":
                assert (project.labels.undo() is None) == (at == 0)
                at = max(at - 1, 0)
            elif action == "redo":
                assert (project.labels.redo() is None) == (at == len(states) - 1)
                at = min(at + 1, len(states) - 1)
            elif action == "reopen":
                project = nova.Project.open(project.folder)
            else:
                if action == "erase":
                    project.labels.erase(labels.ids[labels.points[:, 0] == x], [], "erasing")
                    state.pop(x, None)
                else:
                    nova.mark(project, "a", x + 1, 5, action)
                    state[x] = action
                if state != states[at]:
                    states, at = [*states[: at + 1], state], at + 1
            labels = project.labels.on(1)
            assert dict(zip(labels.points[:, 0], labels.verdicts, strict=True)) == states[at]
