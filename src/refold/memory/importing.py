"""Archiving recorded sessions, so that they can be recalled."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from refold.errors import InvalidInput
from refold.hosts.logs.folders import LogFiles, encodable
from refold.hosts.logs.history import UNTIMED_START
from refold.hosts.logs.transcript import NoReply, Transcript
from refold.memory.ingest import ingest
from refold.memory.scopes import repository_scope
from refold.memory.service import Memory
from refold.store import log
from refold.wire.message import NOT_TYPED, Json


class Imported(msgspec.Struct):
    sessions: int = 0
    messages: int = 0
    added: int = 0  # of the messages; the rest were there already, or had been forgotten
    scopes: Counter[str] = msgspec.field(default_factory=Counter)  # sessions in each
    skipped: list[str] = []  # each with its cause
    unanswered: list[str] = []
    broken_lines: dict[str, int] = {}


def import_transcripts(
    memory: Memory,
    found: LogFiles,
    read: Callable[[Path], Transcript],
    scope: str | None,
    progress: Callable[[str, int, int], None] = lambda *_: None,
    on_added: Callable[[Transcript, str], None] = lambda *_: None,
) -> Imported:
    """Each file is one transaction. Without a `scope`, a session goes to that of the folder it ran in."""
    imported = Imported(
        skipped=[f"{encodable(path)}: {reason}" for path, reason in found.passed_over.items()]
    )
    done, total = 0, sum(found.files.values())
    for path, size in found.files.items():
        progress("Importing", done, total)
        done += size
        try:
            transcript = read(path)
            on_added(transcript, _add(memory, transcript, scope, imported))
        except NoReply:
            imported.unanswered.append(encodable(path))
        except InvalidInput as error:
            imported.skipped.append(f"{encodable(path)}: {str(error).removeprefix(f'{path}: ')}")
    for done, each in enumerate(imported.scopes):
        progress("Indexing", done, len(imported.scopes))
        memory.index.catch_up(each)
    return imported


def archive(memory: Memory, scope: str, transcript: Transcript) -> list[str]:
    """One ref for each message, which keeps the time that the transcript gives it."""
    # What a subagent is asked, another agent wrote.
    typed = {(each.position, each.text) for each in transcript.typed if not transcript.is_subagent}
    messages = [
        {
            **message,
            "content": [
                _marked(block, (position, block.get("text")) in typed) for block in message["content"]
            ],
        }
        if message["role"] == "user"
        else message
        for position, message in enumerate(transcript.messages)
    ]
    return ingest(memory, scope, messages, _times(transcript))


def _marked(block: Json, typed: bool) -> Json:
    """Text in a tag says for itself where it is from."""
    is_bare = block["type"] == "text" and not block["text"].lstrip().startswith("<")
    return {**block, NOT_TYPED: True} if is_bare and not typed else block


def _add(memory: Memory, transcript: Transcript, scope: str | None, imported: Imported) -> str:
    """The ref at which it ends."""
    scope = scope or _scope_of(transcript)
    with memory.database.read() as connection:
        latest = log.last_seq(connection)
    refs = archive(memory, scope, transcript)
    with memory.database.read() as connection:
        imported.added += log.count_after(connection, scope, latest)
    imported.sessions += 1
    imported.messages += len(transcript.messages)
    imported.scopes[scope] += 1
    if transcript.broken_lines:
        imported.broken_lines[encodable(transcript.path)] = transcript.broken_lines
    return refs[-1]


def _scope_of(transcript: Transcript) -> str:
    """The one that the hooks give it, if its folder is on this machine, or else the current folder's."""
    with suppress(OSError):
        if transcript.folder and (folder := Path(transcript.folder)).is_absolute() and folder.is_dir():
            return repository_scope(folder)
    return repository_scope()


def _times(transcript: Transcript) -> list[float]:
    """A message has the time of the reply that it is or that it led to."""
    count = len(transcript.messages)
    if transcript.calls[0].time == UNTIMED_START:
        return [transcript.path.stat().st_mtime] * count
    times: list[float] = []
    for call in transcript.calls:
        times += [call.time] * (call.position + 1 - len(times))
    return times + times[-1:] * (count - len(times))
