"""What `redact` removes is in no table, file or log, and the session goes on as it would have."""

import json
import logging
import os
import re
import subprocess
import sys
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import pytest
import sqlalchemy as sa

from refold import InvalidInput, Refold, StoreError
from refold.exchange.redacting import redacted
from refold.memory import exporting, restoring
from refold.replay.standin import tool_call
from refold.store import redaction
from refold.store.database import Database
from refold.store.redaction import Redactor
from refold.wire.dialects import DIALECTS
from tests.exchange.support import Agent, extends, file_text, recall
from tests.memory.support import user
from tests.store.traces import files_holding, readable

SECRET = "qxzvjkwq"


@pytest.fixture(autouse=True)
def logs_left_to_other_tests():
    yield
    redaction._active.clear()


def redact(text):
    return text.replace(SECRET, "[gone]")


def refuse(text):
    if SECRET in text:
        raise ValueError(f"cannot handle {text}")
    return text


def holders(location, word=SECRET):
    """The tables, the index's too, and the files that hold a word."""
    with closing(Database(location)) as database, database.read() as connection:
        found = [
            table
            for table in sa.inspect(connection).get_table_names()
            if not (database.path and table.endswith("_fts"))  # SQLite's cannot be listed
            if word
            in repr(
                [
                    [readable(bytes(v)) if isinstance(v, bytes | memoryview) else v for v in row]
                    for row in connection.exec_driver_sql(f"SELECT * FROM {table}")
                ]
            )
        ]
        return found + (files_holding(database.path, word) if database.path else [])


def live_through_everything(agent, restart=lambda: None):
    agent.settings |= {"system": f"{agent.settings['system']} {SECRET}"}
    agent.settings["extra_headers"] = {"x-claude-code-session-id": f"of {SECRET}"}
    agent.history = [user(f"My code is {SECRET}. Tidy up the parser.")]
    agent.use("run", {"id": SECRET, SECRET: 1}, f"printed {SECRET}", says=f"Trying {SECRET}.")
    restart()
    saved = tool_call("refold_remember", {"text": f"The code is {SECRET}.", "quote": f"code is {SECRET}"})
    agent.ask(recall(query=SECRET), saved, [f"Saved {SECRET}.", tool_call("read", {})])
    agent.give(file_text(0))
    restart()
    agent.work_through_folds(1)
    restart()
    agent.use("read", {}, f"{SECRET}\n{file_text(0, 3_000)}")  # too long, so a preview stands for it
    agent.work()
    restart()
    agent.work()


def test_nothing_redacted_is_stored_and_restarts_change_no_request(location):
    def restart():
        agent.refold.close()
        agent.restart()

    agent = Agent(location, scope="acme", redact=redact)
    live_through_everything(agent, restart)
    with agent.refold as rf:
        assert [(each.text, each.quote) for each in rf.records()] == [
            ("The code is [gone].", "code is [gone]")
        ]
        assert rf.recall("printed") and len(rf.sessions()) == 1
    assert holders(location) == []
    assert {"bodies", "blobs", "records", "calls"} <= set(holders(location, "[gone]"))
    bodies = [call.body for call in agent.standin.calls]
    assert SECRET in json.dumps(bodies[0]["messages"]) and agent.standin.refused == []
    breaks = sum(not extends(later, earlier) for earlier, later in pairwise(bodies))
    assert breaks == len(agent.folds)


def test_a_checkpoint_or_a_preview_cannot_cut_or_escape_a_match_out_of_reach(location):
    agent = Agent(location, redact=lambda text: re.sub(rf"\b{SECRET}-\d{{300}}", "[gone]", text))
    long_secret = f"{SECRET}-{'7' * 300}"
    agent.use("run", {"command": f"echo\n{long_secret}"}, f"Error: {long_secret}", failed=True)
    agent.work_through_folds(1)
    agent.use("read", {}, f"{long_secret} " * 400)
    agent.work()
    agent.refold.close()
    assert holders(location) == []


def test_a_function_that_raises_stores_nothing_of_it_and_the_calls_go_on(location, caplog):
    agent = Agent(location, scope="acme", redact=refuse)
    agent.work(2)
    agent.use("read", {}, f"printed {SECRET}", extra_headers={"x-claude-code-session-id": SECRET})
    assert agent.ask(recall(query=SECRET), f"It is {SECRET}.").content[-1].text == f"It is {SECRET}."
    assert agent.reports[-1].store_failed
    agent.history = [user("Another session.")]
    agent.work()
    assert not agent.reports[-1].store_failed
    with agent.refold as rf:
        for write in (lambda: rf.remember(SECRET), lambda: rf.ingest([user("Hi."), user(SECRET)])):
            with pytest.raises(StoreError, match="redact function raised ValueError") as failure:
                write()
            assert failure.value.__context__ is None
    assert holders(location) == []
    assert "raised ValueError" in caplog.text and SECRET not in caplog.text


