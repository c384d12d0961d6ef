import pytest

from refold.memory.search.index import Index
from tests.search.logbook import Logbook


@pytest.fixture
def index(database):
    index = Index(database)
    yield index
    index.close()


@pytest.fixture
def log(database):
    return Logbook(database)
