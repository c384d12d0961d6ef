import pytest
from typer.testing import CliRunner

from refold.cli.app import app


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "project" / ".git").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


@pytest.fixture
def command(store):
    """Runs `refold` in this process, and returns what it printed."""

    def run(*arguments):
        result = CliRunner().invoke(app, arguments, env={"REFOLD_STORE": str(store)}, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run