def test_every_way_of_writing_memory_is_redacted(location):
    with Refold(location, "acme", redact=redact) as rf:
        rf.ingest([{**user(f"The code is {SECRET}."), "name": SECRET}])
        record = rf.remember(f"Code: {SECRET}.", quote=f"is {SECRET}")
        assert rf.remember("Code: [gone].").duplicate
        assert rf.correct(record, f"Was {SECRET}.", reason=SECRET).text == "Was [gone]."
        files = rf.memory_tool()
        files.call({"command": "create", "path": "/memories/a.md", "file_text": f"{SECRET[:4]}-"})
        files.call(
            {"command": "str_replace", "path": "/memories/a.md", "old_str": "-", "new_str": SECRET[4:]}
        )
        with pytest.raises(Exception, match="may not be stored"):
            files.call({"command": "create", "path": f"/memories/{SECRET}.md", "file_text": "x"})
        assert len(rf.recall("gone")) == 3
    assert holders(location) == []


def test_an_export_is_redacted_on_its_way_in(location, tmp_path):
    agent = Agent(tmp_path / "plain.db", scope="acme")
    live_through_everything(agent)
    with agent.refold, Refold(location, "acme", redact=redact) as rf:
        restoring.restore(rf.engine.memory, exporting.json_lines(agent.refold.engine.memory, verbatim=True))
        assert rf.remember(f"The code is {SECRET}.").version == 2
        rf.recall("code")
    assert {"bodies", "blobs", "records", "calls"} <= set(holders(tmp_path / "plain.db"))
    assert holders(location) == []


def test_structure_is_kept_and_nested_json_is_decoded():
    call = {"id": "call_a", "type": "function", "function": {"name": "pay", "arguments": '{"to":"\\u00e9"}'}}
    new = Redactor(str.upper).value({"role": "assistant", "content": "hi", "tool_calls": [call]})
    function = {"name": "pay", "arguments": '{"TO": "É"}'}
    assert new == {"role": "assistant", "content": "HI", "tool_calls": [call | {"function": function}]}
    assert Redactor(lambda text: text.replace("José", "X")).value(json.dumps(["José"])) == '["X"]'


@pytest.mark.parametrize(("thought", "kinds"), [(SECRET, ["text"]), ("Hm.", ["thinking", "text"])])
def test_signed_thinking_is_left_out_rather_than_changed(thought, kinds):
    dialect = DIALECTS["anthropic"]
    content = [{"type": "thinking", "thinking": thought, "signature": "s"}, {"type": "text", "text": SECRET}]
    [piece] = redacted(Redactor(redact), dialect, [dialect.piece({"role": "assistant", "content": content})])
    assert [block["type"] for block in json.loads(piece.raw)["content"]] == kinds


def test_logged_errors_are_redacted(tmp_path, caplog):
    with Refold(tmp_path / "store.db", redact=redact):
        logging.getLogger("refold").error("of %s", SECRET, exc_info=KeyError(SECRET))
    assert caplog.text.count("[gone]") == 2 and SECRET not in caplog.text


def test_a_setting_that_is_wrong_is_refused_before_anything_is_stored(tmp_path, monkeypatch):
    with pytest.raises(InvalidInput):
        Refold(tmp_path / "store.db", redact="rules:redact")
    with pytest.raises(StoreError, match="NoneType"):
        Refold(tmp_path / "store.db", "acme", redact=lambda text: None).remember("A fact.")
    for name in ("missing:redact", "missing.py:redact", "json:missing", "json"):
        monkeypatch.setenv("REFOLD_REDACT", name)
        with pytest.raises(StoreError, match=name):
            Refold(tmp_path / "store.db")


def test_the_commands_take_an_option_or_the_variable(location, tmp_path):
    def refold(*arguments, **settings):
        command = [Path(sys.executable).with_name("refold"), *arguments, "--store", location, "--scope", "a"]
        subprocess.run(command, check=True, cwd=tmp_path, env=os.environ | settings)

    (tmp_path / "rules.py").write_text(f"def redact(text): return text.replace({SECRET!r}, '[gone]')")
    (tmp_path / "chat.json").write_text(json.dumps([user(SECRET), {"role": "assistant", "content": "OK"}]))
    refold("import", "chat.json", "--redact", "rules.py:redact")
    refold("remember", f"Code: {SECRET}.", REFOLD_REDACT="rules:redact", PYTHONPATH=str(tmp_path))
    assert holders(location) == []
    assert {"bodies", "records"} <= set(holders(location, "[gone]"))
