import re
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table
from series import draw, night, save, star_list
from skies import tangent_wcs

from nova_engine.multi_image.tables import OWN_COLUMNS

PAGE = (Path(__file__).parents[1] / "docs/measure.md").read_text(encoding="utf-8")


@pytest.mark.filterwarnings("ignore::nova_engine.progress.NovaWarning")
def test_the_guides_give_colours_a_zero_point_and_the_variable_star(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    points, flux = star_list(12, 128, spacing=18, faintest=2e4)
    for band, share in (("g", 0.5), ("r", 1.0)):
        save(tmp_path / f"{band}.fits", draw(points, share * flux, 128), tangent_wcs(), FILTER=band, MAGZERO=25.0)
    ra, dec = tangent_wcs().pixel_to_world_values(*points.T)
    Table({"ra": ra, "dec": dec, "gmag": 24 - 2.5 * np.log10(0.5 * flux)}).write("reference.csv")
    changes = np.ones((6, 12))
    changes[3:, 5] = 1.5
    night(tmp_path / "night", points, flux, 128, changes)

    names = {}
    for example in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(example, names)
    stars, curve = names["stars"], names["curve"]
    assert np.median(stars["MAG_FIT_g"] - stars["MAG_FIT_r"]) == pytest.approx(0.753, abs=0.02)
    assert names["zero_point"].value == pytest.approx(24, abs=0.03)
    assert curve["FLUX_REL"][-1] / curve["FLUX_REL"][0] == pytest.approx(1.5, abs=0.03)


def test_every_column_is_documented():
    assert [name for name in OWN_COLUMNS if f"`{name}`" not in PAGE] == []
