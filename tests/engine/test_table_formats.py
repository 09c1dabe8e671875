"""Tables of positions as spreadsheets, archives and other programs write them."""

import gzip
import pickle

import numpy as np
import openpyxl
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import MaskedColumn, QTable, Table
from skies import tangent_wcs

from nova_engine.errors import NovaError, UnknownColumnsError
from nova_engine.io.files import read_frame
from nova_engine.label_files import cells, tables
from nova_engine.label_files.positions import read_positions

POINTS = np.array([[30.5, 26.0], [99.0, 49.25]])
SKY = tangent_wcs().pixel_to_world(*POINTS.T)
CLEAN = "name,X_IMAGE,Y_IMAGE\nétoile,31.5,27\nMüller à côté,100,50.25\n"


def rows(layout, first=SKY.ra.deg, second=SKY.dec.deg):
    return "".join(layout.format(a, b) + "\n" for a, b in zip(first, second, strict=True))


def sexagesimal(layout, separator):
    return rows(layout, SKY.ra.to_string("hour", sep=separator), SKY.dec.to_string(sep=separator, alwayssign=True))


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.txt", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_positions(tmp_path / name, **options)

    return read


@pytest.fixture
def frame(image):
    return read_frame(image)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_any_encoding_and_line_ending_gives_the_same_table(read, encoding, ending):
    found = read(CLEAN.replace("\n", ending).encode(encoding))
    assert found.pixels == pytest.approx(POINTS)
    assert found.table.texts("name") == ["étoile", "Müller à côté"]


TEXTS = {
    "gzip": gzip.compress(CLEAN.encode()),
    "units in the headings": "X_IMAGE [pix],Y_IMAGE [pix]\n31.5,27\n100,50.25",
    "numpy": "# X_IMAGE Y_IMAGE\n3.15e+01 2.7e+01\n1.0e+02 5.025e+01",
    "markdown": "| X_IMAGE | Y_IMAGE |\n|---|---|\n| 31.5 | 27 |\n| 100 | 50.25 |\n",
    "a comment that names columns": "# X_IMAGE Y_IMAGE are pixels\nY_IMAGE,X_IMAGE\n27,31.5\n50.25,100",
    "three decimals after a comma": "X_IMAGE\tY_IMAGE\n31,500\t27,000\n100,000\t50,250",
    "photutils 2": "id,xcentroid,ycentroid\n1,30.5,26\n2,99,49.25",
    "photutils PSF": "x_init,y_init,x_fit,y_fit\n30,26,30.5,26\n99,49,99,49.25",
    "SExtractor": "#   1 FLUX_APER  f [count]\n#   3 X_IMAGE  x\n#   4 Y_IMAGE  y\n 5 6 31.5 27\n 7 8 100 50.25\n",
    "VizieR": "#\n"
    + "#Column\tx\t(F5.1)\t? it's 5\"\n" * 300
    + "_r\t_RAJ2000\t_DEJ2000\tB\n \tdeg\tdeg\tmag\n--\t---\t---\t-\n"
    + rows("0.1\t{}\t{:+}\t"),
    "VizieR sexagesimal": '_RAJ2000;_DEJ2000\n"h:m:s";"d:m:s"\n---;---\n' + sexagesimal("{};{}", " "),
    "letters": "RA,Dec\n" + rows("{},{}", SKY.ra.to_string("hour"), SKY.dec.to_string()),
    "decimal hours": "RA (h),Dec (deg)\n" + rows("{},{}", SKY.ra.hour),
    "a row of units": "ra,dec\nrad,rad\n" + rows("{},{}", SKY.ra.rad, SKY.dec.rad),
    "Gaia": "source_id,ra,ra_error,dec,l,b\n" + rows("1,{},0.1,{},5,5"),
    "Gaia in bulk": "# %ECSV 1.0\n# ---\n# delimiter: ','\n# datatype:\n"
    + "".join(f"# - {{name: {name}, datatype: float64}}\n" for name in ("ra", "dec", "parallax"))
    + "ra,dec,parallax\n"
    + rows("{},{},null"),
    "IRSA": "\\fixlen = T\n|ra           |dec          |j   |\n|double       |double       |real|\n"
    + "|deg          |deg          |mag |\n|null         |null         |null|\n"
    + rows(" {:13.8f} {:13.8f} null "),
    "Galactic": "B,l,b\n" + rows("12,{},{}", SKY.galactic.l.deg, SKY.galactic.b.deg),
    "a VOTable in B1950": '<VOTABLE version="1.1"><COOSYS ID="old" system="eq_FK4"/><RESOURCE><TABLE>'
    + '<FIELD name="a" datatype="double" ucd="pos.eq.ra;meta.main" ref="old"/>'
    + '<FIELD name="d" datatype="double" ucd="pos.eq.dec;meta.main" ref="old"/><DATA><TABLEDATA>'
    + rows("<TR><TD>{}</TD><TD>{}</TD></TR>", SKY.fk4.ra.deg, SKY.fk4.dec.deg)
    + "</TABLEDATA></DATA></TABLE></RESOURCE></VOTABLE>",
    "DAOPHOT": "#K IRAF = NOAO version %-23s\n#N XCENTER YCENTER \\\n#U pixels pixels \\\n#F %-10.3f %-10.3f\n"
    + "31.500    27.000    \n100.000   50.250    \n",
    "B1950": "RA (B1950),Dec (B1950)\n" + rows("{},{}", SKY.fk4.ra.deg, SKY.fk4.dec.deg),
    "CIAO": "# Region file format: CIAO version 1.0\nellipse(31.5,27,3,2,10)-circle(35,27,1)\nrotbox(100,50.25,4,4,0)",
    "CIAO on the sky": "# Region file format: CIAO version 1.0\n" + sexagesimal("circle({},{},0.1')", ":"),
    "CIAO in degrees": "# Region file format: CIAO version 1.0\n" + rows('circle({}d,{}d,5")'),
    "DS9 in two systems": "# Region file format: DS9\nimage;point(31.5,27)\nicrs\n" + rows("point({},{})").split()[1],
}


