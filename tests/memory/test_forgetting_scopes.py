"""Erasing one customer, or one of their sessions, takes all of that and nothing else."""

import threading
from contextlib import closing

import msgspec
import pytest
import sqlalchemy as sa

from refold.errors import NotFound
from refold.memory import exporting, forgetting, restoring
from refold.memory.scoped import ScopedMemory
from refold.memory.service import Memory
from refold.store import erase, lineage, log, scopes
from refold.store.database import Database
from refold.store.schema import metadata
from tests.memory.support import START, Agent, add_call, assistant, contents, entry, rows_of, tool_round, user
from tests.store.traces import files_holding, postgresql_files

NAME = "ann.smith@example.com"
ANN = f"acme/{NAME}"


def export(memory, scope=None):
    return list(exporting.json_lines(memory, scope, verbatim=True))


def customer(memory, acme):
    pruned = Agent(memory, ANN, [user("An old question.")])
    add_call(memory.database, pruned.entries[-1], START)
    memory.clock.now += 100
    agent = Agent(memory, ANN, [user("Where is my parcel?"), assistant("In Leeds.")])
    add_call(memory.database, agent.entries[-1], memory.clock.now)
    acme.forget(acme.remember("Likes coffee.", scope=ANN), scope=ANN)
    acme.remember("Likes tea.", scope=ANN)
    acme.ingest([user("Where is my parcel?")], scope="acme/bob")
    assert acme.recall("parcel", scope=ANN)
    older = export(memory)
    assert memory.prune(older_than=50).sessions == 1
    return agent, older


def is_nameless(memory):
    with memory.database.read() as connection:
        rows = [connection.execute(table.select()).all() for table in metadata.tables.values()]
    in_files = memory.database.path and files_holding(memory.database.path, NAME)
    return not (NAME in repr(rows) or NAME.encode() in b"".join(export(memory)) or in_files)


def test_a_scope_leaves_its_name_nowhere_and_no_export_brings_it_back(memory, acme):
    agent, older = customer(memory, acme)
    assert not is_nameless(memory)

    assert acme.forget_scope(ANN).entries == 2
    assert is_nameless(memory)
    left = contents(memory.database)
    restoring.restore(memory, older)
    assert is_nameless(memory)
    assert contents(memory.database) == left
    assert acme.recall("parcel", scope="acme/bob")
    with memory.database.read() as connection:
        assert scopes.searchable(connection) == ["acme/bob"]
        assert lineage.with_path(connection, agent.entries[0].path)


def test_compacting_clears_the_tables_files_on_postgresql(postgres_url, clock):
    with closing(Database(postgres_url)) as database:
        memory = Memory(database, clock)
        acme = ScopedMemory(memory, "acme")
        customer(memory, acme)
        assert not acme.forget_scope(ANN).scrubbed
        traces = (NAME.encode(), b"In Leeds", b"Likes tea", b"leed")
        assert all(map(postgresql_files(database).__contains__, traces))
        memory.index.purge()
        erase.rewrite_files(database)
        assert not any(map(postgresql_files(database).__contains__, traces))


def test_a_newer_export_carries_the_erasure_to_another_store(memory, acme, clock, tmp_path):
    customer(memory, acme)
    before = export(memory)
    acme.forget_scope(ANN)
    with closing(Database(tmp_path / "second.db")) as database:
        second = Memory(database, clock)
        for lines in (before, export(memory, "acme"), before):
            restoring.restore(second, lines)
        assert is_nameless(second)


def test_a_customer_who_comes_back_is_served_and_can_be_erased_again(memory, acme, clock):
    customer(memory, acme)
    acme.forget_scope(ANN)
    clock.now += 1
    acme.ingest([user("A new heron.")], scope=ANN)
    acme.remember("Likes herons.", scope=ANN)
    restoring.restore(memory, export(memory))
    assert len(acme.recall("heron", scope=ANN)) == 2
    acme.forget_scope(ANN)
    assert is_nameless(memory)


def test_erasing_twice_is_no_error(memory, acme):
    agent = Agent(memory, "acme", [user("A heron."), assistant("An egret.")])
    record = acme.remember("Likes tea.")
    for _ in range(2):
        erasures = [acme.forget(record), acme.forget(agent.refs[0]), acme.forget_session(agent.session)]
        erasures.append(acme.forget_scope("acme"))
    assert {(each.records, each.entries, each.copies) for each in erasures} == {(0, 0, 0)}
    for stranger in (lambda: acme.forget(record, scope="globex"), lambda: acme.forget_session("unknown")):
        with pytest.raises(NotFound):
            stranger()


