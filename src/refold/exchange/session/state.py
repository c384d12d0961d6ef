"""One request's dealings with the store: finding where its session stood, and recording where it stands."""

import hashlib
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property

import msgspec
import sqlalchemy as sa

from refold.errors import StoreError
from refold.exchange.engine import Engine, Kept, logger
from refold.exchange.session import links, matching
from refold.store import ledger, log
from refold.store.ledger import PassRow
from refold.store.log import Blob, CallRow, Entry
from refold.window.branch import Branch
from refold.window.view import Sequel, View
from refold.wire.dialect import Piece, Raw, Request

_MOST_EARLIER = 50

_decode_view = msgspec.json.Decoder(View).decode


class Session:
    def __init__(
        self, engine: Engine, branch: Branch, request: Request, label: str | None, *, dry: bool
    ) -> None:
        preamble = request.preamble
        self._continues = request.continues
        self.sequel: Sequel | None = None
        self.engine = engine
        self.branch = branch
        self.now = engine.clock()
        self.id = secrets.token_hex(6)
        self.label = label
        self.view = View()
        self.follows_summary = False  # the host has just compacted the session into this history
        self.previous: CallRow | None = None
        self.failure: StoreError | None = None
        self.must_rebuild = False  # something in the window was forgotten
        self.preamble_id = _digest(branch.scope, preamble.digest.encode())
        self.dry = dry  # nothing is written
        self._preamble = preamble
        self._archived = 0
        self._blobs: dict[str, Kept] = {}
        self._unwritten: set[str] = set()
        self._garbled: list[str] = []

    # Where the session stood

    def resume(self) -> None:
        erasures = None
        with self.using_store(), self.engine.database.read() as connection:
            erasures = log.erasures(connection)
            self.engine.notice_erasures(erasures)
            self._continue(self._find_call(connection))
            if self._continues:
                self._follow_stored_response(connection)
            elif self.previous is None:
                self._link(links.find_summarised(connection, self.branch, self.label))
            self._load_blobs(connection)
            if self.previous and matching.is_taken(connection, self.branch, self.previous):
                self._branch_off()
            if self.view.erasures != erasures or self.previous is None:
                self._find_forgotten(connection)
                self.view.erasures = erasures
        if self.failure and self.previous is None:
            self._continue(self._find_unsaved_call())
            self._load_blobs(None)
        self.branch.forgotten = frozenset(p for start, end in self.view.forgotten for p in range(start, end))
        self._drop_missing_blobs()

    def _find_call(self, connection: sa.Connection) -> CallRow | None:
        if not self.branch.last_reply():
            return None
        return (
            matching.by_reply(connection, self.branch, self.preamble_id)
            or self._find_unsaved_call()
            or matching.despite_changes(connection, self.branch, self.preamble_id)
        )

    def _find_unsaved_call(self) -> CallRow | None:
        reply = self.branch.last_reply()
        call = self.engine.recent_calls.get(self.branch.ids[reply[-1]]) if reply else None
        if call is None or (call.preamble != self.preamble_id and not self.branch.shapes[reply[-1]].opens):
            return None
        return msgspec.structs.replace(call, status=_UNSAVED)

    def _continue(self, call: CallRow | None) -> None:
        if call is None or (view := _view_of(call)) is None:
            return
        branch, ids = self.branch, self.branch.ids
        view.sequel = ""
        if not matching.was_asked(branch, call):
            self._continue_after_changed_turn(call, view)
            return
        self.previous, self.id, self.view = call, call.session, view
        echoed = call.reply is None or (view.seen <= len(ids) and ids[view.seen - 1] == call.reply)
        doubted = call.preamble != self.preamble_id and matching.could_be_a_strangers(branch, call)
        if doubted or not echoed:  # hidden turns belong to the reply that they led to
            if view.drop_patches(0 if doubted else call.length):
                view.change_prefix(len(ids))
            view.seen, view.note = view.seen if echoed else call.length, "" if doubted else view.note
        self._archived = 0 if call.status == _UNSAVED else view.seen
        unseen_from = view.seen + (not echoed)
        if (view.tools or view.layers) and any(shape.seal for shape in branch.shapes[unseen_from:]):
            view.change_prefix(len(ids))

    def _continue_after_changed_turn(self, call: CallRow, view: View) -> None:
        """The client kept the call's reply, but not all of the turn that it answered."""
        branch, reply = self.branch, self.branch.last_reply()
        agreed = branch.turn_start(reply.start)
        same_call = matching.is_unique(branch, reply)
        # What a model wrote may quote the part that was not kept, and the call may have been a stranger's.
        model_wrote = bool(view.note) or any(layer.kind in ("summary", "cleared") for layer in view.layers)
        if view.cut > agreed or (model_wrote and not same_call):
            return
        hidden = {p - call.length + reply.start: blob for p, blob in view.patches.items() if p >= call.length}
        view.drop_patches(min(reply.start, call.length) if same_call else agreed)
        view.patches |= hidden if same_call else {}
        view.inserts = {min(position, reply.start - 1): blob for position, blob in view.inserts.items()}
        view.seen = reply.stop
        if view.tools or view.layers:
            view.change_prefix(len(branch))
        self.previous, self.id, self.view, self._archived = call, call.session, view, agreed

    def _branch_off(self) -> None:
        """Become a session of its own, so that neither its bill nor its erasure is a stranger's."""
        self.id, old = secrets.token_hex(6), dict(self._blobs)
        self.view.rename_blobs({blob: self.keep(Raw(kept.body), kept.entry) for blob, kept in old.items()})
        self.view.meter.spent = self.view.meter.unmanaged = 0.0

    def _link(self, call: CallRow | None) -> None:
        if call and (old := _view_of(call)):
            self.id, self.follows_summary = call.session, True
            self.view.earlier = (*old.earlier, call.request)[-_MOST_EARLIER:]
            self.view.meter.spent, self.view.meter.unmanaged = old.meter.spent, old.meter.unmanaged

    def _follow_stored_response(self, connection: sa.Connection) -> None:
        for call in log.calls_with_link(connection, links.response_key(self.branch.scope, self._continues))[
            :1
        ]:
            old = _view_of(call) or View()
            self.id, self.view.meter = call.session, old.meter
            for body in log.read_blobs(connection, [old.sequel]).values():
                self.sequel = msgspec.json.decode(body, type=Sequel)

    @cached_property
    def earlier(self) -> list[Branch]:
        """The histories that the host compacted into this one, oldest first."""
        if not self.view.earlier:
            return []
        with self.engine.database.read() as connection:
            return links.earlier_branches(connection, self.branch.scope, self.view.earlier)

    def _load_blobs(self, connection: sa.Connection | None) -> None:
        wanted = self.view.blobs()
        self._blobs = {blob: kept for blob in wanted if (kept := self.engine.blobs.get(blob))}
        if self.previous and self.previous.status == _UNSAVED:
            self._unwritten.update(self._blobs)
        if connection and (missing := [blob for blob in wanted if blob not in self._blobs]):
            for blob, body in log.read_blobs(connection, missing).items():
                if blob != _digest(self.id, body):  # it is rebuilt, like one that was forgotten
                    self._garbled.append(blob)
                    continue
                self._blobs[blob] = Kept(self.branch.dialect, body)
                self.engine.blobs.put(blob, self._blobs[blob])

    def _find_forgotten(self, connection: sa.Connection) -> None:
        # What follows the last reply is being said now, even if the same was once forgotten.
        past = self.branch.ids[: self.branch.last_reply().stop]
        gone = log.forgotten_among(connection, self.branch.scope, past) if past else set()
        ranges: list[tuple[int, int]] = []
        for position in (position for position, entry_id in enumerate(past) if entry_id in gone):
            start = ranges.pop()[0] if ranges and ranges[-1][1] == position else position
            ranges.append((start, position + 1))
        if ranges != self.view.forgotten:
            self.view.forgotten = ranges
            self.must_rebuild = True

    def _drop_missing_blobs(self) -> None:
        view = self.view
        if not self.must_rebuild and all(blob in self._blobs for blob in view.blobs()):
            return
        self.must_rebuild = True
        view.tools = view.tools if view.tools in self._blobs else ""
        view.note = view.note if view.note in self._blobs else ""
        view.layers, view.patches, view.inserts, view.running = [], {}, {}, ()
        view.stripped = len(self.branch)  # thinking may repeat what was forgotten
        view.change_prefix(len(self.branch))

    # Blobs

    def pieces(self, blob: str) -> Sequence[Piece]:
        return self._blobs[blob].pieces

    def body(self, blob: str) -> bytes:
        return self._blobs[blob].body

    def keep(self, value: object, entry: str | None = None) -> str:
        body = msgspec.json.encode(value)
        blob = _digest(self.id, body)
        if blob not in self._blobs:
            self._blobs[blob] = Kept(self.branch.dialect, body, entry)
            self._unwritten.add(blob)
        return blob

    def keep_pieces(self, pieces: Sequence[Piece], entry: str | None = None) -> str:
        return self.keep([Raw(piece.raw) for piece in pieces], entry)

    # Where it stands

    def archive(self) -> bool:
        """Commit the history to the log. Nothing may leave the window unless this says True."""
        if not self.dry and not self.failure and self._archived < len(self.branch):
            with self.using_store():
                with self.engine.database.write() as connection:
                    log.append(connection, self._new_entries())
                self._archived = len(self.branch)
        return self.dry or self._archived >= len(self.branch)

    def commit(self, call: CallRow, passes: list[PassRow]) -> None:
        engine = self.engine
        fresh = {blob: self._blobs[blob] for blob in self.view.blobs() if blob in self._unwritten}
        backlog = []
        if not self.failure:
            with suppress(IndexError):
                while True:
                    backlog.append(engine.unsaved.popleft())
            with self.using_store(), engine.database.write() as connection:
                if log.erasures(connection) != self.view.erasures:
                    fresh = {}  # they may quote what has just been forgotten; the next request rebuilds them
                log.delete_blobs(connection, self._garbled)
                log.append(connection, self._new_entries(), self._new_blobs(fresh))
                for earlier_call, earlier_passes in backlog:
                    unsaved = msgspec.structs.replace(earlier_call, reply=None, status=_UNSAVED)
                    if log.add_call(connection, unsaved):
                        ledger.add(connection, earlier_passes)
                log.add_call(connection, call)
                ledger.add(connection, passes)
        if self.failure:
            engine.unsaved.extend([*backlog, (call, passes)])
        for blob, kept in fresh.items():
            engine.blobs.put(blob, kept)
        if call.reply:
            engine.recent_calls.put(call.reply, call)

    def _new_entries(self) -> list[Entry]:
        branch = self.branch
        return [
            Entry(
                id=entry_id,
                parent=branch.ids[position - 1] if position else None,
                scope=branch.scope,
                session=self.id,
                position=position,
                dialect=branch.dialect.name,
                role=piece.shape.role,
                at=self.now,
                body=bytes(piece.raw),
            )
            for entry_id, position, piece in branch.as_sent(self._archived)
        ]

    def _new_blobs(self, fresh: dict[str, Kept]) -> list[Blob]:
        scope = self.branch.scope
        blobs = [Blob(blob, scope, self.id, kept.entry, kept.body) for blob, kept in fresh.items()]
        previous = self.previous
        if previous is None or previous.preamble != self.preamble_id or previous.status == _UNSAVED:
            blobs.append(Blob(self.preamble_id, scope, None, None, self._preamble.body))
        return blobs

    @contextmanager
    def using_store(self) -> Iterator[None]:
        try:
            yield
        except StoreError as error:
            self.failure = error
            logger.error("%s. Nothing more leaves the window until the store works again.", error)


# The status of a call whose entries and blobs the store may lack.
_UNSAVED = -1


def _view_of(call: CallRow) -> View | None:
    try:
        return _decode_view(call.view)
    except ValueError:
        logger.error("Call %s is damaged in the store, so its session starts a new window.", call.id)
        return None


def _digest(owner: str, body: bytes) -> str:
    return hashlib.sha256(owner.encode() + b"\0" + body).hexdigest()[:32]
