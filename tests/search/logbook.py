"""Writing conversations straight into the log."""

import uuid

import msgspec

from refold.store import log


def user(content, **fields):
    return {"role": "user", "content": content, **fields}


def assistant(content, **fields):
    return {"role": "assistant", "content": content, **fields}


def call(call_id, name, **arguments):
    return assistant([{"type": "tool_use", "id": call_id, "name": name, "input": arguments}])


def result(call_id, text):
    return user([{"type": "tool_result", "tool_use_id": call_id, "content": text}])


def entries_of(messages, scope="team", session=None, at=0.0, after=()):
    """A text stands for a user's message. `after` holds the ids of the branch so far."""
    session, parent, rows = session or uuid.uuid4().hex, after[-1] if after else None, []
    for position, message in enumerate(messages, len(after)):
        message = user(message) if isinstance(message, str) else message
        body = msgspec.json.encode(message)
        entry_id = uuid.uuid4().hex
        rows.append(
            log.Entry(entry_id, parent, scope, session, position, "anthropic", message["role"], at, body)
        )
        parent = entry_id
    return rows


class Logbook:
    def __init__(self, database):
        self._database = database

    def add(self, *messages, **place):
        """One conversation; returns its ids."""
        return self._append(entries_of(messages, **place))

    def add_apart(self, *messages, **place):
        """Each message as a conversation of its own."""
        return self._append([row for message in messages for row in entries_of([message], **place)])

    def _append(self, rows):
        with self._database.write() as connection:
            log.append(connection, rows)
        return [row.id for row in rows]
