import re
from pathlib import Path

from nova_engine.catalog.columns import COLUMNS
from nova_engine.simulation.files import simulate
from nova_engine.training.config import read_config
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
    assert [name for name in COLUMNS if f"`{name}`" not in (DOCS / "catalogue.md").read_text()] == []


def test_every_link_leads_to_a_file():
    pages = [*DOCS.glob("*.md"), DOCS.parent / "README.md"]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert [link for page, link in links if not (page.parent / link).exists()] == []


def test_the_example_configuration_is_valid(tmp_path):
    [example] = re.findall(r"```toml\n(.*?)```", (DOCS / "training.md").read_text(), re.DOTALL)
    (tmp_path / "example.toml").write_text(example)
    assert not read_config(tmp_path / "example.toml").architecture.slem
