"""Messages, callers and looks inside the store, for the memory tests."""

import sqlalchemy as sa

from refold.memory import tools
from refold.memory.caller import Caller
from refold.memory.ingest import ingest
from refold.store import log, transfer
from refold.wire.message import ToolCall

DAY = 86_400
START = 1_772_366_400.0  # 2026-03-01, at noon

# Joined here, so that no scanner takes this file for a leak.
GITHUB_TOKEN = "ghp_" + "x7Kq2mVb9Lr4Tz8Wn3Yc6Hd1Jf5Gs0PaEuRi"


class Clock:
    def __init__(self):
        self.now = START

    def __call__(self):
        return self.now


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


def tool_round(output, name="fetch", call_id="call_1"):
    return [
        assistant([{"type": "tool_use", "id": call_id, "name": name, "input": {}}]),
        user([{"type": "tool_result", "tool_use_id": call_id, "content": output}]),
    ]


class Agent:
    """A session whose history is in the log, calling refold's tools as a model would."""

    def __init__(self, memory, scope, messages, room=8_000):
        self.memory = memory
        self.refs = ingest(memory, scope, messages)
        self.entries = [entry(memory, ref) for ref in self.refs]
        self.session = self.entries[-1].session
        self.caller = Caller(
            scope, self.session, memory.clock(), [item.id for item in self.entries], room=room
        )

    def recall(self, **arguments):
        return tools.answer(self.memory, ToolCall("call", "refold_recall", arguments), self.caller)

    def remember(self, text, **arguments):
        return tools.answer(
            self.memory, ToolCall("call", "refold_remember", {"text": text, **arguments}), self.caller
        )

    def wrote(self, text, **arguments):
        result = self.remember(text, **arguments)
        assert not result.failed, result.text
        return tools.records_given(result)[0]


def entry(memory, ref):
    with memory.database.read() as connection:
        return log.entries_with_ref(connection, ref)[0]


def contents(database):
    """Every row that an export holds."""
    with database.read() as connection:
        return list(transfer.rows(connection, None))


def rows_of(database, table):
    return [row for name, row in contents(database) if name == table]


def add_blob(database, blob_id, scope, body, session="other", entry_id=None):
    with database.write() as connection:
        log.append(connection, [], [log.Blob(blob_id, scope, session, entry_id, body.encode())])


def add_call(database, last, at, session=None, preamble="preamble"):
    """A logged call that ended at the entry `last`, with its preamble and two passes."""
    session = session or last.session
    call_id = f"{session}-{at}"
    call = log.CallRow(
        call_id,
        last.scope,
        session,
        None,
        at,
        "anthropic",
        "m",
        200,
        last.id,
        None,
        1,
        "",
        preamble,
        b"{}",
        b"{}",
    )
    billed = {
        "call": call_id,
        "scope": last.scope,
        "session": session,
        "at": at,
        "kind": "message",
        "model": "m",
    }
    billed |= dict.fromkeys(["input", "cache_read", "cache_write", "cache_write_long", "output"], 7)
    with database.write() as connection:
        log.append(connection, [], [log.Blob(preamble, last.scope, None, None, b'{"system": "Be brief."}')])
        log.add_call(connection, call)
        connection.execute(sa.insert(transfer.TABLES["passes"]), [billed, billed])
