"""A clock that steps back."""

import pytest

from tests.exchange.support import extends
from tests.faults.support import is_archived, is_billed_once

DAY = 86_400


@pytest.mark.parametrize("step", [60, 400 * DAY])
def test_a_session_keeps_its_window_and_its_order(tmp_path, new_agent, step):
    agent = new_agent(tmp_path / "store.db")
    agent.work_through_folds(1)
    sent = agent.sent
    agent.clock.now -= step
    agent.work()
    assert extends(agent.sent, sent)
    agent.work_through_folds(1)

    [session] = agent.refold.sessions()
    assert len(agent.refold.calls(session)) == len(agent.standin.calls)
    assert is_archived(agent.refold, agent.history[:-1])
    assert is_billed_once(agent)
    assert agent.standin.refused == []


def test_a_correction_is_never_older_than_what_it_replaces(location, new_agent):
    agent = new_agent(location)
    refold, written = agent.refold, agent.clock.now
    old = refold.remember("We deploy on Tuesdays.")
    agent.clock.now -= DAY
    new = refold.correct(old, "We deploy on Thursdays.")

    assert refold.records() == refold.records(as_of=written) == [new]
    assert [hit.ref for hit in refold.recall("deploy")] == [new.id]
    assert [version.at for version in refold.history(new)] == [written, written]
    assert refold.forget(new).records == 2
    assert refold.remember("We deploy on Tuesdays.").current


def test_what_is_now_in_the_future_is_not_pruned(location, new_agent):
    agent = new_agent(location)
    agent.work(2)
    agent.clock.now -= 400 * DAY
    assert agent.refold.engine.memory.prune(older_than=DAY, max_bytes=1).sessions == 0
