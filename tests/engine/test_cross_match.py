import numpy as np
import pytest
from astropy.table import Table
from series import draw, save, star_list
from skies import tangent_wcs

import nova_engine

POINTS, FLUX = star_list(60, 200, spacing=10)
MAGNITUDES = 24.3 - 2.5 * np.log10(FLUX)


def on_sky(points, names=("ra", "dec"), centre=(150.0, 2.0), **columns):
    return Table(dict(zip(names, tangent_wcs(centre=centre).pixel_to_world_values(*points.T), strict=True)) | columns)


@pytest.mark.parametrize("centre", [(150.0, 2.0), (0.02, 70.0)])
def test_an_offset_beyond_the_radius_is_found_with_what_each_side_lacks(centre):
    inner = np.argsort(abs(POINTS - 100).max(axis=1))
    catalog = on_sky(np.delete(POINTS, inner[:3], axis=0), ("ALPHA_J2000", "DELTA_J2000"), centre)
    reference = on_sky(
        np.vstack([np.delete(POINTS, inner[3:5], axis=0), [900, 900]]) + np.array([5, -1]), centre=centre
    )
    match = nova_engine.cross_match(catalog, reference)
    assert (len(match.matched), len(match.only_in_catalog), len(match.only_in_reference)) == (55, 2, 3)
    assert match.offset == pytest.approx([5, 1], abs=0.02)  # East is towards -x.


def test_a_zero_point_ignores_saturated_stars_missing_magnitudes_and_a_variable():
    flux, flags, magnitudes = FLUX.copy(), np.zeros(60, int), MAGNITUDES.copy()
    flux[:25], flags[:25], magnitudes[25:45] = 0.8 * flux[:25], nova_engine.Flag.SATURATED, 99
    flux = flux * np.random.default_rng(0).normal(1, 0.01, 60) * np.where(np.arange(60) == 50, 3, 1)
    catalog = Table({"X_IMAGE": POINTS[:, 0], "Y_IMAGE": POINTS[:, 1], "FLUX_FIT": flux, "FLAGS": flags})
    reference = Table({"X_IMAGE": POINTS[:, 0], "Y_IMAGE": POINTS[:, 1], "Vmag": magnitudes})
    fit = nova_engine.cross_match(catalog, reference, "vmag").zero_point
    assert fit.value == pytest.approx(24.3, abs=0.01)
    assert 10 <= fit.stars <= 14
    catalog.rename_columns(["FLUX_FIT", "FLAGS"], ["FLUX_APER_V", "FLAGS_V"])
    assert nova_engine.cross_match(catalog, reference, "vmag", flux="FLUX_APER_V").zero_point.value == fit.value
    with pytest.raises(nova_engine.NovaError, match="--flux: FLUX_FIT_V"):
        nova_engine.cross_match(catalog, reference, "vmag")
    with pytest.raises(nova_engine.NovaError, match="no column 'B'. The columns are: X_IMAGE, Y_IMAGE, Vmag"):  # noqa: RUF043
        nova_engine.cross_match(catalog, reference, "B", flux="FLUX_APER_V")


@pytest.mark.filterwarnings("error")
def test_a_fits_catalogue_is_matched_and_written_without_warnings(tmp_path):
    on_sky(POINTS).write(path := tmp_path / "list.fits")
    matched, *_ = nova_engine.cross_match(path, path).write(tmp_path)
    assert len(Table.read(matched)) == 60


def test_pixels_cannot_be_matched_with_the_sky():
    with pytest.raises(nova_engine.NovaError, match="needs a WCS"):
        nova_engine.cross_match(Table(POINTS, names=("X_IMAGE", "Y_IMAGE")), on_sky(POINTS))


def test_the_command_calibrates_an_image(nova, tmp_path):
    save(tmp_path / "field.fits", draw(POINTS, FLUX, 200), tangent_wcs())
    on_sky(np.vstack([POINTS, [3, 3]]), V=[*MAGNITUDES, 23]).write("reference.csv")
    output = nova("cross-match field.fits reference.csv --magnitude V -o out").output
    assert "Matched: 60." in output
    assert "Only in the reference: 1." in output
    assert float(output.split("Zero point: ")[1].split()[0]) == pytest.approx(24.3, abs=0.03)
    assert {"NUMBER", "REF_V", "SEPARATION"} <= set(Table.read("out/field.matched.fits").colnames)
    assert (tmp_path / "out/field.match.png").stat().st_size > 5000
