import shutil
import subprocess

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from pyvo.samp import SAMPHubServer, SAMPIntegratedClient, conf
from regions import Regions
from skies import STARS, distances, positions, star_field, write_image

from nova_engine.catalog.columns import COLUMNS
from nova_engine.geometry.ellipses import Ellipses


@pytest.fixture(params=[STARS, STARS[:0]], ids=["stars", "empty"])
def stars(request, tmp_path):
    write_image(tmp_path / "é.fits", star_field(request.param))
    return request.param


@pytest.mark.parametrize(
    ("suffix", "kind"), [("fits", "fits"), ("ecsv", "ascii.ecsv"), ("csv", "csv"), ("vot", "votable")]
)
def test_a_table_reads_back(nova, stars, suffix, kind):
    nova(f"detect é.fits -o . --format {suffix} --zero-point 25")
    table = Table.read(f"é.cat.{suffix}", format=kind)
    assert len(table) == len(stars)
    assert distances(stars.centres, positions(table)).max(initial=0) < 0.2
    if suffix != "csv":
        assert [table[name].description for name in table.colnames] == [COLUMNS[name][1] for name in table.colnames]
        assert table["ALPHA_J2000"].unit == "deg"


def test_regions_are_drawn_at_the_stated_scale(nova, stars):
    nova("detect é.fits -o . --format reg")
    regions = Regions.read("é.cat.reg")
    assert distances([region.center.xy for region in regions], STARS.centres).max(initial=0) < 0.2
    assert [region.width for region in regions] == pytest.approx([2 * 2.5 * 1.6] * len(stars), rel=0.1)


def test_a_region_has_its_sources_angle(nova, tmp_path):
    write_image(tmp_path / "a.fits", star_field(Ellipses.of(80, 60, 4, 2, np.radians(30))))
    nova("detect a.fits -o . --format reg")
    assert [region.angle.to_value("deg") for region in Regions.read("a.cat.reg")] == pytest.approx([30], abs=2)


@pytest.mark.skipif(not shutil.which("fitsverify"), reason="needs fitsverify")
def test_fits_passes_fitsverify(nova, stars):
    nova("init p é.fits")
    nova("export p -o .")
    report = subprocess.run(["fitsverify", "é.cat.fits"], capture_output=True, text=True, errors="replace").stdout
    assert "0 warning(s) and 0 error(s)" in report, report


def test_ldac_carries_the_images_header_and_stamps(nova, image):
    nova("detect stars.fits -o . --format ldac")
    with fits.open("stars.cat.ldac") as hdus:
        assert [hdu.name for hdu in hdus[1:]] == ["LDAC_IMHEAD", "LDAC_OBJECTS"]
        header = fits.Header.fromstring("\n".join(hdus[1].data[0][0]), sep="\n")
        assert (header["NAXIS1"], header["CRVAL1"]) == (224, 150)
        assert np.asarray(hdus[2].data["VIGNET"].sum((1, 2))) == pytest.approx(hdus[2].data["FLUX_FIT"], rel=0.2)
        assert hdus[2].data["VIGNET"].sum(0).argmax() == 35**2 // 2


@pytest.mark.skipif(not shutil.which("psfex"), reason="needs PSFEx")
def test_psfex_reads_ldac(nova, image):
    nova("detect stars.fits -o . --format ldac")
    subprocess.run(["psfex", "stars.cat.ldac", "-CHECKPLOT_TYPE", "NONE"], check=True, capture_output=True)
    header = fits.getheader("stars.cat.psf", 1)
    assert (header["LOADED"], header["PSF_FWHM"]) == (6, pytest.approx(3.8, rel=0.1))


def test_a_table_reaches_a_program_on_the_samp_hub(nova, image, tmp_path, monkeypatch):
    monkeypatch.setenv("SAMP_HUB", f"std-lockurl:{(tmp_path / 'hub.lock').as_uri()}")
    nova("detect stars.fits -o . --format vot")
    with conf.set_temp("use_internet", False):
        assert "No SAMP hub" in nova("send stars.cat.vot", status=1).stderr
        hub, program, received = (
            SAMPHubServer(addr="127.0.0.1", web_profile=False),
            SAMPIntegratedClient(addr="127.0.0.1"),
            [],
        )
        hub.start()
        try:
            program.connect()

            def load(_key, _sender, message, _kind, parameters, _extra):
                received.append(parameters["url"])
                program.reply(message, {"samp.status": "samp.ok", "samp.result": {}})

            program.bind_receive_call("table.load.votable", load)
            nova("send stars.cat.vot")
            program.disconnect()
        finally:
            hub.stop()
    assert received == [(tmp_path / "stars.cat.vot").as_uri()]
