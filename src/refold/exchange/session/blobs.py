"""The texts that refold has put in one session's windows: loaded for a request, and saved with its call."""

import hashlib
from collections.abc import Iterable, Sequence

import msgspec

from refold.exchange.engine import Engine, Kept
from refold.exchange.redacting import redacted
from refold.store import log
from refold.store.database import Connection
from refold.wire.dialect import Dialect, Piece, Raw


class SessionBlobs:
    def __init__(self, engine: Engine, dialect: Dialect, session: str) -> None:
        self._engine, self._dialect, self._session = engine, dialect, session
        self.held: dict[str, Kept] = {}
        self.garbled: list[str] = []
        self._unwritten: set[str] = set()

    def load(self, connection: Connection | None, wanted: Sequence[str], *, were_saved: bool) -> None:
        cache = self._engine.blobs
        self.held = {blob: kept for blob in wanted if (kept := cache.get(blob))}
        self._unwritten.update(() if were_saved else self.held)
        if connection and (missing := [blob for blob in wanted if blob not in self.held]):
            for blob, body in log.read_blobs(connection, missing).items():
                if blob != blob_id(self._session, body):  # it is rebuilt, like one that was forgotten
                    self.garbled.append(blob)
                    continue
                self.held[blob] = Kept(self._dialect, body)
                cache.put(blob, self.held[blob])

    def keep(self, value: object, entry: str | None = None, *, as_is: bool = False) -> str:
        body = msgspec.json.encode(value)
        body = body if as_is else self._engine.database.redactor.body(body)
        blob = blob_id(self._session, body)
        if blob not in self.held:
            self.held[blob] = Kept(self._dialect, body, entry)
            self._unwritten.add(blob)
        return blob

    def keep_pieces(
        self, pieces: Sequence[Piece], entry: str | None = None, *, withhold: bool = False
    ) -> str:
        pieces = redacted(self._engine.database.redactor, self._dialect, pieces, withhold=withhold)
        return self.keep([Raw(piece.raw) for piece in pieces], entry, as_is=True)

    def unwritten(self, wanted: Iterable[str]) -> dict[str, Kept]:
        return {blob: self.held[blob] for blob in wanted if blob in self._unwritten}


def blob_id(owner: str, body: bytes) -> str:
    return hashlib.sha256(owner.encode() + b"\0" + body).hexdigest()[:32]
