"""The bill of an outage outlasts the process that ran it up."""

import pytest

from refold import Refold
from refold.store import backlog
from refold.store.schema import passes
from tests.faults import outages
from tests.faults.support import count, is_billed_once, read_file


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store.db"


def through_an_outage(new_agent, store, calls=2, **options):
    agent = new_agent(store, **options)
    read_file(agent, 5)
    with outages.sqlite_read_only(store):
        for _ in range(calls):
            agent.ask(extra_headers={"x-refold-session": "chat of MRN-7"})
            agent.history.append({"role": "user", "content": "Go on."})
    return agent


def waiting(home):
    return [path for path in home.rglob("*") if path.is_file()]


def test_the_next_process_writes_what_a_killed_one_left(new_agent, store, scratch_home):
    agent = through_an_outage(new_agent, store, redact=lambda text: text.replace("MRN-7", "a patient"))
    files = waiting(scratch_home)
    assert [path.stat().st_mode & 0o077 for path in files] == [0, 0]
    assert not any(b"MRN-7" in path.read_bytes() or b"Go on" in path.read_bytes() for path in files)
    (files[0].parent / "cut-short.call").write_bytes(files[0].read_bytes()[:20])

    agent.restart()
    read_file(agent, 5)

    assert is_billed_once(agent)
    assert not waiting(scratch_home)


def test_without_a_disk_the_rows_wait_in_memory_until_the_close(new_agent, store, scratch_home):
    (scratch_home / ".local").write_text("not a folder")
    agent = through_an_outage(new_agent, store)
    agent.refold.close()
    assert is_billed_once(agent)


def test_it_is_bounded_and_says_so(new_agent, store, monkeypatch, caplog):
    monkeypatch.setattr(backlog, "MOST_CALLS", 2)
    agent = through_an_outage(new_agent, store, calls=3)
    assert caplog.text.count("the ledger will lack this one") == 1
    read_file(agent, 5)
    assert count(agent.refold, passes) == 4


@pytest.mark.parametrize("on_this_machine", [True, False])
def test_an_erased_scopes_rows_do_not_come_back(new_agent, store, scratch_home, monkeypatch, on_this_machine):
    agent = through_an_outage(new_agent, store, scope="ann")
    if not on_this_machine:
        monkeypatch.setenv("HOME", str(store.parent))
    with Refold(store, clock=agent.clock) as other:
        other.forget_scope("ann")
    assert bool(waiting(scratch_home)) is not on_this_machine

    agent.refold.engine.memory.backlog.catch_up()

    assert count(agent.refold, passes) == 0
    assert not waiting(scratch_home)
