"""Nova as a user gets it: built and installed outside the checkout. Its dependencies are this environment's."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SHIPPED = ["nova_engine", "nova_napari", "resources", "napari.yaml", "pyproject.toml", "README.md"]
CHECK = """
import npe2, nova_engine, nova_napari
from nova_engine.network.model_paths import bundled_model
plugins = npe2.PluginManager.instance()
plugins.discover()
manifest = plugins.get_manifest("napari-nova")
paths = manifest._source_file, nova_engine.__file__, nova_napari.__file__, bundled_model()
print(manifest.display_name, *paths, sep="\\n")
"""


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_the_plugin_is_listed_and_detects(tmp_path, image, way):
    (source := tmp_path / "source").mkdir()
    for name in SHIPPED:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    pip, site = (sys.executable, "-m", "pip"), tmp_path / "site"
    if way == "wheel":
        run(*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, source)
        [requirement] = tmp_path.glob("*.whl")
    else:
        for step in ("init", "add .", "-c user.name=test -c user.email=test@example.org commit --no-gpg-sign -m test"):
            run("git", *step.split(), cwd=source)
        requirement = f"git+{source.as_uri()}"
    run(*pip, "install", "--no-deps", "--no-build-isolation", "--target", site, requirement)

    elsewhere = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    name, *paths = run(sys.executable, "-c", CHECK, **elsewhere).splitlines()
    assert name == "Nova"
    assert [path for path in paths if not Path(path).is_relative_to(site)] == []
    for package in ("nova_engine", "nova_napari"):
        modules = [{path.relative_to(top) for path in (top / package).rglob("*.py")} for top in (ROOT, site)]
        assert modules[0] == modules[1]
    run(site / "bin/nova", "init", "project", image, **elsewhere)
    assert run(site / "bin/nova", "detect", image, "-o", "out", **elsewhere).endswith(": 6 sources\n")
