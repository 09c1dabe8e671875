import re
from pathlib import Path

from nova_engine.catalog.table import COLUMNS
from nova_engine.workflows.simulate import simulate
from nova_napari.cli import main

DOCS = Path(__file__).parents[1] / "docs"


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulate(tmp_path / "field.fits", "survey", 192, seed=1)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (DOCS / "python.md").read_text(), re.DOTALL):
        exec(example, names)
    assert (tmp_path / "catalogues/field.cat.fits").exists()


def test_every_command_and_column_is_documented():
    assert [name for name in main.commands if f"`nova {name}" not in (DOCS / "commands.md").read_text()] == []
    assert [name for name in COLUMNS if f"`{name}`" not in (DOCS / "conventions.md").read_text()] == []
