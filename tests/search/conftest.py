import os
import uuid

import pytest
import sqlalchemy as sa

from refold.memory.search.index import Index
from refold.store.database import Database
from tests.search.logbook import Logbook

POSTGRES = os.environ.get("REFOLD_TEST_POSTGRES")


@pytest.fixture
def postgres_url():
    if not POSTGRES:
        pytest.skip("REFOLD_TEST_POSTGRES does not name a server")
    url, name = sa.make_url(POSTGRES), f"search_{uuid.uuid4().hex}"
    server = sa.create_engine(url.set(drivername="postgresql+psycopg"), isolation_level="AUTOCOMMIT")
    with server.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        yield url.set(database=name).render_as_string(hide_password=False)
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
    server.dispose()


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    location = tmp_path / "store.db" if request.param == "sqlite" else request.getfixturevalue("postgres_url")
    database = Database(location)
    yield database
    database.close()


@pytest.fixture
def index(database):
    index = Index(database)
    yield index
    index.close()


@pytest.fixture
def log(database):
    return Logbook(database)
