"""Finding the logged branch that a request goes on from.

A history that is sent as it was finds its entry by its hash. One that the client has changed finds it by a
reply that it echoes. Strangers can send the same words, so a match is worth as much as it was hard to guess.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from refold.exchange.engine import Engine
from refold.memory.sources import message_of
from refold.store import lineage as lineages
from refold.store import log
from refold.store.database import Connection
from refold.store.lineage import KeyedEntry, Lineage
from refold.store.log import CallRow
from refold.window.alignment import Alignment, align
from refold.window.branch import Branch
from refold.wire.chain import chain_id, digest_key, echo_key, path_key
from refold.wire.dialects import DIALECTS
from refold.wire.shape import Shape

_SETTLED_REPLIES = 4  # that two strangers are not taken to have in common
_LONG_REPLY = 60  # tokens; no one guesses a text so long
ECHOES_TRIED = 3
_MOST_TEMPLATES = 3  # new ones in one request


@dataclass
class Match:
    lineage: Lineage
    session: str
    alignment: Alignment | None = None  # None if the client sent the lineage as it is
    call: CallRow | None = None  # that gave the lineage's last entry
    latest: CallRow | None = None  # of the session
    logged: dict[str, bool] = field(default_factory=dict)  # of the client's changes, as `logged_among` gives
    unproven: frozenset[int] = frozenset()  # what it neither shows, nor proves that it has seen
    is_settled: bool = True  # no stranger has the same history
    was_saved: bool = True
    is_taken: bool = False  # the session has gone on in another way

    @property
    def stop(self) -> int:
        """How many of the client's messages it accounts for."""
        return (self.alignment.slots[-1] or 0) + 1 if self.alignment else len(self.lineage.ids)

    @property
    def continues(self) -> bool:
        """Otherwise it is a session of its own that began alike."""
        return self.is_settled or not self.is_taken


