import json
from contextlib import closing

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from refold.errors import InvalidInput
from refold.memory import exporting, files, restoring
from refold.memory.literals import FORGOTTEN, Literals
from refold.memory.scoped import ScopedMemory
from refold.memory.search import indexing
from refold.memory.service import Memory
from refold.store import log
from refold.store.database import Database
from refold.system import spool
from tests.memory.support import (
    START,
    Agent,
    add_blob,
    add_call,
    assistant,
    contents,
    entry,
    rows_of,
    tool_round,
    user,
)
from tests.store.traces import files_holding

WORD = "qxzvjkwq"
SECRET = f'Zoë "{WORD}"/7\n😀'


def filled(memory, acme):
    call = {
        "id": "c",
        "type": "function",
        "function": {"name": "f", "arguments": json.dumps({"who": SECRET})},
    }
    agent = Agent(
        memory, "acme", [user(f"I am {SECRET}, a heron."), *tool_round(json.dumps([json.dumps(SECRET)]))]
    )
    acme.ingest([user("An egret."), {"role": "assistant", "tool_calls": [call]}])
    first = acme.remember(f"{SECRET} likes tea.", quote=SECRET, tags={"who": SECRET, "crm": "7"})
    acme.correct(first, "She likes coffee.", reason=f"{SECRET} said so")
    add_blob(memory.database, "checkpoint", "acme", json.dumps([SECRET]))
    add_blob(memory.database, "preamble", "acme", json.dumps({"system": f"Serve {SECRET}."}), session=None)
    add_call(memory.database, agent.entries[-1], START)
    with memory.database.write() as connection:
        last = log.latest_call(connection, agent.session)
        log.add_call(connection, msgspec.structs.replace(last, id="labelled", label=f"chat of {SECRET}"))
    assert acme.recall(WORD)
    return agent


def is_gone(database):
    return WORD not in repr(contents(database)) and not (database.path and files_holding(database.path, WORD))


