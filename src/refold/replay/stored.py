"""The sessions in refold's own store, as transcripts: what the client sent, not the windows made of it."""

from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import msgspec

from refold.errors import InvalidInput
from refold.figures import TimeRange
from refold.hosts.authorship import asks_for_summary, split_by_author
from refold.hosts.logs.history import History, openai_blocks, tool_use
from refold.hosts.logs.transcript import Json, Transcript
from refold.memory.sources import message_of
from refold.reports import session_reports
from refold.store import log, sessions
from refold.store.database import Database
from refold.window.view import View
from refold.wire.message import Attachment, Message, Result, Text, ToolCall
from refold.wire.size import encoded_tokens

_FEWEST_CALLS = 2  # one call is a title or a check, which no manager changes


class StoredSession(NamedTuple):
    store: str
    id: str


def stored_sessions(store: str, scope: str | None, period: TimeRange) -> list[StoredSession]:
    with closing(session_reports.existing_store(store)) as database:
        found = session_reports.begun(database, scope, period)
    return [StoredSession(store, each.id) for each in reversed(found) if each.calls >= _FEWEST_CALLS]


def read_stored(session: StoredSession) -> Transcript:
    """The branch of its last reply, across the host's compactions."""
    with closing(Database(session.store)) as database, database.read() as connection:
        calls = [call for call in sessions.calls_of(connection, session.id) if call.reply]
        if not calls:
            raise InvalidInput(f"session {session.id} holds no reply from a model")
        last = calls[-1]
        tips = [*msgspec.json.decode(last.view, type=View).earlier, last.reply or ""]
        entries = [entry for tip in tips for entry in log.ancestry(connection, tip)]
        preamble = log.read_blobs(connection, [last.preamble]).get(last.preamble)
    transcript = Transcript(Path(session.id), "refold", model=last.model)
    transcript.preamble_tokens = encoded_tokens(preamble) if preamble else None
    history, times, reply = History(transcript), {call.reply: call.at for call in calls}, list[Json]()
    for entry in entries:
        message = message_of(entry)
        if message and message.role == "assistant":
            reply += _reply_blocks(message)
        if reply and (entry.id in times or entry.role != "assistant"):
            history.reply(reply, times.get(entry.id))
            reply = []
        if message and message.role != "assistant":
            _add_input(history, message)
    if not history.finish().calls:
        raise InvalidInput(f"session {session.id} has been forgotten")
    return transcript


def _reply_blocks(message: Message) -> list[Json]:
    calls = [tool_use(call.id, call.name, call.input) for call in message.of(ToolCall) if not call.by_server]
    return [*({"type": "text", "text": part.text} for part in message.of(Text)), *calls]


def _add_input(history: History, message: Message) -> None:
    for part in message.parts:
        if isinstance(part, Result):
            content = openai_blocks([part.text, *map(_attached, part.attachments)])
            history.result(part.call_id, content, is_error=part.failed)
        elif isinstance(part, Attachment):
            history.user(openai_blocks([_attached(part)]))
        elif isinstance(part, Text) and message.role == "system":
            history.operator(part.text)
        elif isinstance(part, Text) and not asks_for_summary(part.text):
            for author, span in split_by_author(part.text):
                if author != "summary":
                    history.user(span, typed=[span] if author == "person" else ())


def _attached(attachment: Attachment) -> Json | str:
    return attachment.block if attachment.kind == "image" else attachment.text or "[document]"
