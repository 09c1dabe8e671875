import csv
import subprocess
import sys

import numpy as np
import pytest
from astropy.table import Table
from skies import STARS, distances, positions, star_field, write_image

from nova_engine.project.labels import Label, Verdict


def test_the_whole_loop_with_no_display(nova, image, tmp_path):
    nova("detect stars.fits -o first")
    assert distances(STARS.centres, positions(Table.read("first/stars.cat.fits", hdu=1))).max() < 0.2
    nova("init p stars.fits")
    queue = list(csv.DictReader(nova("queue p -n 3").stdout.splitlines()))
    assert [list(row)[:3] for row in queue] == [["image", "X_IMAGE", "Y_IMAGE"]] * 3

    (tmp_path / "labels.csv").write_text(
        "image,X_IMAGE,Y_IMAGE,verdict\nstars.fits,31,27,reject\nstars.fits,82,51,source"
    )
    nova("import-labels p labels.csv")
    nova("retrain p --steps 3")
    nova("detect stars.fits -o second --project p")
    nova("export p -o third")
    first, second, third = (Table.read(f"{folder}/stars.cat.fits") for folder in ("first", "second", "third"))
    assert first.meta["MODELSUM"] != second.meta["MODELSUM"] == third.meta["MODELSUM"]
    assert (len(second), len(third)) == (6, 5)
    assert nova("roll-back p").stdout.endswith("nova-compact.safetensors\n")
    assert [line[:5] for line in nova("models p").stdout.splitlines()[:2]] == ["* 0  ", "  1  "]
    nova("export-model p m.safetensors --number 1")
    nova("use-model p m.safetensors")
    assert "* 2" in nova("models p").stdout
    assert "aperture: 8.0" in nova("settings p --aperture 8").stdout
    assert nova("undo p").stdout == "Undid: import of labels.csv\n"
    assert nova("redo p").stdout == "Redid: import of labels.csv\n"


def test_candidates_and_simulations(nova):
    nova("simulate -o sim --kind crowded --size 128")
    nova("candidates sim/crowded-00.fits -o sim")
    truth = Table.read("sim/crowded-00.truth.csv")
    found = positions(Table.read("sim/crowded-00.sep.fits"))
    assert (distances(found, truth["x", "y"].to_pandas().to_numpy()) < 1.5).mean() > 0.8


def test_a_pretrained_model_can_be_used(nova, image):
    nova("pretrain m.safetensors --steps 2")
    assert nova("detect stars.fits -o out --model m.safetensors").stdout.endswith("stars.cat.fits: 0 sources\n")


def test_a_catalogue_never_replaces_an_input(nova, image, tmp_path):
    before = write_image(tmp_path / "stars.cat.fits", star_field(STARS)).read_bytes()
    nova("detect stars.fits stars.cat.fits -o .", status=1)
    assert (tmp_path / "stars.cat.fits").read_bytes() == before


def test_a_name_that_looks_like_a_formula_stays_text_and_imports_again(nova, tmp_path):
    write_image(tmp_path / "=1+1.fits", star_field(STARS))
    nova("init p =1+1.fits")
    header, row = nova("queue p -n 1").stdout.splitlines()
    assert row.startswith("./=1+1.fits,")
    (tmp_path / "answers.csv").write_text(f"{header},verdict\n{row},source")
    assert nova("import-labels p answers.csv").stdout == "New labels: 1\n"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("detect absent.fits -o out", "no such file"),
        ("detect stars.fits -o out --device abacus", "no device 'abacus'"),
        ("detect stars.fits -o out --threshold 50", "from 0 to 1"),
        ("detect stars.fits -o out --hdu 3", "HDU 3 is not an image"),
        ("detect stars.fits -o out --model stars.fits", "not a Nova model"),
        ("detect stars.fits -o stars.fits", "exists"),
        ("roll-back project", "none before it"),
        ("use-model project 4", "no model 4"),
        ("use-model project stars.fits", "not a Nova model"),
        ("export-model project stars.fits", "is no model file"),
        ("export-labels project stars.fits", "is an image"),
        ("export project -o out --format pdf", "no format 'pdf'"),
        ("detect stars.fits -o out --gain -1", "gain: input should be greater than 0"),
        ("train . -o out", "no image has labels"),
        ("train . -o out --config fast", "neither a file nor"),
        ("retrain project", "no labels"),
        ("export nowhere -o out", "not a Nova project"),
        ("import-labels project absent.csv", "absent.csv"),
        ("init project stars.fits", "already"),
        ("gui absent.fits", "no such file"),
    ],
)
def test_a_refusal_is_one_plain_line(nova, project, command, cause):
    [line] = nova(command, status=1).stderr.splitlines()
    assert cause in line


def test_commands_that_run_no_model_import_neither_torch_nor_qt(nova, project):
    nova("queue project")
    project.labels.add([Label(1, 5, 5, Verdict.SOURCE)], "a click")
    script = (
        "import sys; from nova_napari.cli import main\n"
        "for command in ('--help', 'init p stars.fits', 'queue project', 'undo project', 'export-labels p l.csv'):\n"
        "    main(command.split(), standalone_mode=False)\n"
        "sys.exit(' '.join({'torch', 'qtpy', 'napari'} & set(sys.modules)) or 0)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_every_command_that_reads_a_cube_says_which_plane(nova, tmp_path):
    write_image(tmp_path / "cube.fits", np.stack([star_field(STARS)] * 2), wcs=False)
    for command in ("detect cube.fits -o out", "init p cube.fits", "export p -o out"):
        assert "the first is used" in nova(command).stderr
