from contextlib import closing

import pytest

from refold.memory.scoped import ScopedMemory
from refold.memory.service import Memory
from refold.store.database import Database
from tests.memory.support import Clock


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """The bytes of a new SQLite store. Copying them is quicker than running the migrations."""
    with closing(Database(tmp_path_factory.mktemp("empty") / "store.db")) as database, database.read():
        pass
    return database.path.read_bytes()


@pytest.fixture
def memory(database, clock, empty_store):
    if database.path:
        database.path.write_bytes(empty_store)
    memory = Memory(database, clock)
    yield memory
    memory.close()


@pytest.fixture
def acme(memory):
    return ScopedMemory(memory, "acme")
