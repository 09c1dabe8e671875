import numpy as np
import pytest
from skies import write_image

import nova_engine as nova

HEADER = "image,X_IMAGE,Y_IMAGE,verdict\n"
CLEAN = HEADER + "stars.fits,31.5,27,source\nstars.fits,100,50.25,reject\n"


def imported(project, text):
    path = project.folder / "labels.csv"
    path.write_bytes(text.encode())
    return nova.import_labels(project, path)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN + "stars.fits,60,60,\n",
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".5", ",5").replace(".25", ",25"),
        "Night of 3 May,,,\n\n" + CLEAN.replace("source\n", "Source\n,,,\n# checked\n").replace("X_IMAGE", "x_image"),
        'verdict,note,Y_IMAGE,X_IMAGE,image\nsource,"a, b",27,31.5,stars\nreject,"a\nb",50.25,100,C:\\d\\stars.fits',
    ],
)
def test_a_table_as_people_save_it_gives_the_same_labels(project, text):
    assert imported(project, text) == 2
    labels = project.labels.on(1)
    assert (labels.sources.tolist(), labels.rejections.tolist()) == ([[30.5, 26]], [[99, 49.25]])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("#REF!,1,1,source", "no image '#REF!'"),
        ("other.fits,1,1,source", "no image 'other.fits'"),
        ("stars.fits,one,1,source", "X_IMAGE 'one' is not a number"),
        ("stars.fits,1,nan,source", "is no position"),
        ("stars.fits,1,200,source", "lies off stars.fits, which is 224 x 160"),
        ("stars.fits,1,1,maybe", "'maybe' is neither"),
        ("stars.fits,1,,source", "no value for Y_IMAGE"),
        ("stars.fits,1,5,1,5,source", "6 values for 4 columns"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_imported(project, row, cause):
    with pytest.raises(nova.NovaError, match=f"line 4: .*{cause}"):
        imported(project, CLEAN + row)
    assert project.labels.counts() == {}


def test_a_name_that_no_class_can_have_is_refused_with_its_line(project):
    with pytest.raises(nova.NovaError, match="line 3: A class's name"):
        imported(project, f"X_IMAGE,Y_IMAGE,class\n5,5,disc\n9,9,{'long' * 20}")


def test_an_import_is_one_undo_step_and_a_repeat_adds_nothing(project):
    assert (imported(project, CLEAN), imported(project, CLEAN)) == (2, 0)
    project.labels.undo()
    assert project.labels.counts() == {}


def test_missing_columns_are_named(project):
    with pytest.raises(nova.NovaError, match="image, X_IMAGE, Y_IMAGE, verdict"):
        imported(project, "x,y\n1,2\n")


def test_a_comma_that_could_mark_thousands_is_refused(project, tmp_path):
    project.add_images([write_image(tmp_path / "wide.fits", np.ones((4, 2000)))])
    with pytest.raises(nova.NovaError, match=r"could be 1040 or 1\.04"):
        imported(project, HEADER + 'wide.fits,"1,040",2,source')


def test_an_accent_in_a_files_name_matches_however_it_is_encoded(project, tmp_path):
    project.add_images([write_image(tmp_path / "M\u00fcller.fits", np.ones((9, 9)))])
    assert imported(project, HEADER + "Mu\u0308ller.fits,2,2,source") == 1