@pytest.mark.parametrize("kind", TEXTS)
def test_each_kind_of_text_gives_the_same_places(read, frame, kind):
    assert read(TEXTS[kind]).on(frame) == pytest.approx(POINTS, abs=0.01)


@pytest.mark.parametrize(
    ("table", "name", "format"),
    [
        (Table({"ra": SKY.ra, "dec": SKY.dec}), "a.fits.gz", "fits"),
        (Table({"coord_ra": SKY.ra.to("rad"), "coord_dec": SKY.dec.to("rad")}), "a.fits", "fits"),
        (Table({"RA": SKY.fk4.ra, "DEC": SKY.fk4.dec}, meta={"RADESYS": "FK4"}), "a.fits", "fits"),
        (Table({"X": [[31.5, 0], [100, 0]], "Y": [[27, 0], [50.25, 0]]}, meta={"HDUCLAS1": "REGION"}), "a", "fits"),
        (Table({"RA_ICRS": SKY.ra, "DE_ICRS": SKY.dec}), "a.xml", "votable"),
        (QTable({"sky_centroid": SKY}), "a.ecsv", "ascii.ecsv"),
        (Table({"n": [1, 2], "place": SKY}), "a.mrt", "ascii.mrt"),
    ],
)
def test_each_kind_of_catalogue_gives_the_same_places(tmp_path, frame, table, name, format):
    table.write(tmp_path / name, format=format)
    assert read_positions(tmp_path / name).on(frame) == pytest.approx(POINTS, abs=0.01)
    assert tables.is_table(tmp_path / name)
    assert not tables.is_table(frame.path)


def test_an_ascii_table_in_fits_may_have_null_values(tmp_path, frame):
    columns = [
        fits.Column(name, "F13.8", "deg", "?", array=a.deg) for name, a in {"_RA": SKY.ra, "_DE": SKY.dec}.items()
    ]
    fits.TableHDU.from_columns(columns).writeto(tmp_path / "asu.fit")
    assert read_positions(tmp_path / "asu.fit").on(frame) == pytest.approx(POINTS, abs=0.01)


def test_a_workbook_is_read_from_the_sheet_that_has_positions(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("stars")
    for row in (["Night 1"], [], ["X_IMAGE", "Y_IMAGE", "note"], [31.5, 27], ["100", "50,25", "text"]):
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read_positions(tmp_path / "a.xlsx").pixels == pytest.approx(POINTS)
    book.copy_worksheet(sheet)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(NovaError, match="all hold positions"):
        read_positions(tmp_path / "a.xlsx")


def test_physical_positions_follow_the_binning_of_the_image(read, image):
    for card, value in {"LTM1_1": 0.25, "LTM2_2": 0.25, "LTV1": -900, "LTV2": -1000}.items():
        fits.setval(image, card, value=value)
    found = read("circle(3726,4108,5)\ncircle(4000,4201,5)", "a.reg")
    assert found.on(read_frame(image)) == pytest.approx(POINTS)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("n,x,y\n1,31.5,27\n2,100,50.25", {"columns": "x,y", "coordinates": "pixel"}),
        ("n,x,y\n1,30.5,26\n2,99,49.25", {"columns": ("X", "Y"), "coordinates": "pixel0"}),
        ("31.5 27\n100 50.25", {"columns": "1,2", "coordinates": "pixel"}),
        ("alpha,delta\n" + rows("{},{}"), {"columns": "alpha,delta"}),
        ("X_IMAGE,Y_IMAGE\n30.5,26\n99,49.25", {"coordinates": "pixel0"}),
    ],
)
def test_the_user_can_name_the_columns(read, frame, text, options):
    assert read(text, **options).on(frame) == pytest.approx(POINTS, abs=0.01)


