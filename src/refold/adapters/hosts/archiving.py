"""Archiving a host's transcript: once, and so that `handover` finds it."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from refold.adapters.hosts.notes import Notes
from refold.errors import InvalidInput
from refold.hosts.logs.transcript import Transcript
from refold.hosts.registry import WITH_HOOKS
from refold.memory.importing import archive
from refold.memory.scopes import checkout_of
from refold.memory.service import Memory
from refold.store import sessions


def archive_unless_proxied(memory: Memory, scope: str, session: str, transcript: Transcript) -> str | None:
    """The ref at which it ends. None if its last reply came through a proxy, which has archived it all."""
    with memory.database.read() as connection:
        last_proxied = sessions.last_answered_at(connection, session)
    if last_proxied and all(call.time <= last_proxied for call in transcript.calls[:-1]):
        return None
    ref = archive(memory, scope, transcript)[-1]
    note_if_main(transcript, ref)
    return ref


def archive_subagents(
    memory: Memory, scope: str, parent: Transcript, read: Callable[[Path], Transcript]
) -> None:
    if parent.format in WITH_HOOKS:
        for path in WITH_HOOKS[parent.format][0].module("logs").subagents_of(parent.path):
            with suppress(InvalidInput):  # it has no reply yet
                archive(memory, scope, read(path))


def note_if_main(transcript: Transcript, ref: str) -> None:
    with suppress(OSError, ValueError):
        if transcript.folder and not transcript.is_subagent and Path(transcript.folder).is_dir():
            Notes().worked_in(checkout_of(Path(transcript.folder)), ref, transcript.calls[-1].time)
