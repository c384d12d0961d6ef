import os
import subprocess
from pathlib import Path

import psycopg
import pytest

from refold.store import database
from tests.exchange.support import Agent


@pytest.fixture(autouse=True)
def short_lock_wait(monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT_SECONDS", 0.2)


@pytest.fixture
def new_agent():
    """Closes what it has opened, so that a test's database can be dropped."""
    agents = []

    def new(store, *policy, **options):
        agents.append(Agent(store, *policy, **{"scope": "team", **options}))
        return agents[-1]

    yield new
    for agent in agents:
        agent.refold.close()


class OwnServer:
    def __init__(self, url):
        self.url = url
        with psycopg.connect(url) as connection:
            self._data = Path(connection.execute("SHOW data_directory").fetchone()[0])
            [programs] = connection.execute("SELECT setting FROM pg_config WHERE name = 'BINDIR'").fetchone()
        self._pg_ctl = Path(programs, "pg_ctl")

    def control(self, *arguments):
        command = [self._pg_ctl, *arguments, "--pgdata", self._data, "--log", self._data.with_name("log")]
        owner = self._data.owner() if os.geteuid() == 0 else None
        subprocess.run(command, user=owner, cwd=self._data, check=True, capture_output=True)


@pytest.fixture
def own_postgres(postgres_url, request):
    """A server that the test may stop. It runs wherever the other PostgreSQL tests do."""
    script = request.config.rootpath / "scripts" / "with-postgres"
    command = [script, "sh", "-c", 'echo "$REFOLD_TEST_POSTGRES"; cat']
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as keeper:
        yield OwnServer(keeper.stdout.readline().strip())