def test_plain_x_and_y_are_not_assumed_to_count_from_one(read):
    with pytest.raises(NovaError, match="pixel0 if they count from 0"):
        read("x,y\n30.5,26", columns="x,y")


@pytest.mark.parametrize("options", [{}, {"columns": "u,w"}, {"columns": "u,v"}])
def test_an_error_about_unknown_columns_lists_them(read, options):
    with pytest.raises(UnknownColumnsError) as raised:
        read("My stars\nname;u;v\na;1,5;2\n", **options)
    assert pickle.loads(pickle.dumps(raised.value)).columns == ["name", "u", "v"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("X_IMAGE;Y_IMAGE\n1.040;2,5", "line 2: X_IMAGE '1.040' could be 1040"),
        ("X_IMAGE;Y_IMAGE\n1.040;2", "line 2: X_IMAGE .1.040. could be 1040"),
        ("X_IMAGE,Y_IMAGE,x_image\n1,2,3", "two columns named"),
        ("n X_IMAGE Y_IMAGE flux\n1 5 5 9\n6 6 9", "line 3: There are 3 values for 4"),
        ('X_IMAGE,Y_IMAGE,note\n1,2,"open\n3,4,b\n5,6,c', "line 2: A quote is left open"),
        ("n,X_IMAGE,Y_IMAGE\n1,5,5\n#2,6,6", "line 3: '#2' may be a comment"),
        ('<VOTABLE><DATA><FITS><STREAM href="other.fits"/></FITS></DATA></VOTABLE>', "only links"),
        (gzip.compress(CLEAN.encode())[:-12], "cannot be unpacked"),
        (b"\xd0\xcf\x11\xe0", "old format"),
        ("", "no table"),
    ],
)
def test_an_ambiguous_or_damaged_file_is_refused_with_its_cause(read, text, cause):
    with pytest.raises(NovaError, match=f"table.txt.*{cause}"):
        read(text)


def test_marks_between_thousands_are_read_where_they_are_plain(read):
    assert read('X_IMAGE,Y_IMAGE\n"1,041.5",1 201').pixels.tolist() == [[1040.5, 1200]]
    assert read("X_IMAGE;Y_IMAGE\n1.041,5;2").pixels.tolist() == [[1040.5, 1]]


def test_a_name_may_begin_with_a_hash_and_a_comment_may_look_like_a_row(read):
    found = read("name,X_IMAGE,Y_IMAGE\n#1a,31.5,27\n# b,5,5\n#2,100,50.25")
    assert found.pixels == pytest.approx(POINTS)
    assert found.notices == ("Nova left out 1 row commented out with #.",)
    assert len(read("X_IMAGE,Y_IMAGE\n#5,5\n6,6")) == 1


@pytest.mark.parametrize("ending", ["\n", "\r", "\r\n"])
def test_the_limit_on_rows_holds_with_any_line_ending_and_before_they_are_read(read, monkeypatch, ending):
    monkeypatch.setattr(cells, "MOST_ROWS", 10)
    assert len(read(ending.join(["X_IMAGE,Y_IMAGE", *["1,1"] * 10]))) == 10
    for body in (["1,1"] * 11, ["1,1,1"] * 3000):
        with pytest.raises(NovaError, match="limit of 10"):
            read(ending.join(["X_IMAGE,Y_IMAGE", *body]))


def test_the_limit_on_size_holds_after_unpacking(read, monkeypatch):
    monkeypatch.setattr(tables, "LARGEST_FILE", 1000)
    with pytest.raises(NovaError, match="larger than the limit"):
        read(gzip.compress(b" " * 2000))


def test_an_astropy_table_keeps_its_other_columns_and_its_blank_rows():
    found = read_positions(Table({"RA": MaskedColumn([1.0, 2], mask=[0, 1]), "Dec": [3.0, 4], "Gmag": ["12.5", "--"]}))
    assert found.sky[0].separation(SkyCoord(1, 3, unit="deg")).arcsec < 1e-6
    assert np.isnan(found.sky.ra[1])
    assert found.table.numbers(found.table.find("phot_g_mean_mag", "gmag")) == pytest.approx(
        [12.5, np.nan], nan_ok=True
    )
