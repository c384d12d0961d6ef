import random
import re
import sqlite3
from contextlib import closing

import pytest

from refold.errors import InvalidInput, NotFound
from refold.memory import forgetting, versions
from refold.memory.scoped import ScopedMemory
from refold.memory.service import Memory
from refold.memory.sources import Citation
from refold.store import database as database_module
from refold.store import log
from refold.store.database import Database
from tests.memory.support import (
    START,
    Agent,
    Clock,
    add_blob,
    add_call,
    assistant,
    rows_of,
    user,
)
from tests.store.traces import files_holding, readable_in

SECRET = "qxzvjkwq"


def blob_ids(database):
    return {row["id"] for row in rows_of(database, "blobs")}


def erasures(database):
    with database.read() as connection:
        return log.erasures(connection)


def test_a_record_goes_with_its_versions_and_copies_and_names_what_remains(acme, database):
    refs = acme.ingest([user("My code is heron."), assistant("I note: the code word is heron.")])
    old = acme.remember("The code word is heron.", source=refs[0])
    new = acme.correct(old, "The code word is egret.")
    for blob, scope in (("own", "acme"), ("nested", "acme/ann"), ("namesake", "acme2")):
        add_blob(database, blob, scope, f'["\\n{old.id}"]')
    add_blob(database, "unrelated", "acme", "[]")

    outcome = acme.forget(new)
    assert (outcome.records, outcome.copies, outcome.remaining_sources) == (2, 2, tuple(refs))
    assert blob_ids(database) == {"namesake", "unrelated"}
    assert (
        acme.recall("code word", kind="record") == acme.recall("code word", kind="record", as_of=START) == []
    )
    assert erasures(database) == 1
    with pytest.raises(NotFound):
        acme.history(old)
    assert acme.remember("The code word is heron.").id != old.id


def test_a_forgotten_entry_is_not_archived_again(memory, acme, database):
    history = [user("My PIN is heron."), assistant("Fine.")]
    agent = Agent(memory, "acme", history)
    record = agent.wrote("The user has a PIN.", quote="PIN is heron")
    add_blob(database, "preview", "acme", "[]", entry_id=agent.entries[0].id)

    assert acme.forget(agent.refs[0]).remaining_records == (record,)
    assert acme.ingest(history) == agent.refs
    assert not any("heron" in hit.text for hit in acme.recall("PIN heron"))
    assert (acme.read(record).quote, acme.read(record).source_gone) == (None, "forgotten")
    assert blob_ids(database) == set()
    assert "was forgotten" in agent.recall(ref=agent.refs[0]).text
    with pytest.raises(NotFound, match="was forgotten"):
        acme.read(agent.refs[0])


def test_a_session_goes_with_its_calls_and_the_preambles_that_only_it_used(memory, acme, database):
    gone = Agent(memory, "acme", [user(f"heron {number}") for number in range(30)])
    kept = Agent(memory, "acme", [user("egret")])
    add_call(database, gone.entries[-1], START, preamble="its own")
    add_call(database, gone.entries[-1], START + 1, preamble="shared")
    add_call(database, kept.entries[-1], START, preamble="shared")
    add_blob(database, "checkpoint", "acme", "[]", session=gone.session)
    add_blob(database, "recalled", "acme", f'["\\f{gone.refs[7]}"]', session=kept.session)

    with pytest.raises(NotFound):
        acme.forget_session(gone.session, scope="other")
    assert acme.forget_session(gone.session).entries == 30
    assert blob_ids(database) == {"shared"}
    assert {row["session"] for table in ("calls", "passes") for row in rows_of(database, table)} == {
        kept.session
    }
    assert [hit.text for hit in acme.recall("heron egret")] == ["egret"]


def test_a_scope_goes_alone_unless_those_inside_it_are_asked_for(memory, acme):
    scopes = {name: ScopedMemory(memory, name) for name in ("acme", "acme/ann", "acme2")}
    for name, scoped in scopes.items():
        scoped.remember(f"A heron of {name}.")
        scoped.ingest([user("heron")])

    assert acme.forget_scope("acme").remaining_scopes == ("acme/ann",)
    assert [len(scoped.recall("heron")) for scoped in scopes.values()] == [0, 2, 2]
    acme.forget_scope("acme", nested=True)
    assert [len(scoped.recall("heron")) for scoped in scopes.values()] == [0, 0, 2]
    assert acme.forget_scope("acme").entries == 0


