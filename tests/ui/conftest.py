import pytest

from tests.search.conftest import postgres_url  # noqa: F401
from tests.ui.agent import Agent


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture
def new_agent(store):
    agents = []

    def new(*arguments, store=store, **options):
        agents.append(Agent(store, *arguments, **options))
        return agents[-1]

    yield new
    for agent in agents:
        agent.refold.close()
