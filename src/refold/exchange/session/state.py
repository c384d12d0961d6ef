"""One request's dealings with the store: finding where its session stood, and recording where it stands."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import count

import msgspec
from msgspec.structs import replace

from refold.errors import StoreError
from refold.exchange.engine import Engine, Kept, logger
from refold.exchange.session import erased, links, placing, rewinds
from refold.exchange.session.blobs import SessionBlobs, blob_id
from refold.exchange.session.matching import Match, Matcher
from refold.memory.entries import entries_from, entry_beside
from refold.store import ledger, log, sessions
from refold.store import lineage as lineages
from refold.store.database import Connection
from refold.store.ledger import PassRow
from refold.store.lineage import Lineage
from refold.store.log import Blob, CallRow, Entry
from refold.window.activity.tracker import Activity
from refold.window.branch import Branch
from refold.window.view import Sequel, View, view_of
from refold.wire.chain import REF_LENGTH, digest_key
from refold.wire.dialect import Piece, Raw, Request

_MOST_EARLIER = 50


class Session:
    """`name` is the caller's own id for the conversation. `label` is that, or else the host's."""

    def __init__(
        self,
        engine: Engine,
        branch: Branch,
        request: Request,
        label: str | None,
        name: str | None,
        *,
        dry: bool,
    ) -> None:
        self.engine, self.branch, self.now = engine, branch, engine.clock()
        branch.redact = partial(engine.database.redactor.value, withhold=True)
        self.id = ""
        self.label, self.name = name or label, name
        self.preamble_id = blob_id(branch.scope, request.preamble.digest.encode())
        self.dry = dry  # nothing is written
        self.on_subscription = False
        self.previous: CallRow | None = None
        self.sequel: Sequel | None = None
        self.failure: StoreError | None = None
        self.follows_summary = False  # the host has just compacted the session into this history
        self.prefix_holds = True  # the client has changed nothing in the window since its last call
        self.lost_its_fold = False  # because the client changed what was folded
        self.request = request
        self._match: Match | None = None
        self._archived = 0
        self._logged_changes: set[str] = set()
        self._earlier_tips: Sequence[str] = ()
        self._rebuilds = False

    # Where the session stood

    def resume(self) -> View:
        view = None
        with self.using_store(), self.engine.database.read() as connection:
            erasures = log.erasures(connection)
            self.engine.notice_erasures(erasures)
            matcher = Matcher(self.engine, connection, self.branch, self.preamble_id, self.label)
            match = matcher.find(self.branch.last_reply().stop)
            erased.leave_out(connection, self.branch, matcher, match, self.name)
            view = self._open(connection, match)
            view = replace(view, erasures=erasures)
        if view is None:
            view = self._without_store()
        gone = placing.ranges_of(self.branch.forgotten | self.branch.amended)
        is_news = not placing.positions_in(gone) <= placing.positions_in(view.forgotten)
        view = self._without_missing_blobs(replace(view, forgotten=gone, must_rebuild=is_news))
        self._earlier_tips, self._rebuilds = view.earlier, view.must_rebuild
        return view

    def _without_store(self) -> View:
        if self.id:  # it failed after the branch was placed
            self.previous, self.blobs = None, SessionBlobs(self.engine, self.branch.dialect, self.id)
            return View()
        if match := Matcher.remembered(self.engine, self.branch, self.preamble_id):
            self.branch.erase(erased.in_lineage(None, self.branch, match))
        return self._open(None, match)

    def _open(self, connection: Connection | None, match: Match | None) -> View:
        if (
            match
            and match.continues
            and not self._opens_with_new_summary(match)
            and not self._is_a_twin(match)
        ):
            return self._continue(connection, match)
        view = self._begin(connection, match)
        self.blobs = SessionBlobs(self.engine, self.branch.dialect, self.id)
        return view

    def _opens_with_new_summary(self, match: Match) -> bool:
        """Hosts keep the latest turns after their summary, and those echo the history that it replaced."""
        if (alignment := match.alignment) is None:
            return False
        new = {
            each.sent_at
            for each in self.branch.changes_by(match.lineage.ids, alignment)
            if each.id not in match.logged
        }
        if trimmed := alignment.trimmed:  # the provider's own summary is a reply, and so is found in the log
            later = (slot for slot in alignment.slots[trimmed[0] :] if slot is not None)
            new.update(slot for slot in later if self.branch.shapes[slot].has_summary)
        return bool(new) and any(position in new for position, _ in links.summaries_in(self.branch))

    def _is_a_twin(self, match: Match) -> bool:
        return not match.is_settled and self._is_renamed(match)

    def _is_renamed(self, match: Match) -> bool:
        known = match.call or match.latest
        return bool(self.name and known and known.label and self.name not in (known.label, known.session))

    def _begin(self, connection: Connection | None, match: Match | None) -> View:
        """A root of its own, in a new session or in one that it is known to belong to."""
        view, session = View(), ""
        if connection and self.request.continues:
            view, session = self._after_stored_response(connection)
        elif connection:
            proven = (
                match.call if match and match.is_settled and match.alignment and not match.unproven else None
            )
            view, session = self._after_summary(
                links.find_summarised(connection, self.branch, self.label) or proven
            )
        self.id = session or self._named(connection) or self._new_id(connection)
        self.branch.follow((), root=f"{self.id} {self.now!r}")
        return view

    def _named(self, connection: Connection | None) -> str:
        """A name joins calls in the books. It gives no access to what they said."""
        found = sessions.named(connection, self.branch.scope, self.name) if connection and self.name else []
        return next(iter(found), "")

    def _new_id(self, connection: Connection | None) -> str:
        """From the clock, and not by chance, so that a replay gives the same refs each time."""
        for attempt in count():
            seed = f"{self.branch.paths[-1]} {self.now!r} {attempt}"
            session = hashlib.sha256(seed.encode()).hexdigest()[:REF_LENGTH]
            if not (connection and lineages.is_in_use(connection, session)) and (
                self.dry or self.engine.begun.claim(session, True)
            ):
                break
        return session

    def _continue(self, connection: Connection | None, match: Match) -> View:
        branch = self.branch
        placing.place(branch, match)
        self._match, self.id, self._logged_changes = match, match.session, set(match.logged)
        self._archived = len(match.lineage.ids) * match.was_saved
        call = self._call_before(connection, match)
        view = view_of(call.view) if call else None
        if call is None or view is None:
            self.blobs = SessionBlobs(self.engine, branch.dialect, self.id)
            return View(unproven=placing.ranges_of(match.unproven))
        self.previous, self.id = call, call.session
        self.label = call.label if self.label in (None, call.session) else self.label
        view = self._after(call, replace(view, sequel=""), match)
        self.blobs = SessionBlobs(self.engine, branch.dialect, self.id)
        self.blobs.load(connection, view.blobs(), were_saved=match.was_saved)
        return self._fork(connection, view) if self._is_renamed(match) else view

    def _call_before(self, connection: Connection | None, match: Match) -> CallRow | None:
        """The call that this request repeats, or else the latest that was made on its branch."""
        branch, latest, reply = self.branch, match.latest, self.branch.last_reply()
        if latest and (latest.request, latest.reply, latest.preamble) == (
            branch.ids[-1],
            None,
            self.preamble_id,
        ):
            return latest
        if connection is None or (match.call and len(match.lineage.ids) == reply.stop):
            return match.call
        if reply.start and (
            call := log.call_with_request(connection, branch.ids[reply.start - 1], self.preamble_id)
        ):
            return call
        known = log.last_known_reply(connection, match.lineage.ids[::-1])
        return match.call or (log.calls_with_reply(connection, known)[0] if known else None)

    def _after(self, call: CallRow, view: View, match: Match) -> View:
        branch, ids = self.branch, self.branch.ids
        echoed = call.reply is None or (view.seen <= len(ids) and ids[view.seen - 1] == call.reply)
        doubted = call.preamble != self.preamble_id and not match.is_settled
        if doubted or not echoed:  # hidden turns belong to the reply that they led to
            patches = {p: blob for p, blob in view.patches.items() if p < call.length and not doubted}
            view = view if patches == view.patches else view.with_new_prefix(len(ids))
            seen = view.seen if echoed else call.length
            view = replace(view, patches=patches, seen=seen, note="" if doubted else view.note)
        carried, self.prefix_holds = placing.carried(view, branch, match.unproven)
        self.lost_its_fold = bool(view.layers) and not carried.layers
        thought_since = any(shape.seal for shape in branch.shapes[view.seen + (not echoed) :])
        return carried.with_new_prefix(len(ids)) if (view.tools or view.layers) and thought_since else carried

    def _fork(self, connection: Connection | None, view: View) -> View:
        """The caller has copied a conversation under another name: its bill and its erasure are its own."""
        old, self.id = self.blobs.held, self._named(connection) or self._new_id(connection)
        self.blobs = SessionBlobs(self.engine, self.branch.dialect, self.id)
        names = {blob: self.keep(Raw(kept.body), kept.entry, as_is=True) for blob, kept in old.items()}
        return view.with_blobs_renamed(names).metered(spent=0.0, unmanaged=0.0)

    def _after_summary(self, call: CallRow | None) -> tuple[View, str]:
        if call is None or (old := view_of(call.view)) is None:
            return View(), ""
        self.follows_summary = True
        earlier = () if old.unproven else (*old.earlier, call.request)[-_MOST_EARLIER:]
        return View(earlier=earlier).metered(
            spent=old.meter.spent, unmanaged=old.meter.unmanaged
        ), call.session

    def _after_stored_response(self, connection: Connection) -> tuple[View, str]:
        calls = log.calls_with_link(connection, links.response_key(self.branch.scope, self.request.continues))
        if not calls:
            return View(), ""
        old = view_of(calls[0].view) or View()
        for body in log.read_blobs(connection, [old.sequel]).values():
            self.sequel = msgspec.json.decode(body, type=Sequel)
        return View(meter=old.meter, records=old.records), calls[0].session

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

    def _without_missing_blobs(self, view: View) -> View:
        if not view.must_rebuild and all(blob in self.blobs.held for blob in view.blobs()):
            return view
        return replace(
            view.with_new_prefix(len(self.branch)),
            must_rebuild=True,
            tools=view.tools if view.tools in self.blobs.held else "",
            note=view.note if view.note in self.blobs.held else "",
            layers=(),
            patches={},
            inserts={},
            running=(),
            stripped=len(self.branch),  # thinking may repeat what was forgotten
        )

    # Blobs

    def pieces(self, blob: str) -> Sequence[Piece]:
        return self.blobs.held[blob].pieces

    def body(self, blob: str) -> bytes:
        return self.blobs.held[blob].body

    def keep(self, value: object, entry: str | None = None, *, as_is: bool = False) -> str:
        return self.blobs.keep(value, entry, as_is=as_is)

    def keep_pieces(
        self, pieces: Sequence[Piece], entry: str | None = None, *, withhold: bool = False
    ) -> str:
        return self.blobs.keep_pieces(pieces, entry, withhold=withhold)

    # Where it stands

    def archive(self) -> bool:
        """Commit the history to the log. Nothing may leave the window unless this says True."""
        if not self.dry and not self.failure and self._archived < len(self.branch):
            with self.using_store():
                with self.engine.database.write() as connection:
                    log.append(connection, self._new_entries())
                self._archived = len(self.branch)
                self._logged_changes.update(change.id for change in self.branch.changes)
        return self.dry or self._archived >= len(self.branch)

    def commit(self, view: View, call: CallRow, passes: list[PassRow]) -> None:
        engine = self.engine
        if activity := self.__dict__.pop("activity", None):
            engine.activities.put(self.id, activity)
        fresh, is_current = (
            self.blobs.unwritten(view.blobs()),
            engine.erasures == view.erasures or bool(self.failure),
        )
        backlog, caught_up = engine.memory.backlog, []
        if not self.failure:
            with self.using_store(), engine.database.write() as connection:
                if log.erasures(connection) != view.erasures:
                    fresh, is_current = (
                        {},
                        False,
                    )  # they may quote what has just been forgotten; the next request rebuilds them
                log.delete_blobs(connection, self.blobs.garbled)
                log.append(connection, self._new_entries(call.length), self._new_blobs(fresh))
                if self._match and self._match.was_saved and self._match.session == self.id:
                    rewinds.mark(
                        connection, self.branch, self.id, self.now, self.previous, self._match.latest
                    )
                caught_up = backlog.add_to(connection)
                log.add_call(connection, call)
                ledger.add(connection, passes)
        if self.failure:
            backlog.keep(call, passes)
        elif caught_up:
            backlog.discard(caught_up)
        for blob, kept in fresh.items():
            engine.blobs.put(blob, kept)
        if call.reply and is_current:
            engine.recent_calls.put(self.branch.paths[-1], call)
            engine.lineages.put(call.reply, self._lineage(call.length))

    def _lineage(self, relayed_from: int) -> Lineage:
        """So that the next request need not read it. It takes the place of the one that it extends."""
        branch, old = (
            self.branch,
            self._match.lineage if self._match else Lineage([], [], [], frozenset(), frozenset(), {}),
        )
        for tip in reversed(old.ids):  # an earlier one, if other proxies have taken the calls since
            if self.engine.lineages.take(tip):
                break
        new = range(len(old.ids), len(branch))
        return Lineage(
            branch.ids,
            [*old.digests, *(digest_key(branch.shapes[at]) for at in new)],
            [*old.replies, *(branch.shapes[at].role == "assistant" for at in new)],
            old.relayed.union(range(relayed_from, len(branch))),
            old.forgotten.union(at for at in branch.forgotten if at in new),
            old.amended
            | {at: bytes(next(branch.whole(at, at + 1)).raw) for at in branch.amended if at in new},
            "" if self._match and self._match.alignment else branch.paths[-1],
        )

    def _new_entries(self, relayed_from: int | None = None) -> list[Entry]:
        branch = self.branch
        changes = [
            entry_beside(branch, each.id, each.position, each.piece, self.id, self.now, each.stands_for)
            for each in branch.changes
            if each.id not in self._logged_changes
        ]
        return [*changes, *entries_from(branch, self._archived, self.id, self.now, relayed_from)]

    def _new_blobs(self, fresh: dict[str, Kept]) -> list[Blob]:
        scope = self.branch.scope
        blobs = [Blob(blob, scope, self.id, kept.entry, kept.body) for blob, kept in fresh.items()]
        previous = self.previous
        if (
            previous is None
            or previous.preamble != self.preamble_id
            or not (self._match and self._match.was_saved)
        ):
            blobs.append(Blob(self.preamble_id, scope, None, None, self.request.preamble.body))
        return blobs

    @contextmanager
    def using_store(self) -> Iterator[None]:
        try:
            yield
        except StoreError as error:
            self.failure = error
            logger.error("%s. Nothing more leaves the window until the store works again.", error)
