"""While the store is out of order nothing unarchived is dropped, and afterwards all catches up."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import anthropic
import pytest

from refold import StoreError
from tests.exchange.support import Agent, file_text
from tests.faults import outages
from tests.faults.support import WINDOW, is_archived, is_billed_once, read_file, restart

OUTAGES = [
    outages.sqlite_full,
    outages.sqlite_read_only,
    outages.sqlite_locked,
    outages.sqlite_damaged,
    outages.postgresql_locked,
    outages.postgresql_read_only,
]


def work_until_refused(agent):
    first = agent.files_read
    for _ in range(10):
        try:
            read_file(agent)
        except anthropic.APIStatusError as error:
            return error
        assert all(file_text(number, 200) in agent.window for number in range(first, agent.files_read))
    raise AssertionError("the window never filled")


def live_through(outage, store, agent, *, restarts=False):
    """A session of three times the window meets the outage, fills its window, and is told to retry."""
    kept = agent.refold.remember("We deploy on Tuesdays.")
    while agent.files_read * 3_900 < 3 * WINDOW:
        read_file(agent)
    agent.refold.recall("indexing is done by now")
    with outage(store) as cause:
        if restarts:
            restart(agent)
        error = work_until_refused(agent)
        assert (error.status_code, error.response.headers["retry-after"]) == (503, "2")
        assert cause in error.message
        with pytest.raises(StoreError, match=cause):
            for number in range(20):  # a full store may have a few free pages
                agent.refold.remember(f"Long note {number}: {os.urandom(1_900).hex()}")

    folds, refused = len(agent.folds), len(agent.standin.refused)
    read_file(agent)
    read_file(agent)
    assert len(agent.folds) > folds
    assert len(agent.standin.refused) == refused
    assert not agent.reports[-1].store_failed
    assert is_archived(agent.refold, agent.history[:-1])
    assert is_billed_once(agent)
    assert agent.refold.history(kept) == [kept]
    hits = agent.refold.recall(f"part{agent.files_read - 3}.py")
    assert any(f"numbered {agent.files_read - 3}," in hit.text for hit in hits)


@pytest.mark.parametrize("restarts", [False, True], ids=["running", "started meanwhile"])
@pytest.mark.parametrize("outage", OUTAGES)
def test_a_long_session_lives_through_an_outage(outage, restarts, new_agent, tmp_path, request):
    store = (
        request.getfixturevalue("postgres_url") if "postgres" in outage.__name__ else tmp_path / "store.db"
    )
    live_through(outage, store, new_agent(store, provider={"window": WINDOW}), restarts=restarts)


def on_a_small_disk(folder):
    store = Path(folder, "store.db")
    live_through(outages.disk_full, store, Agent(store, provider={"window": WINDOW}, scope="team"))


def test_a_disk_that_really_fills(tmp_path, request):
    private = ["unshare", "--mount", "--map-root-user"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"], capture_output=True).returncode:
        pytest.skip("this machine has no mount namespaces")
    mounted = ["sh", "-c", 'mount -t tmpfs -o size=16m tmpfs "$0" && exec "$@"', tmp_path]
    code = "import sys, tests.faults.test_outages as test; test.on_a_small_disk(sys.argv[1])"
    command = [*private, *mounted, sys.executable, "-c", code, tmp_path]
    done = subprocess.run(command, cwd=request.config.rootpath, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_postgresql_crashes_and_restarts(own_postgres, new_agent):
    @contextmanager
    def stopped(url):
        own_postgres.control("stop", "--mode", "immediate")
        yield "connection"
        own_postgres.control("restart")  # unlike "start", this keeps the port

    agent = new_agent(own_postgres.url, provider={"window": WINDOW})
    live_through(stopped, own_postgres.url, agent)

    own_postgres.control("restart")
    read_file(agent)
    assert not agent.reports[-1].store_failed
