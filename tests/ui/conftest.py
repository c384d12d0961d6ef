import shutil
from contextlib import ExitStack

import pytest
from starlette.testclient import TestClient

from refold.memory.service import Memory
from refold.store.database import Database
from refold.ui.app import create_app
from refold.ui.server import Inspector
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


@pytest.fixture(scope="module")
def browser():
    pytest.importorskip("playwright", reason="the playwright package is not installed")
    from tests.ui.browser import CHROMIUM, chromium

    if not CHROMIUM:
        pytest.skip("there is no chromium on PATH")
    with chromium() as browser:
        yield browser


@pytest.fixture
def inspect(browser, store):
    """Opens the inspector. The test fails if a page asks for anything elsewhere, or the browser complains."""
    faults = []

    def opened(location=store, **device):
        url = stack.enter_context(stack.enter_context(Inspector(location)).in_background())
        page = stack.enter_context(browser.new_context(**device)).new_page()
        page.set_default_timeout(15_000)
        page.on("request", lambda sent: sent.url.startswith(url.partition("?")[0]) or faults.append(sent))
        page.on("console", lambda message: faults.append(message.text))
        page.goto(url)
        return page

    with ExitStack() as stack:
        yield opened
    assert faults == []
