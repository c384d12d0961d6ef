"""One request's dealings with the store: finding where its session stood, and recording where it stands."""

import hashlib
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial

import msgspec
from msgspec.structs import replace

from refold.errors import StoreError
from refold.exchange.engine import Engine, Kept, logger
from refold.exchange.redacting import redacted
from refold.exchange.session import links, matching
from refold.store import ledger, log
from refold.store.database import Connection
from refold.store.ledger import PassRow
from refold.store.log import Blob, CallRow, Entry
from refold.window.activity.tracker import Activity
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
        branch.redact = partial(engine.database.redactor.value, withhold=True)
        self.now = engine.clock()
        self.id = secrets.token_hex(6)
        self.label = label
        self.on_subscription = False
        self.follows_summary = False  # the host has just compacted the session into this history
        self.previous: CallRow | None = None
        self.failure: StoreError | None = None
        self.preamble_id = _digest(branch.scope, preamble.digest.encode())
        self.dry = dry  # nothing is written
        self._preamble = preamble
        self._archived = 0
        self._blobs: dict[str, Kept] = {}
        self._unwritten: set[str] = set()
        self._garbled: list[str] = []
        self._earlier_tips: Sequence[str] = ()
        self._rebuilds = False

    # Where the session stood

    def resume(self) -> View:
        view = View()
        with self.using_store(), self.engine.database.read() as connection:
            erasures = log.erasures(connection)
            self.engine.notice_erasures(erasures)
            view = self._continue(self._find_call(connection))
            if self._continues:
                view = self._follow_stored_response(connection, view)
            elif self.previous is None:
                view = self._link(links.find_summarised(connection, self.branch, self.label))
            self._load_blobs(connection, view)
            if self.previous and matching.is_taken(connection, self.branch, self.previous):
                view = self._branch_off(view)
            if view.erasures != erasures or self.previous is None:
                ranges = self._find_forgotten(connection)
                view = replace(
                    view, forgotten=ranges, must_rebuild=ranges != view.forgotten, erasures=erasures
                )
        if self.failure and self.previous is None:
            view = self._continue(self._find_unsaved_call())
            self._load_blobs(None, view)
        self.branch.forgotten = frozenset(p for start, end in view.forgotten for p in range(start, end))
        view = self._without_missing_blobs(view)
        self._earlier_tips, self._rebuilds = view.earlier, view.must_rebuild
        return view

    def _find_call(self, connection: Connection) -> CallRow | None:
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
        return replace(call, status=_UNSAVED)

    def _continue(self, call: CallRow | None) -> View:
        if call is None or (view := _view_of(call)) is None:
            return View()
        branch, ids = self.branch, self.branch.ids
        view = replace(view, sequel="", must_rebuild=False)
        if not matching.was_asked(branch, call):
            return self._continue_after_changed_turn(call, view)
        self.previous, self.id = call, call.session
        echoed = call.reply is None or (view.seen <= len(ids) and ids[view.seen - 1] == call.reply)
        doubted = call.preamble != self.preamble_id and matching.could_be_a_strangers(branch, call)
        if doubted or not echoed:  # hidden turns belong to the reply that they led to
            patches = {p: blob for p, blob in view.patches.items() if p < call.length and not doubted}
            view = view if patches == view.patches else view.with_new_prefix(len(ids))
            seen = view.seen if echoed else call.length
            view = replace(view, patches=patches, seen=seen, note="" if doubted else view.note)
        self._archived = 0 if call.status == _UNSAVED else view.seen
        thought_since = any(shape.seal for shape in branch.shapes[view.seen + (not echoed) :])
        return view.with_new_prefix(len(ids)) if (view.tools or view.layers) and thought_since else view

    def _continue_after_changed_turn(self, call: CallRow, view: View) -> View:
        """The client kept the call's reply, but not all of the turn that it answered."""
        branch, reply = self.branch, self.branch.last_reply()
        agreed = branch.turn_start(reply.start)
        same_call = matching.is_unique(branch, reply)
        # What a model wrote may quote the part that was not kept, and the call may have been a stranger's.
        model_wrote = bool(view.note) or any(layer.kind in ("summary", "cleared") for layer in view.layers)
        if view.cut > agreed or (model_wrote and not same_call):
            return View()
        kept_until = min(reply.start, call.length) if same_call else agreed
        patches = {p: blob for p, blob in view.patches.items() if p < kept_until}
        if same_call:
            patches |= {
                p - call.length + reply.start: blob for p, blob in view.patches.items() if p >= call.length
            }
        inserts = {min(position, reply.start - 1): blob for position, blob in view.inserts.items()}
        view = replace(view, patches=patches, inserts=inserts, seen=reply.stop)
        self.previous, self.id, self._archived = call, call.session, agreed
        return view.with_new_prefix(len(branch)) if view.tools or view.layers else view

    def _branch_off(self, view: View) -> View:
        """Become a session of its own, so that neither its bill nor its erasure is a stranger's."""
        self.id, old = secrets.token_hex(6), dict(self._blobs)
        names = {blob: self.keep(Raw(kept.body), kept.entry, as_is=True) for blob, kept in old.items()}
        return view.with_blobs_renamed(names).metered(spent=0.0, unmanaged=0.0)

    def _link(self, call: CallRow | None) -> View:
        if call is None or (old := _view_of(call)) is None:
            return View()
        self.id, self.follows_summary = call.session, True
        view = View(earlier=(*old.earlier, call.request)[-_MOST_EARLIER:])
        return view.metered(spent=old.meter.spent, unmanaged=old.meter.unmanaged)

    def _follow_stored_response(self, connection: Connection, view: View) -> View:
        calls = log.calls_with_link(connection, links.response_key(self.branch.scope, self._continues))
        if not calls:
            return view
        self.id, old = calls[0].session, _view_of(calls[0]) or View()
        for body in log.read_blobs(connection, [old.sequel]).values():
            self.sequel = msgspec.json.decode(body, type=Sequel)
        return replace(view, meter=old.meter, records=old.records)

    @cached_property
    def earlier(self) -> list[Branch]:
        """The histories that the host compacted into this one, oldest first."""
        if not self._earlier_tips:
            return []
        with self.engine.database.read() as connection:
            return links.earlier_branches(connection, self.branch.scope, self._earlier_tips)

    @cached_property
    def activity(self) -> Activity:
        """Taken out of the shared cache while in use; `commit` puts it back."""
        activity = self.engine.activities.take(self.id)
        if activity is None or not activity.leads_to(self.branch) or self._rebuilds:
            activity = Activity(frozenset(self.engine.policy.keep_tools))
            for earlier in self.earlier:
                activity.read_earlier(earlier)
        activity.read_on(self.branch)
        return activity

    def _load_blobs(self, connection: Connection | None, view: View) -> None:
        wanted = view.blobs()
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

    def _find_forgotten(self, connection: Connection) -> tuple[tuple[int, int], ...]:
        # What follows the last reply is being said now, even if the same was once forgotten.
        past = self.branch.ids[: self.branch.last_reply().stop]
        gone = log.forgotten_among(connection, self.branch.scope, past) if past else set()
        ranges: list[tuple[int, int]] = []
        for position in (position for position, entry_id in enumerate(past) if entry_id in gone):
            start = ranges.pop()[0] if ranges and ranges[-1][1] == position else position
            ranges.append((start, position + 1))
        return tuple(ranges)

    def _without_missing_blobs(self, view: View) -> View:
        if not view.must_rebuild and all(blob in self._blobs for blob in view.blobs()):
            return view
        return replace(
            view.with_new_prefix(len(self.branch)),
            must_rebuild=True,
            tools=view.tools if view.tools in self._blobs else "",
            note=view.note if view.note in self._blobs else "",
            layers=(),
            patches={},
            inserts={},
            running=(),
            stripped=len(self.branch),  # thinking may repeat what was forgotten
        )

    # Blobs

    def pieces(self, blob: str) -> Sequence[Piece]:
        return self._blobs[blob].pieces

    def body(self, blob: str) -> bytes:
        return self._blobs[blob].body

    def keep(self, value: object, entry: str | None = None, *, as_is: bool = False) -> str:
        body = msgspec.json.encode(value)
        body = body if as_is else self.engine.database.redactor.body(body)
        blob = _digest(self.id, body)
        if blob not in self._blobs:
            self._blobs[blob] = Kept(self.branch.dialect, body, entry)
            self._unwritten.add(blob)
        return blob

    def keep_pieces(
        self, pieces: Sequence[Piece], entry: str | None = None, *, withhold: bool = False
    ) -> str:
        pieces = redacted(self.engine.database.redactor, self.branch.dialect, pieces, withhold=withhold)
        return self.keep([Raw(piece.raw) for piece in pieces], entry, as_is=True)

    # Where it stands

    def archive(self) -> bool:
        """Commit the history to the log. Nothing may leave the window unless this says True."""
        if not self.dry and not self.failure and self._archived < len(self.branch):
            with self.using_store():
                with self.engine.database.write() as connection:
                    log.append(connection, self._new_entries())
                self._archived = len(self.branch)
        return self.dry or self._archived >= len(self.branch)

    def commit(self, view: View, call: CallRow, passes: list[PassRow]) -> None:
        engine = self.engine
        if activity := self.__dict__.pop("activity", None):
            engine.activities.put(self.id, activity)
        fresh = {blob: self._blobs[blob] for blob in view.blobs() if blob in self._unwritten}
        backlog = []
        if not self.failure:
            with suppress(IndexError):
                while True:
                    backlog.append(engine.unsaved.popleft())
            with self.using_store(), engine.database.write() as connection:
                if log.erasures(connection) != view.erasures:
                    fresh = {}  # they may quote what has just been forgotten; the next request rebuilds them
                log.delete_blobs(connection, self._garbled)
                log.append(connection, self._new_entries(), self._new_blobs(fresh))
                for earlier_call, earlier_passes in backlog:
                    unsaved = replace(earlier_call, reply=None, status=_UNSAVED)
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