def test_entries_that_another_session_descends_from_pass_to_it(memory, acme):
    opening = [user("Cancel my subscription."), *tool_round("The refund policy.")]
    ann = Agent(memory, "acme", [*opening, assistant("Done, Ann.")])
    bob = Agent(memory, "acme", [*opening, assistant("Done, Bob.")])
    assert ann.refs[:3] == bob.refs[:3]
    assert acme.recall("subscription")[0].session == ann.session != bob.session

    assert acme.forget_session(ann.session).entries == 1
    assert [entry(memory, ref).body for ref in bob.refs] == [each.body for each in bob.entries]
    assert acme.recall("subscription", session=bob.session)[0].ref == bob.refs[0]
    assert entry(memory, ann.refs[-1]).body is None

    assert acme.forget_session(bob.session).entries == 4
    assert acme.recall("subscription refund") == []


def test_an_entry_that_has_passed_on_can_still_be_forgotten(memory, acme):
    ann, bob = (Agent(memory, "acme", [user("A heron."), assistant(name)]) for name in ("Ann", "Bob"))
    acme.forget_session(ann.session)
    assert acme.forget(bob.refs[0]).entries == 1


def add_version(memory, original, digit):
    body = msgspec.json.encode(user(f"A heron, in template {digit}."))
    version = msgspec.structs.replace(original, id=digit * 32, stands_for=original.id, body=body, path=None)
    with memory.database.write() as connection:
        log.append(connection, [version])
    return version.id[:12]


@pytest.mark.parametrize("which", range(3))
def test_an_entry_goes_with_the_versions_that_its_client_sent(memory, acme, which):
    agent = Agent(memory, "acme", [user("A heron."), assistant("An egret.")])
    refs = [agent.refs[0], *(add_version(memory, agent.entries[0], digit) for digit in "12")]
    assert acme.forget(refs[which]).entries == 3
    assert [hit.text for hit in acme.recall("heron egret")] == ["An egret."]


def test_a_version_passes_on_with_its_entry(memory, acme):
    ann, _ = (Agent(memory, "acme", [user("A heron."), assistant(name)]) for name in ("Ann", "Bob"))
    version = add_version(memory, ann.entries[0], "1")
    acme.forget_session(ann.session)
    assert entry(memory, version).body


@pytest.mark.parametrize("way", ["session", "scope", "prune"])
def test_the_marks_of_abandoned_branches_go_with_their_session(memory, acme, way):
    agent = Agent(memory, "acme", [user("A heron.")])
    with memory.database.write() as connection:
        lineage.set_abandoned(connection, "acme", agent.session, [agent.entries[0].id])
    if way == "prune":
        memory.prune(older_than=0)
    else:
        acme.forget_scope("acme") if way == "scope" else acme.forget_session(agent.session)
    assert rows_of(memory.database, "abandoned") == []


def test_an_incidental_message_passes_with_the_turn_beside_it(memory, acme):
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "AAAA"}
    opening = [user("Cancel it."), reasoning, assistant("Why?")]
    ann, bob = (Agent(memory, "acme", [*opening, user(why)]) for why in ("Too dear.", "Too slow."))
    acme.forget_session(ann.session)
    assert all(entry(memory, ref).body for ref in bob.refs)


def test_a_large_scope_goes_in_steps_between_which_others_write(memory, acme, monkeypatch):
    monkeypatch.setattr(forgetting, "_ENTRIES_PER_TRANSACTION", 10)
    acme.ingest([user(f"heron {number}") for number in range(35)])
    assert acme.recall("heron")
    steps = forgetting._erase_scope(memory, "acme")
    assert next(steps).entries == 10
    other = threading.Thread(target=ScopedMemory(memory, "globex").remember, args=["An egret."])
    other.start()
    other.join()
    steps.close()  # as if it had been killed

    assert acme.forget_scope("acme").entries == 25
    assert [hit.text for hit in acme.recall("heron egret", scope="globex")] == ["An egret."]
    with memory.database.read() as connection:
        assert connection.scalar(sa.text("SELECT count(*) FROM bodies")) == 0
