import pytest

from refold.errors import InvalidInput, NotFound
from refold.memory.pruning import Pruned
from tests.memory.support import DAY, START, Agent, add_blob, add_call, assistant, contents, rows_of, user


def test_idle_sessions_go_and_a_record_outlives_its_source(memory, acme, database, clock):
    old = Agent(memory, "acme", [user("We chose the heron library."), assistant("Fine.")])
    resumed = Agent(memory, "acme", [user("An egret.")])
    record = old.wrote("We use heron.", quote="chose the heron library")
    add_call(database, old.entries[-1], START, preamble="old")
    add_blob(database, "checkpoint", "acme", "[]", session=old.session)
    add_call(database, resumed.entries[-1], START + 29 * DAY)
    clock.now += 30 * DAY
    assert acme.recall("heron", kind="passage")

    before = contents(database)
    planned = memory.prune(7 * DAY, dry_run=True)
    assert contents(database) == before
    assert memory.prune(7 * DAY) == planned
    assert (planned.sessions, planned.entries) == (1, 2)
    assert {row["session"] for _, row in contents(database) if "kind" not in row} == {resumed.session, None}
    assert [row["id"] for row in rows_of(database, "blobs")] == ["preamble"]
    [hit] = acme.recall("heron")
    assert (hit.ref, "since pruned" in hit.heading) == (record, True)
    with pytest.raises(NotFound):
        acme.read(old.refs[0])


def test_what_a_remaining_session_descends_from_is_kept(memory, acme, clock):
    opening = [user("one"), assistant("two")]
    acme.ingest([*opening, user("old three"), assistant("old four")])
    clock.now += 30 * DAY
    fork = [*opening, user("new three")]
    refs = acme.ingest(fork)

    assert memory.prune(7 * DAY).entries == 2
    assert list(map(acme.read, refs)) == fork
    assert memory.prune(7 * DAY) == Pruned()
    clock.now += 30 * DAY
    assert memory.prune(7 * DAY).entries == 3


def test_by_size_the_idlest_go_first_and_live_sessions_never(memory, acme, database, clock):
    for age in (3, 1, 2, 0):
        acme.ingest([user(f"{age} " + "x" * 1_000)], at=START - age * DAY)

    def ages():
        return sorted((START - row["at"]) / DAY for row in rows_of(database, "entries"))

    memory.prune(max_bytes=2_500)
    assert ages() == [0, 1]
    memory.prune(max_bytes=0)
    assert ages() == [0]


def test_pruning_keeps_to_its_scope_and_keeps_tombstones(memory, acme, clock):
    history = [user("secret"), assistant("Fine.")]
    refs, [elsewhere] = acme.ingest(history), acme.ingest([user("kept")], scope="acme2")
    acme.forget(refs[0])
    clock.now += DAY
    assert memory.prune(60, scope="acme").entries == 1
    acme.ingest(history)
    assert acme.read(elsewhere, scope="acme2") == user("kept")
    with pytest.raises(NotFound, match="was forgotten"):
        acme.read(refs[0])


@pytest.mark.parametrize(
    "limits", [{}, {"older_than": -1}, {"older_than": float("nan")}, {"max_bytes": "2GB"}]
)
def test_a_bad_limit_is_refused(memory, limits):
    with pytest.raises(InvalidInput):
        memory.prune(**limits)