def test_a_text_goes_from_everything_in_the_scope_and_the_rest_stays(memory, acme, database):
    agent = filled(memory, acme)
    assert not database.path or files_holding(database.path, WORD)
    spool.Spool("session").begin()
    spool.Spool("session").finish(SECRET)

    outcome = acme.forget_text(SECRET)
    assert (outcome.entries, outcome.records, outcome.scrubbed) == (3, 2, database.path is not None)
    assert is_gone(database)
    assert not spool.Spool("session").has_begun
    assert acme.recall(WORD) == []
    assert [hit.text for hit in acme.recall("heron")][:1] == [f"I am {FORGOTTEN}, a heron."]
    [call] = json.loads(rows_of(database, "entries")[-1]["body"])["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"who": FORGOTTEN}
    first, second = acme.history(acme.records()[0])
    assert (first.text, first.tags) == (f"{FORGOTTEN} likes tea.", {"who": FORGOTTEN, "crm": "7"})
    assert (second.text, second.reason) == ("She likes coffee.", f"{FORGOTTEN} said so")
    assert [json.loads(row["body"]) for row in rows_of(database, "blobs")] == [
        {"system": f"Serve {FORGOTTEN}."}
    ]
    assert entry(memory, agent.refs[0]).amended
    assert entry(memory, agent.refs[1]) == agent.entries[1]

    again = acme.forget_text(SECRET)
    assert (again.entries, again.records, again.copies) == (0, 0, 0)


def test_other_scopes_keep_the_text_and_nested_ones_are_named(memory, acme):
    for scope in ("acme", "acme/ann", "globex"):
        acme.ingest([user(f"It is {WORD}.")], scope=scope)
    assert acme.forget_text(WORD).remaining_scopes == ("acme/ann",)
    assert [len(acme.recall(WORD, scope=scope)) for scope in ("acme", "acme/ann", "globex")] == [0, 1, 1]


def test_records_that_come_to_say_the_same_both_stay_and_keep_no_digest_of_the_text(acme):
    old = [acme.remember(f"The PIN is {pin}.") for pin in (1111, 2222, 3333)]
    for pin in ("1111", "2222", "3333"):
        acme.forget_text(pin)
    assert [record.text for record in acme.records()] == [f"The PIN is {FORGOTTEN}."] * 3
    assert {record.identity for record in old}.isdisjoint(record.identity for record in acme.records())


def test_keys_paths_and_tags_lose_it_and_can_still_be_imported(memory, acme, tmp_path):
    acme.remember(
        "Likes tea.", key=f"{'k' * 90} Ann_Lee", tags={"who": "x" * 193 + "Ann_Lee", "Ann_Lee": "1"}
    )
    files.run(memory, "acme", {"command": "create", "path": "/memories/Ann_Lee.md", "file_text": "Tea."})
    for text in ("Ann_Lee", "memories"):
        acme.forget_text(text)
    export = list(exporting.json_lines(memory, verbatim=True))
    assert b"lee" not in b"".join(export).lower()
    with closing(Database(tmp_path / "second.db")) as second:
        assert restoring.restore(Memory(second), export).added["records"] == 2


def test_an_indexer_that_read_the_text_before_it_went_does_not_index_it(memory, acme, monkeypatch):
    acme.ingest([user(f"A heron called {WORD}.")])
    analyse = indexing._analyse

    def overtaken(*arguments):
        monkeypatch.setattr(indexing, "_analyse", analyse)
        acme.forget_text(WORD)
        return analyse(*arguments)

    monkeypatch.setattr(indexing, "_analyse", overtaken)
    memory.index.catch_up("acme")
    assert acme.recall(WORD) == []
    assert acme.recall("heron")


def test_structure_and_the_note_itself_are_never_blanked(memory, acme):
    [ref] = acme.ingest([user([{"type": "text", "text": "the user sent text"}])])
    for word in ("text", "user", "user"):
        acme.forget_text(word)
    blanked = f"the {FORGOTTEN} sent {FORGOTTEN}"
    assert json.loads(entry(memory, ref).body) == user([{"type": "text", "text": blanked}])


@pytest.mark.parametrize("text", ["", " a ", None, "a\0b", "x" * 2_001], ids=repr)
def test_what_is_no_text_is_refused(acme, text):
    with pytest.raises(InvalidInput):
        acme.forget_text(text)


@given(st.text(min_size=1).filter(lambda text: "\0" not in text), st.lists(st.booleans(), max_size=2))
def test_any_text_is_found_however_it_is_escaped(text, ascii_only):
    written = text = f"<{text}>"
    for each in ascii_only:
        written = json.dumps(written, ensure_ascii=each)[1:-1]
    body = json.dumps(user(f"before {written} after")).encode()
    assert json.loads(Literals([text]).blanked_body(body)) == user(f"before {FORGOTTEN} after")


def test_a_forgotten_text_stays_so_whichever_way_an_export_goes(memory, acme, database, clock, tmp_path):
    filled(memory, acme)
    with database.write() as connection:
        connection.exec_driver_sql("DELETE FROM calls WHERE label IS NOT NULL")
    older = list(exporting.json_lines(memory, verbatim=True))
    acme.forget_text(SECRET)
    newer = list(exporting.json_lines(memory, verbatim=True))

    restoring.restore(memory, older)
    assert is_gone(database)
    with closing(Database(tmp_path / "second.db")) as second:
        for export in (older, newer):
            restoring.restore(Memory(second, clock), export)
        assert is_gone(second)
        assert ScopedMemory(Memory(second), "acme").recall("heron")


def test_forgetting_an_entry_lists_what_still_holds_its_text(acme):
    said = 'My passport is "ZX4417093".'
    refs = acme.ingest([user(said), assistant(f"You wrote: {said}"), user("My passport is blue.")])
    again = acme.ingest([user("Hello."), *tool_round(said)])
    record = acme.remember(f"Noted. {said}")
    acme.ingest([user(said)], scope="globex")

    outcome = acme.forget(refs[0])
    assert (outcome.remaining_sources, outcome.remaining_records) == ((refs[1], again[2]), (record.id,))
