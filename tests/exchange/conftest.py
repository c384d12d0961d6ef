from functools import partial

import pytest

from tests.exchange.support import Agent


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture
def new_agent(store):
    return partial(Agent, store)


@pytest.fixture
def agent(new_agent):
    return new_agent()


@pytest.fixture(params=[False, True], ids=["plain", "streamed"])
def either_agent(request, new_agent):
    return new_agent(stream=request.param)


@pytest.fixture(autouse=True)
def no_swallowed_faults(request, caplog):
    """refold survives its own faults, so a test would not otherwise notice one."""
    yield
    if "expect_faults" not in request.fixturenames:
        assert not [
            record.exc_text or record.message for record in caplog.get_records("call") if record.exc_info
        ]


@pytest.fixture
def expect_faults():
    """Asked for by tests that make refold fail on purpose."""
