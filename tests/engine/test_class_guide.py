import re
from pathlib import Path

from nova_engine.simulation.files import simulate

GUIDE = Path(__file__).parents[2] / "docs/classes.md"


def test_the_guide_to_teaching_a_kind_of_object_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulate(tmp_path / "field.fits", "survey", 256, seed=1)
    [example], names = re.findall(r"```python\n(.*?)```", GUIDE.read_text(encoding="utf-8"), re.DOTALL), {}
    exec(example, names)
    assert 0 < len(names["edge_on"]) < len(names["galaxies"])
    assert len(names["alike"]) == len(names["doubtful"]) == 5
