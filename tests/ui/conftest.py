import shutil

import pytest
from starlette.testclient import TestClient

from refold.memory.service import Memory
from refold.store.database import Database
from refold.ui.app import create_app
from tests.ui.agent import Agent
from tests.ui.visitor import ORIGIN, TOKEN, Visitor


@pytest.fixture(scope="session")
def migrated(tmp_path_factory):
    database = Database(tmp_path_factory.mktemp("migrated") / "store.db")
    with database.read():
        pass
    database.close()
    return database.path


@pytest.fixture
def store(migrated, tmp_path):
    return shutil.copy(migrated, tmp_path / "store.db")


@pytest.fixture
def new_agent(store):
    agents = []

    def new(*arguments, store=store, **options):
        agents.append(Agent(store, *arguments, **options))
        return agents[-1]

    yield new
    for agent in agents:
        agent.refold.close()


@pytest.fixture
def visitor(store):
    memory = Memory(Database(store))
    with TestClient(create_app(memory, TOKEN), base_url=ORIGIN) as client:
        yield Visitor(client)
    memory.close()
    memory.database.close()