def test_an_agent_forgets_only_what_no_person_had_a_hand_in(memory, acme, database):
    agent = Agent(memory, "acme", [user("hello")])
    corrected = agent.wrote("Use spaces.")
    acme.correct(corrected, "Use tabs.")
    for ref in (corrected, acme.pin(agent.wrote("Use make.")).id, agent.refs[0]):
        with pytest.raises(InvalidInput):
            forgetting.forget(memory, "acme", ref, author="agent")
    assert erasures(database) == 0
    assert forgetting.forget(memory, "acme", agent.wrote("A guess."), author="agent").records == 1


@pytest.mark.parametrize("what", ["record", "entry", "session", "scope"])
def test_no_file_holds_the_text_afterwards(tmp_path, what):
    path = tmp_path / "store.db"
    with closing(Database(path)) as database, closing(Database(path)) as another:
        memory = Memory(database)
        acme, other = ScopedMemory(memory, "acme"), ScopedMemory(Memory(another), "other")
        other.ingest([user(f"earlier {number} " * 40) for number in range(60)])
        if what == "record":
            target = acme.correct(acme.remember(f"It is {SECRET}."), "It changed.", reason=f"not {SECRET}").id
        else:
            agent = Agent(memory, "acme", [user(f"It is {SECRET}. " * 900)])
            agent.wrote("There is a word.", quote=SECRET)
            target = agent.refs[0]
        add_blob(database, "copy", "acme", f'["[{target}] {SECRET}"]')
        memory.index.catch_up("acme")
        other.ingest([user(f"later {number} " * 40) for number in range(60)])
        assert other.recall("later")
        assert files_holding(path, SECRET)

        if what == "scope":
            outcome = acme.forget_scope("acme")
        else:
            outcome = acme.forget_session(agent.session) if what == "session" else acme.forget(target)
        assert outcome.scrubbed
        assert files_holding(path, SECRET) == []
        assert other.recall("earlier")


def test_forgetting_says_so_when_a_reader_keeps_the_old_pages(tmp_path, monkeypatch):
    monkeypatch.setattr(database_module, "LOCK_WAIT_SECONDS", 0.05)
    path = tmp_path / "store.db"
    with closing(Database(path)) as database:
        acme = ScopedMemory(Memory(database), "acme")
        record = acme.remember(SECRET)
        with closing(sqlite3.connect(path, isolation_level=None)) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM records").fetchall()
            assert "prune --compact" in acme.forget(record).summary()
        assert acme.records() == []


def test_no_page_keeps_a_stale_copy_of_a_record(tmp_path):
    """Rows move between pages as their neighbours grow and go, and SQLite does not clear where they were."""
    choices = random.Random(0)
    with closing(Database(tmp_path / "store.db")) as database, closing(Memory(database, Clock())) as memory:
        acme = ScopedMemory(memory, "acme")
        words = ["".join(choices.choices("qxzvjkw", k=12)) for _ in range(1_500)]
        writer = versions.Writer("acme", "person", Citation("user"), START)
        written = {}
        with database.write() as connection:
            for word in words:
                content = versions.RecordContent("fact", f"{word} " + "and " * choices.randrange(60))
                written[word] = versions.add_version(memory, connection, writer, None, content).id
            last, *doomed = choices.sample(words, 1_300)
            for word in doomed:
                forgetting.erase_records(memory, connection, "acme", [written[word]])

        assert acme.forget(written[last]).scrubbed
        content = readable_in(tmp_path.glob("store.db*"))
        assert set(re.findall("[qxzvjkw]{12}", content.decode("latin-1"))).isdisjoint([last, *doomed])
        kept = acme.records()
        assert len(kept) == 200
        assert acme.recall(kept[0].text)[0].ref == kept[0].id
