import os
import uuid
from pathlib import Path

import pytest
import sqlalchemy as sa
from hypothesis import HealthCheck, settings

from refold.store.database import Database

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
POSTGRES = os.environ.get("REFOLD_TEST_POSTGRES")


def pytest_addoption(parser):
    parser.addoption(
        "--kills", type=int, default=8, help="how often tests/faults kills a writer, on each store"
    )


@pytest.fixture(autouse=True)
def scratch_home(tmp_path_factory, monkeypatch):
    """No test may see the real home folder, a real key or a real store."""
    home = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "OPENAI_", "CLAUDE_", "CODEX_", "REFOLD_", "XDG_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    # Or each process that masks a key would spend three seconds on compiling the scanner's rules.
    monkeypatch.setenv("KF_RULE_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "rules"))
    return home


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public data sets are not beside the checkout, in ../shared/data")
    return SHARED_DATA


@pytest.fixture
def postgres_url():
    """An empty database. A server that is named but unusable fails the test."""
    if POSTGRES is None:
        pytest.skip("REFOLD_TEST_POSTGRES does not name a server")
    url, name = sa.make_url(POSTGRES), f"test_{uuid.uuid4().hex}"
    server = sa.create_engine(url.set(drivername="postgresql+psycopg"), isolation_level="AUTOCOMMIT")
    with server.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        yield url.set(database=name).render_as_string(hide_password=False)
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
    server.dispose()


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path):
    """Of a new store. A test that asks for it runs on both kinds."""
    return tmp_path / "store.db" if request.param == "sqlite" else request.getfixturevalue("postgres_url")


@pytest.fixture
def database(location):
    database = Database(location)
    yield database
    database.close()
