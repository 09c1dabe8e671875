import ast
import inspect
import re
from pathlib import Path

import nova_engine as nova
from nova_engine.catalog.columns import COLUMNS
from nova_engine.simulation.files import simulate
from nova_engine.training.config import read_config
from nova_napari.cli import main

DOCS = Path(__file__).parents[1] / "docs"


def run_examples(page, folder, monkeypatch):
    monkeypatch.chdir(folder)
    simulate(folder / "field.fits", "survey", 192, seed=1)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL):
        exec(example, names)
    return names


def test_the_python_examples_run(tmp_path, monkeypatch):
    run_examples("python.md", tmp_path, monkeypatch)
    assert (tmp_path / "catalogues/field.cat.fits").exists()


def test_the_example_for_sextractor_users_runs(tmp_path, monkeypatch):
    names = run_examples("sextractor.md", tmp_path, monkeypatch)
    assert 0 < len(names["stars"]) < len(names["catalog"])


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


def test_every_documented_signature_is_true(project):
    calls = re.findall(
        r"`([\w.]+)\(([^`]*)\)`", "".join(re.findall(r"^\| `.*", (DOCS / "python.md").read_text(), re.M))
    )
    calls = [(name, arguments) for name, arguments in calls if not name.startswith(".")]
    assert len(calls) > 20
    for name, arguments in calls:
        actual = inspect.signature(eval(name, {key: getattr(nova, key) for key in nova.__all__} | {"project": project}))
        documented = [each for each in re.split(r", ", arguments) if each and each != "..."]
        for text, parameter in zip(documented, actual.parameters.values(), strict=False):
            key, _, default = text.partition("=")
            assert (key, parameter.kind) == (parameter.name, parameter.POSITIONAL_OR_KEYWORD), name
            assert parameter.default == (ast.literal_eval(default) if default else parameter.empty), name
        assert len(documented) <= len(actual.parameters), name


def test_every_public_function_describes_its_parameters():
    functions = [each for name in nova.__all__ if inspect.isfunction(each := getattr(nova, name))]
    assert [each.__name__ for each in functions if "Parameters\n" not in each.__doc__] == []


def test_every_link_leads_to_its_heading():
    for page in [*DOCS.glob("*.md"), DOCS.parent / "README.md"]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)\)", page.read_text()):
            headings = re.findall(r"^#+ (.*)", (page.parent / file if file else page).read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], page
