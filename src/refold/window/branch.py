"""A request's history as a branch of the log: an id and a shape for each message, decoded only on demand."""

import json
import secrets
import time
from collections.abc import Callable, Iterator, Sequence

import msgspec
import xxhash

from refold.wire.chain import chain_id, chain_seed, ref_of
from refold.wire.dialect import Dialect, Piece, Raw
from refold.wire.dialects import DIALECTS
from refold.wire.message import Json, Message
from refold.wire.shape import Shape

FORGOTTEN = "[forgotten at the user's request]"
_GENERATION_SECONDS = 45
_FEW_MESSAGES = 5_000

Link = tuple[str, Shape]


class KnownMessages:
    """Remembers each message's id and shape by its bytes, so that a request decodes only what is new.

    It holds no text. Two generations bound it without any bookkeeping on a hit. Once it is large they also
    turn over with time, so that a busy server holds only the sessions that are running.
    """

    def __init__(self, capacity: int = 60_000) -> None:
        self._capacity = capacity
        self._born = time.monotonic()
        self._secret = secrets.randbits(64)
        self._young: dict[tuple[str, str, int], Link] = {}
        self._old: dict[tuple[str, str, int], Link] = {}

    def links(
        self, dialect: Dialect, parent: str, raws: Sequence[bytes | Raw], shapes: Sequence[Shape]
    ) -> list[Link]:
        is_aged = time.monotonic() - self._born > _GENERATION_SECONDS
        if len(self._young) > max(_FEW_MESSAGES if is_aged else self._capacity, 2 * len(raws)):
            self._young, self._old, self._born = {}, self._young, time.monotonic()
        young, links = self._young, list[Link]()
        for raw in raws:
            key = (dialect.name, parent, xxhash.xxh3_128_intdigest(raw, self._secret))
            link = young.get(key)
            if link is None:
                if (link := self._old.get(key)) is None:
                    shape = shapes[len(links)] if shapes else dialect.shape(raw)
                    link = chain_id(parent, shape.digest), shape
                young[key] = link
            links.append(link)
            if not link[1].incidental:
                parent = link[0]
        return links


class Branch:
    """An incidental message has no position of its own: it travels with the one that follows it."""

    def __init__(self, dialect: Dialect, scope: str) -> None:
        self.dialect = dialect
        self.scope = scope
        self.ids: list[str] = []
        self.shapes: list[Shape] = []
        self.forgotten: frozenset[int] = frozenset()
        # Applied to what is read from a message, before an excerpt can cut or escape what it must find.
        self.redact: Callable[[Json], Json] = lambda message: message
        self._raws: list[bytes | Raw] = []
        self._incidental: dict[int, list[tuple[str, Piece]]] = {}

    @classmethod
    def from_log(cls, scope: str, entries: Sequence[tuple[str, str, bytes]]) -> "Branch":
        """From the id, dialect and body of each of at least one entry."""
        branch = cls(DIALECTS[entries[0][1]], scope)
        for entry_id, _, body in entries:
            branch.ids.append(entry_id)
            branch.shapes.append(branch.dialect.shape(body))
            branch._raws.append(body)
        return branch

    def __len__(self) -> int:
        return len(self.ids)

    def extend(self, raws: Sequence[bytes | Raw], known: KnownMessages, shapes: Sequence[Shape] = ()) -> None:
        """`shapes` are those of `raws`, if the caller has them."""
        links = known.links(self.dialect, self.ids[-1] if self.ids else chain_seed(self.scope), raws, shapes)
        for raw, (entry_id, shape) in zip(raws, links, strict=True):
            if shape.incidental:
                self._incidental.setdefault(len(self.ids), []).append((entry_id, Piece(raw, shape)))
            else:
                self.ids.append(entry_id)
                self.shapes.append(shape)
                self._raws.append(raw)

    def ref(self, position: int) -> str:
        return ref_of(self.ids[position])

    def holds(self, position: int, encoded: bytes) -> bool:
        """A quick look at a message's bytes, to pass over those that need no decoding."""
        return encoded in bytes(self._raws[position])

    def positions_with(self, text: str, stop: int) -> Iterator[int]:
        """The messages before `stop` that hold the text, the latest first, without decoding any."""
        forms = {text.encode(errors="replace"), json.dumps(text)[1:-1].encode()}
        for position in reversed(range(stop)):
            raw = bytes(self._raws[position])
            if position not in self.forgotten and any(form in raw for form in forms):
                yield position

    def original(self, position: int) -> Json:
        message = self.redact(msgspec.json.decode(self._raws[position], type=dict))
        if position not in self.forgotten:
            return message
        return self.dialect.rewrite(message, lambda _: FORGOTTEN, attachments=False)

    def message(self, position: int) -> Message:
        return self.dialect.read(self.original(position))

    def incidental(self, position: int) -> list[Piece]:
        return [piece for _, piece in self._incidental.get(position, ())]

    def pieces(self, position: int) -> list[Piece]:
        if position in self.forgotten:
            return [*self.incidental(position), self.dialect.piece(self.original(position))]
        piece = Piece(self._raws[position], self.shapes[position])
        return [*self.incidental(position), piece] if self._incidental else [piece]

    def whole(self, start: int, stop: int) -> Iterator[Piece]:
        """For positions that are not `irregular`, what `pieces` gives, and much faster."""
        return map(Piece, self._raws[start:stop], self.shapes[start:stop])

    @property
    def irregular(self) -> set[int]:
        return {*self.forgotten, *self._incidental}

    def as_sent(self, start: int) -> Iterator[tuple[str, int, Piece]]:
        """The id, position and untouched bytes of every message from `start` on."""
        for position in range(start, len(self) + 1):
            for entry_id, piece in self._incidental.get(position, ()):
                yield entry_id, position, piece
            if position < len(self):
                yield self.ids[position], position, Piece(self._raws[position], self.shapes[position])

    def turn_start(self, end: int) -> int:
        """Where the client's messages that end before `end` begin."""
        while end and self.shapes[end - 1].role != "assistant":
            end -= 1
        return end

    def last_reply(self) -> range:
        """The positions of the latest run of assistant messages; empty if there is none."""
        return self._reply_before(len(self))

    def last_whole_reply(self) -> range:
        """As `last_reply`, but a prefill is a part of the question."""
        return self._reply_before(len(self) - self.is_prefilled)

    @property
    def is_prefilled(self) -> bool:
        """Whether it ends on words that the client has put in the model's mouth."""
        if len(self) < 2 or self.shapes[-1].role != "assistant" or self.shapes[-2].role == "assistant":
            return False
        last = self.shapes[-1]
        return not (last.opens or last.closes or last.seal or last.has_summary)

    def _reply_before(self, end: int) -> range:
        start = end = self.turn_start(end)
        while start and self.shapes[start - 1].role == "assistant":
            start -= 1
        return range(start, end)
