from pathlib import Path

import numpy as np
import pytest
from scipy.spatial import KDTree
from skies import tangent_wcs

from nova_engine.display.coordinates import Bearings, describe_place, mapping_by_wcs, parse_place
from nova_engine.display.crowding import MOST_DOTS, MOST_OUTLINES, outlines_and_dots
from nova_engine.display.stretch import Stretch, smoothed
from nova_engine.errors import NovaError
from nova_engine.io.frame import Frame


def turned_wcs(degrees, mirrored=False):
    wcs, (cos, sin) = tangent_wcs(), (np.cos(np.radians(degrees)), np.sin(np.radians(degrees)))
    matrix = wcs.pixel_scale_matrix @ np.array([[cos, -sin], [sin, cos]]) * [-1 if mirrored else 1, 1]
    wcs.wcs.cdelt, wcs.wcs.pc = [1, 1], matrix
    return wcs


def frame_with(wcs):
    return Frame(Path(), 0, np.zeros((100, 200), "f4"), wcs)


def test_the_readout_is_one_based_and_the_compass_has_east_to_the_left():
    frame = Frame(Path(), 0, np.array([[3.5, 4]]), tangent_wcs())
    lines = describe_place(frame, frame.pixels, 0, 0).splitlines()
    assert lines == ["x 1.0   y 1.0   value 3.5", "10:00:00.00 +02:00:00.0"]
    bearings = Bearings.at(frame.wcs, np.zeros(2))
    assert np.array(list(bearings.directions.values())) == pytest.approx(np.array([[0, 1], [-1, 0]]), abs=1e-4)
    assert bearings.scale_bar(130) == (pytest.approx(120), "2\N{PRIME}")


@pytest.mark.parametrize(("degrees", "mirrored"), [(0, False), (37, False), (200, True)])
def test_north_up_has_east_to_the_left(degrees, mirrored):
    bearings = Bearings.of(frame_with(turned_wcs(degrees, mirrored)))
    arms = np.array(list(bearings.directions.values())) @ bearings.north_up()[:2, :2].T
    assert arms == pytest.approx(np.array([[0, 1], [-1, 0]]), abs=1e-3)


@pytest.mark.parametrize(
    "text",
    ["09:59:58 +02:00:20", "9 59 58, 2 0 20", "9h59m58s 2d0m20s", "149.991667 2.005556", "149.991667, +2.005556"],
)
def test_a_sky_position_is_read_as_people_write_it(text):
    assert parse_place(frame_with(tangent_wcs()), text, on_sky=True) == pytest.approx([29.98, 20], abs=0.02)


@pytest.mark.parametrize(
    ("text", "on_sky", "cause"),
    [("M51", True, "not a position"), ("", True, "not a"), ("1 2 3", False, "not a"), ("330 -2", True, "lies off")],
)
def test_a_bad_position_is_refused(text, on_sky, cause):
    with pytest.raises(NovaError, match=cause):
        parse_place(frame_with(tangent_wcs()), text, on_sky)


def test_two_frames_are_related_through_the_sky():
    first, second = frame_with(tangent_wcs()), frame_with(turned_wcs(30))
    matrix = mapping_by_wcs(first, second, np.array([100, 50]), 50)
    assert (matrix @ [120, 30, 1])[:2] == pytest.approx([118.923, -34.019], abs=1e-3)
    second.wcs.wcs.crval = [20, -40]
    assert mapping_by_wcs(first, second, np.array([100, 50]), 50) is None


@pytest.mark.parametrize(("curve", "low"), [("zscale", 0), ("zscale", 1e9), ("asinh", 0), ("log", 0)])
def test_a_stretch_can_be_undone(curve, low):
    stretch, values = Stretch(curve, low, low + 10), low + np.array([0.0, 3, 10, 5000])
    assert stretch.values(stretch.shades(values)) - low == pytest.approx(values - low, rel=1e-4, abs=1e-4)


def test_smoothing_keeps_blank_pixels_blank_and_their_neighbours_level():
    pixels = np.full((20, 20), 7, "f4")
    pixels[5:9, 5:9] = np.nan
    assert smoothed(pixels, 2) == pytest.approx(pixels, nan_ok=True)


@pytest.mark.parametrize("count", [0, 300, 100_000])
def test_every_source_has_a_marker_and_the_brightest_have_outlines(count):
    rng = np.random.default_rng(0)
    places, brightness = rng.uniform(0, 700, (count, 2)), rng.random(count)
    outlined, dotted = outlines_and_dots(places, brightness, np.full(count, 2))
    assert len(outlined) <= MOST_OUTLINES
    assert len(dotted) <= MOST_DOTS
    assert set(np.argsort(-brightness)[:10]) <= set(outlined)
    if count == 100_000:
        assert KDTree(places[np.append(outlined, dotted)]).query(places)[0].max() < 8
    else:
        assert len(outlined) == count


def test_wide_outlines_that_overlap_become_dots_until_few_are_in_view():
    rng = np.random.default_rng(0)
    places, brightness, radii = rng.uniform(0, 700, (700, 2)), rng.random(700), np.full(700, 20)
    outlined, dotted = outlines_and_dots(places, brightness, radii)
    assert (len(outlined) < 100, len(outlined) + len(dotted) > 680) == (True, True)
    assert len(outlines_and_dots(places[:100] / 3, brightness[:100], radii[:100])[0]) == 100
