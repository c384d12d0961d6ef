import json
import stat
from contextlib import closing

import pytest

from refold.errors import InvalidInput
from refold.memory import exporting, files
from refold.memory.restoring import restore
from refold.memory.scoped import ScopedMemory
from refold.memory.service import Memory
from refold.store.database import Database
from tests.memory.support import (
    GITHUB_TOKEN,
    START,
    Agent,
    add_blob,
    add_call,
    assistant,
    contents,
    tool_round,
    user,
)
from tests.store.traces import files_holding


@pytest.fixture
def second(tmp_path, clock, empty_store):
    """Always SQLite, so that a test on PostgreSQL moves between the two."""
    (tmp_path / "second.db").write_bytes(empty_store)
    with closing(Database(tmp_path / "second.db")) as database, closing(Memory(database, clock)) as memory:
        yield memory


@pytest.fixture
def agent(memory, acme, database):
    agent = Agent(
        memory, "acme", [user("Héron 東京 \0"), *tool_round(f"token {GITHUB_TOKEN}"), assistant("egret")]
    )
    acme.pin(acme.correct(agent.wrote("We deploy on Tuesdays."), "We deploy on Thursdays.", reason="moved"))
    files.run(memory, "acme", {"command": "create", "path": "/memories/a.md", "file_text": "notes"})
    files.run(memory, "acme", {"command": "delete", "path": "/memories/a.md"})
    add_call(database, agent.entries[-1], START)
    add_blob(database, "checkpoint", "acme", f'[ "[{agent.refs[2]}] {GITHUB_TOKEN}" ]', session=agent.session)
    Agent(memory, "", [user("unscoped")])
    return agent


def exported(memory, scope=None, verbatim=True):
    return list(exporting.json_lines(memory, scope, verbatim=verbatim))


def test_a_store_moves_whole_and_only_once(memory, acme, agent, second):
    acme.forget(acme.remember("Soon gone."))
    acme.forget(agent.refs[3])
    lines = exported(memory)

    assert restore(second, lines).skipped == 0
    assert contents(second.database) == contents(memory.database)
    assert ScopedMemory(second, "acme").recall("deploy heron") == acme.recall("deploy heron")
    for target in (second, memory):
        assert not any(restore(target, lines).added.values())
        assert exported(target) == lines


def test_an_empty_store_takes_another_whole(memory, second):
    source = Agent(second, "acme", [user("heron")])
    source.wrote("A heron was seen.", quote="heron")
    add_call(second.database, source.entries[0], START)
    restore(memory, exported(second))
    assert contents(memory.database) == contents(second.database)


def test_credentials_are_masked_unless_asked_for(memory, acme, agent, second):
    acme.remember(f"Push with {GITHUB_TOKEN}")
    for lines in (exported(memory, verbatim=False), exporting.markdown(memory)):
        assert GITHUB_TOKEN.encode() not in b"".join(lines)
    restore(second, exported(memory, verbatim=False))
    assert ScopedMemory(second, "acme").read(agent.refs[2]) == tool_round("token [credential masked]")[1]


def test_one_scope_can_be_exported(memory, agent):
    Agent(memory, "acme/ann", [user("nested")])
    Agent(memory, "acme2", [user("namesake")])
    assert {json.loads(line)["row"]["scope"] for line in exported(memory, "acme")[1:-1]} == {
        "acme",
        "acme/ann",
    }


@pytest.mark.parametrize("what", ["record", "entry", "session", "scope"])
def test_what_either_side_forgot_stays_forgotten(memory, acme, agent, second, what):
    word = "thursday" if what == "record" else "ghp_x7"
    [record] = acme.records()
    add_blob(memory.database, "briefing", "acme", f'["[{record.id}] {record.text}"]')
    earlier = exported(memory)
    restore(second, earlier)
    {
        "record": lambda: acme.forget(record),
        "entry": lambda: acme.forget(agent.refs[2]),
        "session": lambda: acme.forget_session(agent.session),
        "scope": lambda: acme.forget_scope("acme"),
    }[what]()
    later = exported(memory)

    restore(memory, earlier)
    assert exported(memory) == later
    restore(second, later)
    assert exported(second) == later
    assert files_holding(second.database.path, word) == []


def test_a_later_correction_is_merged_and_a_rival_one_is_not(memory, acme, second):
    theirs = ScopedMemory(second, "acme")
    agreed, disputed = acme.remember("The limit is 1."), acme.remember("The colour is red.")
    restore(second, exported(memory))
    theirs.correct(agreed, "The limit is 2.")
    theirs.correct(theirs.correct(disputed, "The colour is blue."), "The colour is navy.")
    acme.correct(disputed, "The colour is green.")

    restore(memory, exported(second))
    assert {record.text for record in acme.records()} == {"The limit is 2.", "The colour is green."}


def test_records_that_were_joined_since_an_export_are_joined_by_the_next(memory, acme, second):
    old, new = acme.remember("The limit is 1."), acme.remember("The limit is 2.")
    earlier = exported(memory)
    restore(second, earlier)
    acme.correct(old, new.text)

    restore(memory, earlier)
    restore(second, exported(memory))
    assert ScopedMemory(second, "acme").history(new) == acme.history(old)
    assert [record.id for record in acme.records()] == [new.id]


def edited(table, **changes):
    def edit(lines):
        number = max(n for n, line in enumerate(lines) if json.loads(line).get("table") == table)
        line = json.loads(lines[number])
        line["row"] |= changes
        return [*lines[:number], json.dumps(line).encode(), *lines[number + 1 :]]

    return edit


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda lines: [], "not a refold export"),
        (lambda lines: [b'{"refold": 99}', *lines[1:]], "newer refold"),
        (lambda lines: lines[:-1], "cut short"),
        (lambda lines: [*lines[:-2], lines[-1]], "its last line says"),
        (lambda lines: [*lines[:-2], lines[-2][:20]], r"line \d+"),
        (lambda lines: [*lines[:-1], b"\xff\xfe"], r"line \d+"),
        (edited("entries", body="{}"), r"line \d+"),
        (edited("entries", at="noon"), "at has the wrong type"),
        (edited("entries", position=2**40), "out of range"),
        (edited("records", author="root"), "unknown author"),
        (edited("records", path="/etc/passwd"), "not inside"),
        (edited("passes", extra=1), "unknown field"),
    ],
)
def test_a_bad_file_changes_nothing(memory, agent, second, damage, message):
    with pytest.raises(InvalidInput, match=message):
        restore(second, damage(exported(memory)))
    assert contents(second.database) == []


def test_markdown_shows_versions_and_sessions_and_fences_their_text(memory, acme, agent):
    acme.ingest([user("```\n# Not a heading")])
    text = b"".join(exporting.markdown(memory, "acme")).decode()
    assert text.index("Thursdays") < text.index("Tuesdays") < text.index(f"# Session {agent.session}")
    assert "````\n```\n# Not a heading\n````" in text
    assert "unscoped" not in text


def test_a_saved_export_is_owner_only_and_never_replaces_the_store(second, tmp_path):
    path = tmp_path / "out.jsonl"
    path.touch(mode=0o644)
    exporting.save(second, exporting.json_lines(second), path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    for refused in (second.database.path, tmp_path, tmp_path / "missing" / "out.jsonl"):
        with pytest.raises(InvalidInput):
            exporting.save(second, exporting.json_lines(second), refused)
