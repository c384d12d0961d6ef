"""The ledger's rows for calls that were made while the store was out of order.

Each call waits in a file, so that it outlasts its process and any other on the machine can add it. The rows
hold no text of a conversation.
"""

import hashlib
import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec.structs import replace

from refold.store import ledger, log, transfer
from refold.store.database import Connection, Database
from refold.store.ledger import PassRow
from refold.store.log import CallRow
from refold.system.files import state_folder, write_privately

logger = logging.getLogger("refold")

MOST_CALLS = 10_000
_UNSAVED = -1  # the status of a call whose entries and blobs the store may lack

_Waiting = tuple[CallRow, list[PassRow]]


class Backlog:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._unfiled: dict[str, _Waiting] = {}  # the disk is out of order too
        self._is_due = True  # an earlier process may have left some

    @cached_property
    def _folder(self) -> Path:
        store = hashlib.sha256(ascii(self._database.name).encode()).hexdigest()[:24]
        return state_folder() / "ledger" / store

    def keep(self, call: CallRow, passes: list[PassRow]) -> None:
        self._is_due = True
        if len(self._files()) + len(self._unfiled) >= MOST_CALLS:
            logger.error("%s calls are waiting for the store, so the ledger will lack this one.", MOST_CALLS)
            return
        label = self._database.redactor.row({"label": call.label})["label"]
        waiting = replace(call, label=label, reply=None, status=_UNSAVED), passes
        try:
            write_privately(self._folder / f"{call.id}.call", msgspec.msgpack.encode(waiting))
        except (OSError, RuntimeError, ValueError, OverflowError):
            self._unfiled[call.id] = waiting
        self._is_due = True

    def add_to(self, connection: Connection) -> list[str]:
        """Returns what to `discard` once the transaction has committed. Adding twice does no harm."""
        if not self._is_due:
            return []
        self._is_due = False  # first, so that a call which is kept meanwhile makes it due again
        unfiled, files = self._unfiled.copy(), self._files()
        waiting = [*unfiled.values(), *filter(None, map(_read, files))]
        erased_at = transfer.tombstone_times(connection) if waiting else {}
        for call, passes in sorted(waiting, key=lambda each: each[0].at):
            scope = log.concealed(call.scope)
            marks = ("scope", scope, ""), ("session", scope, call.session)
            if all(erased_at.get(mark, -1) < call.at for mark in marks) and log.add_call(connection, call):
                ledger.add(connection, passes)
        return [*unfiled, *(path.stem for path in files)]

    def discard(self, ids: Sequence[str]) -> None:
        for id_ in ids:
            self._unfiled.pop(id_, None)
            with suppress(OSError, RuntimeError):
                (self._folder / f"{id_}.call").unlink()

    def catch_up(self, *, only_own: bool = False) -> None:
        """In a transaction of its own. With `only_own`, just if some would end with this process."""
        if self._unfiled or (not only_own and self._files()):
            self._is_due = True
            try:
                with self._database.write() as connection:
                    added = self.add_to(connection)
                self.discard(added)
            finally:
                self._is_due = True

    def _files(self) -> list[Path]:
        try:
            return list(self._folder.glob("*.call"))
        except (OSError, RuntimeError):  # the latter if there is no home folder
            return []


def _read(path: Path) -> _Waiting | None:
    """None if another process has taken it, or a power cut has damaged it."""
    try:
        return msgspec.msgpack.decode(path.read_bytes(), type=_Waiting)
    except (OSError, ValueError):
        return None
