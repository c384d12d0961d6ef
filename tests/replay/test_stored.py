"""Replaying the sessions of refold's own store."""

import json

import pytest

from refold import InvalidInput, Policy
from refold.replay.stored import StoredSession, read_stored
from tests.audit.logs import refold
from tests.exchange.support import IGNORES_THINKING, TASK, Agent, image, recall


@pytest.fixture
def store(tmp_path):
    return tmp_path / "refold.db"


def test_a_stored_session_is_what_the_client_sent(store):
    agent = Agent(store)
    agent.use("run", {"command": "make"}, [{"type": "text", "text": "no rule"}, image()], failed=True)
    agent.work_through_folds(1)
    agent.clock.now += 900
    agent.ask(recall(query="make"), "It failed.")
    session = agent.refold.sessions()[0]
    transcript = read_stored(StoredSession(str(store), session.id))
    assert [call.time for call in transcript.calls] == [call.at for call in agent.refold.calls(session)]
    assert ([typed.text for typed in transcript.typed], len(transcript.failures)) == ([TASK], 1)
    assert transcript.messages[2]["content"][0]["content"][1] == image()
    assert "refold_recall" not in json.dumps(transcript.messages)


def test_replaying_a_store_gives_about_its_true_bill_and_leaves_it_as_it_was(store, monkeypatch):
    agent = Agent(store, Policy(shadow=True), model=IGNORES_THINKING, scope="shop/ann")
    agent.work(25, cache_control={"type": "ephemeral"})
    before = agent.refold.sessions()
    monkeypatch.setenv("REFOLD_STORE", str(store))
    for source in ([store], ["--ledger", "--scope", "shop"]):
        (played,) = json.loads(refold("replay", *source, "--ceiling", 16_000, "--json").stdout)["files"]
        assert (played["path"], played["calls"]) == (before[0].id, 25)
        assert played["managers"]["no manager"]["bill"] == pytest.approx(before[0].dollars, rel=0.05)
        assert played["managers"]["refold"]["peak_window"] <= 16_000
    assert agent.refold.sessions() == before
    for options, message in [(["--store", store], "name another"), (["--scope", "blog"], "no session")]:
        with pytest.raises(InvalidInput, match=message):
            refold("replay", store, *options)
