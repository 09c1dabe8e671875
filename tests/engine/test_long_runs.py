import json
import subprocess
import sys

import numpy as np
import pytest
from astropy.table import Table
from skies import STARS, star_field, write_image

import nova_engine
from nova_engine.pretraining import batches, pretrain
from nova_engine.training import loop, train
from nova_engine.training.config import COMPACT, PAPER, read_config

TINY = "steps = 6\n[architecture]\nwidths = [8, 16]\n[teacher]\ntau = 0.05\n"


@pytest.fixture
def data(tmp_path):
    for seed, name in enumerate(["train/a", "train/b", "test/c"]):
        write_image(tmp_path / f"data/{name}.fits", star_field(STARS, seed=seed))
        np.savetxt(tmp_path / f"data/{name}.txt", STARS.columns.T, header="6", comments="")
    (tmp_path / "tiny.toml").write_text(TINY)
    return tmp_path / "data"


def stop_at(limit):
    def progress(share, _):
        if share >= limit:
            raise InterruptedError

    return progress


def test_pretraining_resumes_exactly(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY", 2)
    monkeypatch.setattr(batches, "FIELDS_PER_ROUND", 8)

    def run(name, limit=2.0):
        pretrain.pretrain(tmp_path / name, 5, 0, "cpu", stop_at(limit))
        return (tmp_path / name).read_bytes()

    with pytest.raises(InterruptedError):
        run("resumed", 0.5)
    assert run("straight") == run("resumed")


def test_a_command_that_trains_ends_without_a_word_from_its_libraries(tmp_path):
    command = [sys.executable, "-m", "nova_napari", "pretrain", tmp_path / "model", "--steps", "1", "--device", "cpu"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stderr == ""


def test_training_resumes_exactly_and_only_as_the_same_run(data, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY", 4)

    def run(name, limit=2.0, removed=50):
        return train.train(data, tmp_path / name, tmp_path / "tiny.toml", 1, removed, "cpu", progress=stop_at(limit))

    with pytest.raises(InterruptedError):
        run("resumed", 0.8)
    with pytest.raises(nova_engine.NovaError, match="another set of labels"):
        run("resumed", removed=10)
    assert run("resumed").read_bytes() == run("straight").read_bytes()
    assert Table.read(tmp_path / "resumed/curves.csv")["step"].tolist() == [1, 2, 3, 4, 5, 6]


def test_a_loss_that_is_no_number_stops_the_loop_before_it_is_saved(tmp_path):
    checkpoint = loop.Checkpoint(tmp_path / "checkpoint", {}, {})
    with pytest.raises(nova_engine.NovaError, match="no longer a number at step 3"):
        loop.run_training(iter, lambda step: {"total": [1, 1, np.nan][step]}, 3, checkpoint=checkpoint)
    assert not checkpoint.path.exists()


def test_one_command_trains_and_scores(nova, data, tmp_path):
    nova("train data -o run --config tiny.toml --split 2 --remove 50")
    assert {path.name for path in (tmp_path / "run").iterdir()} == {
        "model.safetensors",
        "curves.csv",
        "curves.png",
        "evaluation.json",
        "evaluation.png",
    }
    assert "finished run" in nova("train data -o run --config tiny.toml", status=1).stderr
    report = json.loads(nova("evaluate data").stdout)
    assert (report["sources"], report["box"]["mAP"], report["ellipse"]["trivial"]) == (6, 100, 100)


def test_two_processes_under_torchrun_learn_from_different_batches(data, tmp_path):
    alone = train.train(data, tmp_path / "alone", tmp_path / "tiny.toml", device="cpu")
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    command = ["-m", "nova_napari", "train", "data", "-o", "both", "--config", "tiny.toml", "--device", "cpu"]
    result = subprocess.run(launcher + command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    first_losses = [Table.read(tmp_path / f"{run}/curves.csv")["total"][0] for run in ("alone", "both")]
    assert first_losses[0] == pytest.approx(first_losses[1], rel=1e-3)
    assert (tmp_path / "both/model.safetensors").read_bytes() != alone.read_bytes()


def test_a_file_changes_only_what_it_names(tmp_path):
    (path := tmp_path / "a.toml").write_text('base = "paper"\n[teacher]\ncvcm = false\n')
    assert read_config(path) == PAPER.replace(teacher={"cvcm": False})
    assert read_config(path).teacher.momentum == 0.9996 != COMPACT.teacher.momentum
    path.write_text("[teacher]\ntrust = 0.2\n")
    assert read_config(path).teacher.pseudo_source_weight == 0.2
    for text, cause in (
        ("[teacher]\ncvmc = false", "teacher.cvmc: there is no such setting"),
        ("steps = 0", "steps: input"),
        ("steps", "line 1"),
    ):
        path.write_text(text + "\n")
        with pytest.raises(nova_engine.NovaError, match=cause):
            read_config(path)


def test_the_papers_configuration_trains_and_detects(data, tmp_path):
    pytest.importorskip("torchvision", reason="needs the extra 'paper'")
    config = PAPER.replace(steps=3, imagenet=False, views={"side": 128, "other_crops": 0}, teacher={"burn_in": 0.4})
    detector = nova_engine.Detector(train.train(data, tmp_path / "run", config, device="cpu"), threshold=0)
    assert detector.model.network.architecture.levels[0].stride == 8
    assert np.isfinite(detector.catalog(data / "test/c.fits", photometry=None)["A_IMAGE"]).all()
