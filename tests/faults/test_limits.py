"""Input far past a limit is refused, or cut, before any work that grows with it."""

import tracemalloc
from contextlib import contextmanager

import pytest

from refold import InvalidInput, Refold, StoreError
from refold.memory import inputs
from refold.replay.standin import tool_call

HUGE = "walrus tusk " * 4_000_000


@contextmanager
def little_memory():
    """Any copy of the input, or any pass that splits it, would take far more."""
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < len(HUGE) / 10
    finally:
        tracemalloc.stop()


@pytest.fixture
def refold(tmp_path):
    with Refold(tmp_path / "store.db", "team") as refold:
        refold.remember("A walrus sleeps.")
        yield refold


@pytest.mark.parametrize(
    "misuse",
    [
        lambda refold, record: refold.remember(HUGE),
        lambda refold, record: refold.remember("Short.", HUGE),
        lambda refold, record: refold.remember("Short.", quote=HUGE),
        lambda refold, record: refold.remember("Short.", scope=HUGE),
        lambda refold, record: refold.correct(record, HUGE),
        lambda refold, record: refold.correct(record, "Short.", reason=HUGE),
        lambda refold, record: refold.read(HUGE),
        lambda refold, record: refold.forget_session(HUGE),
        lambda refold, record: refold.recall("walrus", since=HUGE),
        lambda refold, record: refold.recall("walrus", limit=inputs.MAX_HITS + 1),
    ],
)
def test_oversized_input_is_refused_and_changes_nothing(refold, misuse):
    before = refold.records()
    with little_memory(), pytest.raises(InvalidInput) as raised:
        misuse(refold, before[0])
    assert len(str(raised.value)) < 300
    assert refold.records() == before


def test_a_record_may_be_as_long_as_the_limit(refold):
    assert refold.remember(HUGE[: inputs.MAX_RECORD_CHARACTERS]).current
    with pytest.raises(InvalidInput, match="4,001 characters, and the limit is 4,000"):
        refold.remember(HUGE[: inputs.MAX_RECORD_CHARACTERS + 1])


def test_a_huge_query_is_cut_and_answered(refold):
    with little_memory():
        assert [hit.text for hit in refold.recall(HUGE)] == ["A walrus sleeps."]


def test_a_model_that_writes_too_much_is_told_the_limit(tmp_path, new_agent):
    agent = new_agent(tmp_path / "store.db")
    agent.ask(tool_call("refold_remember", {"text": HUGE[:6_000]}), "Sorry.")
    assert "the limit is 4,000" in agent.window
    assert agent.refold.records() == []


@pytest.mark.parametrize(
    "location", ["mysql://ann:hunter2@db/x", "postgresql://ann:hunter2@db:port/x", "://"]
)
def test_a_location_that_is_no_store_gets_a_clear_error(location):
    with pytest.raises(StoreError, match="a file path or a postgresql:// URL") as raised:
        Refold(location, "team").records()
    assert "hunter2" not in str(raised.value)
