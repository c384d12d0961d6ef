import os

import pytest

from refold import Refold
from refold.replay.standin import StandIn
from tests.hosts import errand


@pytest.fixture
def standin(scratch_home, monkeypatch):
    """On loopback, where every client will look for its provider. Nothing may go anywhere else."""
    for name in [
        name for name in os.environ if name.startswith(("LANGSMITH_", "LANGCHAIN_", "LOGFIRE_", "OTEL_"))
    ]:
        monkeypatch.delenv(name)
    provider = StandIn(errand.script())
    with provider.serve() as url:
        for name, value in {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "dummy",
            "OPENAI_BASE_URL": f"{url}/v1",
            "OPENAI_API_KEY": "dummy",
            "LANGSMITH_TRACING": "false",
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
        }.items():
            monkeypatch.setenv(name, value)
        yield provider


@pytest.fixture
def rf(tmp_path, standin):
    with Refold(tmp_path / "store.db", policy=errand.POLICY) as refold:
        yield refold


@pytest.fixture
def reports(rf):
    heard = []
    rf.engine.listeners.append(heard.append)
    return heard
