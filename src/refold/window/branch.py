"""A request's history as a branch of the log: an id and a shape for each message, decoded only on demand."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import compress, count, repeat
from operator import not_
from typing import NamedTuple

import msgspec

from refold.window.alignment import Alignment
from refold.window.known_messages import KnownMessages
from refold.wire.chain import chain_id, chain_seed, chained, ref_of
from refold.wire.dialect import Dialect, Piece, Raw
from refold.wire.dialects import DIALECTS
from refold.wire.history import EncodedHistory, Held, cut_from
from refold.wire.message import Json, Message, Text
from refold.wire.shape import Shape

FORGOTTEN = "[forgotten at the user's request]"

# In place of a message that the client no longer sends. No cut falls before a system message.
_TRIMMED = Shape(b"", False, "system", 0, 0, 0, (), (), (), "", (), False)


class ClientChange(NamedTuple):
    """A message that the client has put in place of a logged one, or before one."""

    id: str
    position: int
    sent_at: int  # its index among the client's messages
    piece: Piece
    stands_for: str | None


class Branch:
    """Positions are those of the log once the branch has been placed, and until then those of the request.

    An incidental message has no position of its own: it travels with the one that follows it.
    """

    def __init__(self, dialect: Dialect, scope: str) -> None:
        self.dialect = dialect
        self.scope = scope
        self.ids: list[str] = []
        self.paths: list[str] = []
        self.shapes: list[Shape] = []
        self.forgotten: frozenset[int] = frozenset()
        self.amended: frozenset[int] = frozenset()  # a text has been erased from them
        self.trimmed: frozenset[int] = frozenset()
        self.changes: list[ClientChange] = []
        # Applied to what is read from a message, before an excerpt can cut or escape what it must find.
        self.redact: Callable[[Json], Json] = lambda message: message
        self._raws: list[Held] = []
        self._body = b""  # of the request
        self._incidental: dict[int, list[Piece]] = {}
        self._root = ""  # what the ids descend from, once that is not the scope

    @classmethod
    def from_log(cls, scope: str, entries: Sequence[tuple[str, str, bytes]]) -> "Branch":
        """From the id, dialect and body of each of at least one entry."""
        branch = cls(DIALECTS[entries[0][1]], scope)
        for entry_id, _, body in entries:
            branch.ids.append(entry_id)
            branch.paths.append(entry_id)
            branch.shapes.append(branch.dialect.shape(body))
            branch._raws.append(body)
        return branch

    def __len__(self) -> int:
        return len(self.ids)

    def extend(self, raws: Sequence[bytes | Raw], known: KnownMessages, shapes: Sequence[Shape] = ()) -> None:
        """`shapes` are those of `raws`, if the caller has them."""
        history, start = raws if isinstance(raws, EncodedHistory) else EncodedHistory.of(raws), len(self)
        shapes, self._body = shapes or known.shapes(self.dialect, history), self._body or history.body
        placed = [not shape.incidental for shape in shapes]
        for earlier, index in enumerate(compress(count(), map(not_, placed))):
            self._incidental.setdefault(start + index - earlier, []).append(Piece(raws[index], shapes[index]))
        self.shapes += compress(shapes, placed)
        self._raws += compress(history.held, placed)
        digests = [shape.digest for shape in self.shapes[start:]]
        self.paths += chained(self.paths[-1], digests) if start else known.paths(self.scope, digests)
        self.ids += chained(self._parent(start), digests) if self._root else self.paths[start:]

    def set_prefill_aside(self) -> None:
        """Clients do not keep the words that they put in the model's mouth, so those are incidental."""
        if len(self) < 2 or self.shapes[-1].role != "assistant" or self.shapes[-2].role == "assistant":
            return
        if (
            all(isinstance(part, Text) for part in self.message(len(self) - 1).parts)
            and not self.shapes[-1].seal
        ):
            self._incidental.setdefault(len(self) - 1, []).append(self._piece(-1))
            del self.ids[-1], self.paths[-1], self.shapes[-1], self._raws[-1]

    def erase(self, left: Mapping[int, bytes | None]) -> None:
        """Given what is `left` of messages. Each keeps its digest, by which it is known when sent again."""
        amended = {position: body for position, body in left.items() if body}
        self.forgotten, self.amended = frozenset(left.keys() - amended), frozenset(amended)
        for position, body in amended.items():
            shape = msgspec.structs.replace(self.dialect.shape(body), digest=self.shapes[position].digest)
            self._raws[position], self.shapes[position] = body, shape

    def follow(self, logged: Sequence[str], root: str = "") -> None:
        """Its first messages are these entries, and the rest descend from them, or else from `root`."""
        self._root, self.ids = root or logged[0], list(logged)
        self.ids += chained(self._parent(len(logged)), [shape.digest for shape in self.shapes[len(logged) :]])

    def changes_by(self, logged: Sequence[str], alignment: Alignment) -> list[ClientChange]:
        def change(position: int, index: int, stands_for: str | None) -> ClientChange:
            piece = self._piece(index)
            entry_id = chain_id(f"beside {logged[position]}", piece.shape.digest)
            return ClientChange(entry_id, position, index, piece, stands_for)

        versions = ((at, alignment.slots[at]) for at in sorted(alignment.changed))
        changes = [change(at, index, logged[at]) for at, index in versions if index is not None]
        return changes + [change(at, index, None) for index, at in alignment.added]

    def spread(self, logged: Sequence[str], alignment: Alignment) -> None:
        """Move the client's messages to the positions of the entries that they stand for."""
        changes, last = self.changes_by(logged, alignment), alignment.slots[-1] or 0
        slots = [*alignment.slots, *range(last + 1, len(self))]
        position_of = {index: at for at, index in enumerate([*slots, len(self)]) if index is not None}
        incidental: dict[int, list[Piece]] = {}
        for index, position in alignment.added:
            own = [] if index in self.forgotten else [self._piece(index)]
            incidental.setdefault(position, []).extend([*self._incidental.pop(index, ()), *own])
        for index, pieces in self._incidental.items():
            incidental.setdefault(position_of[index], []).extend(pieces)
        self.changes = [each for each in changes if each.sent_at not in self.forgotten | self.amended]
        self.forgotten, self.amended = (
            frozenset(position_of[index] for index in erased if index in position_of)
            for erased in (self.forgotten, self.amended)
        )
        self.trimmed, self._incidental = frozenset(alignment.trimmed), incidental
        self.paths = ["" if index is None else self.paths[index] for index in slots]
        self.shapes = [_TRIMMED if index is None else self.shapes[index] for index in slots]
        self._raws = [b"" if index is None else self._raws[index] for index in slots]

    def _raw(self, position: int) -> bytes | Raw:
        return cut_from(self._body, self._raws[position])

    def _piece(self, position: int) -> Piece:
        return Piece(self._raw(position), self.shapes[position])

    def _parent(self, position: int) -> str:
        return self.ids[position - 1] if position else self._root or chain_seed(self.scope)

    def ref(self, position: int) -> str:
        return ref_of(self.ids[position])

    def holds(self, position: int, encoded: bytes) -> bool:
        """A quick look at a message's bytes, to pass over those that need no decoding."""
        return encoded in bytes(self._raw(position))

    def positions_with(self, text: str, stop: int) -> Iterator[int]:
        """The messages before `stop` that hold the text, the latest first, without decoding any."""
        forms = {text.encode(errors="replace"), json.dumps(text)[1:-1].encode()}
        for position in reversed(range(stop)):
            raw = bytes(self._raw(position))
            if position not in self.forgotten and any(form in raw for form in forms):
                yield position

    def original(self, position: int) -> Json:
        message = self.redact(msgspec.json.decode(self._raw(position), type=dict))
        if position not in self.forgotten:
            return message
        return self.dialect.rewrite(message, lambda _: FORGOTTEN, attachments=False)

    def message(self, position: int) -> Message:
        return (
            Message("system", (), expires=True)
            if position in self.trimmed
            else self.dialect.read(self.original(position))
        )

    def incidental(self, position: int) -> list[Piece]:
        return list(self._incidental.get(position, ()))

    def pieces(self, position: int) -> list[Piece]:
        if position in self.trimmed:
            return self.incidental(position)
        if position in self.forgotten:
            return [*self.incidental(position), self.dialect.piece(self.original(position))]
        piece = self._piece(position)
        return [*self.incidental(position), piece] if self._incidental else [piece]

    def whole(self, start: int, stop: int) -> Iterator[Piece]:
        """For positions that are not `irregular`, what `pieces` gives, and much faster."""
        pieces = map(
            Piece, map(cut_from, repeat(self._body), self._raws[start:stop]), self.shapes[start:stop]
        )
        return (piece for piece in pieces if piece.shape is not _TRIMMED) if self.trimmed else pieces

    def outline(self) -> list[Piece]:
        """The client's messages without their text, for their sizes and cache markers."""
        shapes = [shape for shape in self.shapes if shape is not _TRIMMED] if self.trimmed else self.shapes
        return list(map(Piece, repeat(b""), shapes))

    @property
    def irregular(self) -> set[int]:
        return {*self.forgotten, *self._incidental}

    def as_sent(self, start: int) -> Iterator[tuple[str, int, Piece]]:
        """The id, position and untouched bytes of every message from `start` on."""
        for position in range(start, len(self) + 1):
            for piece in self._incidental.get(position, ()):
                yield chain_id(self._parent(position), piece.shape.digest), position, piece
            if position < len(self) and position not in self.trimmed:
                yield self.ids[position], position, self._piece(position)

    def turn_start(self, end: int) -> int:
        """Where the client's messages that end before `end` begin."""
        while end and self.shapes[end - 1].role != "assistant":
            end -= 1
        return end

    def last_reply(self) -> range:
        """The positions of the latest run of assistant messages; empty if there is none."""
        start = end = self.turn_start(len(self))
        while start and self.shapes[start - 1].role == "assistant":
            start -= 1
        return range(start, end)