class Matcher:
    def __init__(
        self, engine: Engine, connection: Connection, branch: Branch, preamble: str, label: str | None
    ) -> None:
        self._engine, self._connection, self._branch = engine, connection, branch
        self._preamble, self._label = preamble, label
        self._echoed: dict[int, list[KeyedEntry]] = {}

    def find(self, stop: int) -> Match | None:
        """By the messages before `stop`. Those after it are being said now, whoever said the same before."""
        if not stop:
            return self.failed_opening()
        found = self.exact(stop - 1) or self.remembered(self._engine, self._branch, self._preamble)
        if found and (found.is_settled or self._is_open_to_us(found)):
            return found
        other = self.loose(stop)
        return other if other and (found is None or self._is_open_to_us(other)) else found

    def _is_open_to_us(self, match: Match) -> bool:
        return match.continues and (match.latest is None or match.latest.label == self._label)

    @staticmethod
    def remembered(engine: Engine, branch: Branch, preamble: str) -> Match | None:
        """A call that this process could not save, or cannot read back, while the store is out of order."""
        reply = branch.last_reply()
        call = engine.recent_calls.get(branch.paths[reply[-1]]) if reply else None
        lineage = engine.lineages.get(call.reply or "") if call else None
        if call is None or lineage is None or lineage.path != branch.paths[reply[-1]]:
            return None
        is_own = call.preamble == preamble or branch.shapes[reply[-1]].opens
        return Match(lineage, call.session, call=call, latest=call, was_saved=False) if is_own else None

    def exact(self, index: int) -> Match | None:
        """For a client that has sent all up to this message before."""
        found = lineages.with_path(self._connection, path_key(self._branch.paths[index]))
        return self._best(index, found)

    def loose(self, stop: int) -> Match | None:
        """For one that has changed something before `stop`."""
        branch = self._branch
        replies = [index for index in reversed(range(stop)) if branch.shapes[index].role == "assistant"]
        fallback = None
        for index in replies[:ECHOES_TRIED]:
            found = self._best(index, self.echoes_of(branch.shapes[index]))
            if found and found.continues:
                return found if index == replies[0] else self._deepest(stop, after=index) or found
            fallback = fallback or found
        return self._deepest(stop, after=-1) or fallback

    def failed_opening(self) -> Match | None:
        """A first call that got no reply, and is now sent again."""
        found = self.exact(len(self._branch) - 1)
        latest = found and found.latest
        is_same = latest and (latest.reply, latest.preamble, latest.label) == (
            None,
            self._preamble,
            self._label,
        )
        return found if found and latest and is_same and latest.request == found.lineage.ids[-1] else None

    def lineage_of(self, tip: str) -> Lineage | None:
        return self._engine.lineages.get(tip) or lineages.read(self._connection, tip)

    def _deepest(self, stop: int, after: int) -> Match | None:
        keys = [path_key(path) for path in self._branch.paths[after + 1 : stop]]
        index = lineages.last_known_path(self._connection, keys)
        return None if index is None else self.exact(after + 1 + index)

    def echoes_of(self, reply: Shape) -> list[KeyedEntry]:
        key = echo_key(self._branch.scope, reply)
        if key not in self._echoed:
            self._echoed[key] = lineages.with_echo(self._connection, key)
        return self._echoed[key]

    def _best(self, index: int, entries: list[KeyedEntry]) -> Match | None:
        """Strangers can get the same reply to the same words. What tells them apart decides."""
        seal, best, best_rank = self._branch.shapes[index].seal, None, tuple[int, ...]()
        for match in (match for entry in entries for match in self._matches(index, entry)):
            call = match.call or match.latest
            alike = (
                (seal in (call.seal, ""), call.label == self._label, call.preamble == self._preamble)
                if call
                else ()
            )
            same = index + 1 - (len(match.alignment.changed) if match.alignment else 0)
            rank = (
                sum(alike[:2]) if call else 2,
                match.continues,
                same,
                not match.is_taken,
                alike[2:] == (True,),
                call is not None,
            )
            if rank > best_rank:
                best, best_rank = match, rank
            if match.alignment is None and all(alike) and call and not match.is_taken:
                break
        return best

    def _matches(self, index: int, entry: KeyedEntry) -> Iterator[Match]:
        connection = self._connection
        lineage = self.lineage_of(entry.id)
        if lineage is None or (match := self._weighed(index, entry, lineage)) is None:
            return
        latest = log.latest_call(connection, entry.session)
        at_tip = latest is not None and latest.reply == entry.id
        # Sessions share an entry if one was forked from the other, or if 0.1.0 logged it.
        calls = [latest] if at_tip and entry.echo is not None else log.calls_with_reply(connection, entry.id)
        for call in calls or [None]:
            session = call.session if call else entry.session
            newest = latest if session == entry.session else log.latest_call(connection, session)
            is_ours = bool(self._label and newest and newest.label == self._label)
            is_taken = not is_ours and self._is_taken(index, entry, newest)
            yield replace(match, session=session, call=call, latest=newest, is_taken=is_taken)

    def _is_taken(self, index: int, entry: KeyedEntry, latest: CallRow | None) -> bool:
        if latest is None:
            return log.last_position(self._connection, entry.session) > entry.position
        if latest.reply in (entry.id, None) or latest.length <= entry.position:
            return False
        entry_id, shapes = entry.id, self._branch.shapes[index + 1 :]
        for shape in shapes[: latest.length - entry.position - 1]:  # the same request may be sent again
            entry_id = chain_id(entry_id, shape.digest)
        return entry_id != latest.request

    def _weighed(self, index: int, entry: KeyedEntry, lineage: Lineage) -> Match | None:
        """None if the client's history up to `index` is not this lineage."""
        branch, shapes = self._branch, self._branch.shapes
        if lineage.path == branch.paths[index] or self._is_as_logged(index, entry, lineage):
            is_settled = len(lineage.relayed) >= _SETTLED_REPLIES or any(
                shapes[at].is_unique for at in lineage.relayed
            )
            return Match(lineage, entry.session, is_settled=is_settled and entry.position in lineage.relayed)
        digests, replies = self._digests(lineage), lineage.replies
        sent = shapes[: index + 1]
        alignment = align(digests, replies, list(map(digest_key, sent)), [shape.role for shape in sent])
        if any(shapes[at].opens or shapes[at].closes for at, _ in alignment.added):
            return None  # a fold could part them from their other half
        changes = branch.changes_by(lineage.ids, alignment)
        logged = lineages.logged_among(self._connection, [change.id for change in changes])
        echoed = {at: slot for at in lineage.relayed if (slot := alignment.slots[at]) is not None}
        proof = max(
            (
                at
                for at, slot in echoed.items()
                if shapes[slot].is_unique and self._is_same(at, alignment, entry)
            ),
            default=-1,
        )
        new = [change for change in changes if change.id not in logged and not change.piece.shape.closes]
        new = [change for change in new if change.stands_for or change.piece.shape.role != "assistant"]
        if proof < 0 and (
            len(new) > _MOST_TEMPLATES
            or not all(self._is_unwrapped(each.stands_for, each.sent_at) for each in new)
        ):
            return None
        unchanged = sorted((at for at in echoed if at not in alignment.changed), reverse=True)
        long_ones = [at for at in unchanged if at > proof and shapes[echoed[at]].tokens >= _LONG_REPLY]
        proof = next((at for at in long_ones[:2] if len(self.echoes_of(shapes[echoed[at]])) == 1), proof)
        unproven = frozenset(at for at in (*alignment.trimmed, *alignment.changed) if at > proof)
        is_settled = proof >= 0 or len(unchanged) >= _SETTLED_REPLIES
        if not is_settled and not any(
            slot is not None and not replies[at] for at, slot in enumerate(alignment.slots)
        ):
            return None
        return Match(
            lineage, entry.session, alignment, logged=logged, unproven=unproven, is_settled=is_settled
        )

    def _is_as_logged(self, index: int, entry: KeyedEntry, lineage: Lineage) -> bool:
        pairs = zip(lineage.digests, self._branch.shapes, strict=False)
        is_there = (entry.path, entry.position) == (path_key(self._branch.paths[index]), index)
        return is_there and all(digest in (None, digest_key(shape)) for digest, shape in pairs)

    @staticmethod
    def _is_same(position: int, alignment: Alignment, entry: KeyedEntry) -> bool:
        """The reply by which the entry was found has its call's id, even if the client reworded it."""
        return position not in alignment.changed or position == entry.position

    def _digests(self, lineage: Lineage) -> list[int | None]:
        digests = list(lineage.digests)
        unkeyed = [id_ for id_, digest in zip(lineage.ids, digests, strict=True) if digest is None]
        for entry in log.read_entries(self._connection, unkeyed):
            if entry.body:
                digests[entry.position] = digest_key(DIALECTS[entry.dialect].shape(entry.body))
        return digests

    def _is_unwrapped(self, logged_id: str | None, index: int) -> bool:
        """Whether the client kept the middle of what it had sent, as it does of a template."""
        entry = next(log.read_entries(self._connection, [logged_id]), None) if logged_id else None
        if entry is None or entry.amended or (logged := message_of(entry)) is None:
            return entry is not None
        kept = "".join(self._branch.message(index).text.split())
        return bool(kept) and kept in "".join(logged.text.split())
