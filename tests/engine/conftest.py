import pytest
import torch
from click.testing import CliRunner

from nova_napari.cli import main


@pytest.fixture(autouse=True)
def seeded_weights():
    torch.manual_seed(0)


@pytest.fixture
def nova(tmp_path, monkeypatch):
    """Runs a command in the test's folder."""
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        result = CliRunner().invoke(main, command, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
