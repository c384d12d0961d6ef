"""Stores that are not as refold left them, and writes that went wrong halfway."""

import sqlite3
from contextlib import closing, contextmanager

import anthropic
import httpx2
import pytest
import sqlalchemy as sa

from refold import Refold, StoreError
from refold.memory.exporting import json_lines
from refold.store.schema import blobs, calls, entries
from tests.exchange.support import TASK, recall
from tests.faults.support import WINDOW, count, is_archived, is_billed_once, read_file, restart


def folded(agent):
    while len(agent.folds) < 2:
        read_file(agent)
    return agent


@pytest.mark.parametrize("column", [calls.c.view, blobs.c.body, entries.c.body], ids=str)
def test_a_session_goes_on_over_garbled_rows(location, new_agent, column):
    """SQLite has no checksums, so damage within a value shows only when it is decoded."""
    agent = folded(new_agent(location, provider={"window": WINDOW}))
    with agent.refold.engine.database.write() as connection:
        connection.execute(column.table.update().values({column: b'{"\xff garbled'}))
    restart(agent)

    read_file(agent)
    agent.ask(recall(query="parser"), "Done.")
    assert TASK in agent.window
    assert agent.standin.refused == []


def test_a_garbled_entry_is_named_and_can_be_exported_and_forgotten(location):
    with Refold(location, "team") as refold:
        [ref] = refold.ingest([{"role": "user", "content": "A walrus."}])
        with refold.engine.database.write() as connection:
            connection.execute(entries.update().values(body=b'{"\xff garbled'))
        assert refold.recall("walrus") == []
        with pytest.raises(StoreError, match=f"{ref} is damaged"):
            refold.read(ref)
        assert len(list(json_lines(refold.engine.memory))) == 3
        assert refold.forget(ref).entries == 1


def test_a_store_that_is_deleted_under_a_process_is_made_again(tmp_path, new_agent):
    agent = folded(new_agent(tmp_path / "store.db"))
    for file in tmp_path.glob("store.db*"):
        file.unlink()
    record = agent.refold.remember("We deploy on Tuesdays.")
    read_file(agent)

    with Refold(tmp_path / "store.db", "team") as other:
        assert other.records() == [record]
        assert is_archived(other, agent.history[:-1])


@pytest.mark.parametrize(
    "content", [b"Notes, not a database.\n" * 99, None], ids=["text", "another database"]
)
def test_a_file_that_is_no_store_is_refused_and_left_alone(tmp_path, new_agent, content):
    path = tmp_path / "store.db"
    if content:
        path.write_bytes(content)
    else:
        with closing(sqlite3.connect(path)) as other:
            other.execute("CREATE TABLE orders (id)")
    before = path.read_bytes()
    agent = new_agent(path)
    assert agent.ask("Hello.").content[-1].text == "Hello."
    with pytest.raises(StoreError, match=r"store\.db.*(not a database|not a refold store)"):
        agent.refold.remember("We deploy on Tuesdays.")
    assert path.read_bytes() == before


def test_a_commit_whose_answer_is_lost_is_not_billed_twice(location, new_agent, monkeypatch):
    agent = new_agent(location)
    read_file(agent)
    write = agent.refold.engine.database.write

    @contextmanager
    def committed_but_cut_off():
        with write() as connection:
            yield connection
        raise StoreError("the connection was lost")

    with monkeypatch.context() as patch:
        patch.setattr(agent.refold.engine.database, "write", committed_but_cut_off)
        read_file(agent)
    read_file(agent)
    assert not agent.reports[-1].store_failed
    assert count(agent.refold, calls) == 3
    assert is_billed_once(agent)


@pytest.mark.parametrize(
    "model, tokens", [("nul\0name", 5), ("claude-sonnet-5", 10**30)], ids=["NUL", "huge"]
)
def test_one_unstorable_call_does_not_stop_the_rest(location, new_agent, model, tokens):
    agent = new_agent(location)
    usage = {"input_tokens": tokens, "output_tokens": 1}
    reply = {"type": "message", "role": "assistant", "content": [{"type": "text", "text": "Hi."}]}
    agent.ask(httpx2.Response(200, json={**reply, "model": model, "usage": usage}), model=model)
    agent.history = [{"role": "user", "content": "Another session."}]
    read_file(agent)
    assert not agent.reports[-1].store_failed
    assert count(agent.refold, calls) == 2


def test_an_error_never_shows_the_password(new_agent, postgres_url, caplog):
    missing = sa.make_url(postgres_url).set(password="hunter2", database="missing")
    agent = new_agent(missing.render_as_string(hide_password=False), provider={"window": 500})
    with pytest.raises(anthropic.InternalServerError, match="missing") as raised:
        agent.ask()
    assert "hunter2" not in raised.value.message + caplog.text


def test_only_a_record_waits_for_the_disk(tmp_path):
    with Refold(tmp_path / "store.db", "team") as refold:

        def waits():
            with refold.engine.database.read() as connection:
                return connection.exec_driver_sql("PRAGMA synchronous").scalar() == 2

        refold.remember("We deploy on Tuesdays.")
        assert waits()
        refold.ingest([{"role": "user", "content": "Hello."}])
        assert not waits()
