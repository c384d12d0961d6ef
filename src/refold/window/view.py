"""The stored state that turns a branch into a window, and the pure function that does so."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from refold.billing.counterfactual import Counterfactual
from refold.window.branch import Branch
from refold.wire.dialect import Dialect, Piece
from refold.wire.message import Json, Text
from refold.wire.profiles import Addition
from refold.wire.shape import Cut

# The messages that a blob holds, by its id.
Blobs = Callable[[str], Sequence[Piece]]

DROPPED = ""
Ranges = tuple[tuple[int, int], ...]  # of positions


class Layer(msgspec.Struct, frozen=True, array_like=True):
    """One part of the checkpoint. A fold keeps earlier layers as they are, and so keeps them cached."""

    blob: str
    cut: int
    # A fold appends to the "conversation", and rewrites what is "passing". 0.1.0 wrote "lasting" ones.
    kind: Literal["conversation", "passing", "cleared", "summary", "lasting"]


class Meter(msgspec.Struct, frozen=True, omit_defaults=True):
    """What the timing rule knows of the calls so far."""

    reported: int = 0  # the last window's size, as the provider counted it
    estimated: int = 0  # the same window, as refold estimated it
    unfolded: int = 0  # what that request would have held without refold
    limit: int = 0  # the model's window, where a refusal has taught it
    floor: int = 0  # a size that folding failed to get under, as with a PDF of unknown length
    most_bytes: int = 0  # likewise
    most_images: int = 0
    expected: int = 0  # what the last draft of a checkpoint came to
    rent: float = 0.0  # paid, since the last fold, for what a fold would have removed
    spent: float = 0.0
    unmanaged: float = 0.0  # the estimated bill without refold
    other: Counterfactual = Counterfactual()
    retention: int = 0  # seconds, where the provider keeps its cache longer than usual
    warm_calls: int = 0
    cold_calls: int = 0


class Sequel(msgspec.Struct, frozen=True):
    """How to go on from a response that the provider holds, after hidden turns."""

    response_id: str
    results: list[Json]  # of refold's calls in it, which the client cannot give


class View(msgspec.Struct, frozen=True, omit_defaults=True):
    """Positions are those of the branch. Text lives in blobs, so that a view stays small."""

    tools: str = ""  # blob of the definitions of refold's tools that the branch began with
    lacks: frozenset[Addition] = frozenset()  # what the upstream does not take
    withheld: bool = False  # the last request went without them
    layers: tuple[Layer, ...] = ()
    running: tuple[str, ...] = ()  # calls still running at the cut
    patches: Mapping[int, str] = {}  # blob sent in place of a message, or DROPPED
    inserts: Mapping[int, str] = {}  # blob sent after a message
    prefix: str = ""  # digest of the system prompt and tools as they were last sent
    stripped: int = 0  # thinking before this position is left out
    stale: int = 0  # thinking before this position was written under another prefix
    dropping: bool = False  # the provider is asked to drop the stale thinking
    seen: int = 0  # messages before this position have been sent upstream
    forgotten: Ranges = ()  # whole, or in part
    trimmed: Ranges = ()  # what the client no longer sends
    unproven: Ranges = ()  # what may be a stranger's, and is in reach only if the client sends it
    basis: str = ""  # how the client's history differed from the log before the cut
    variation: str = ""  # and after it
    must_rebuild: bool = False  # something in the window was forgotten, and no fold has followed
    erasures: int = 0
    records: tuple[str, ...] = ()  # the records that the session has been given
    note: str = ""  # blob of the latest handover note that the model wrote
    long_cache: bool = False  # the user pauses, so what lasts is cached for an hour
    noticed: bool = False  # the agent has been told that a fold is due
    held_until: int = 0  # the model has asked for no fold before this position
    next_side_call: int = 0  # after one has failed, none is made before this position
    failed_side_calls: int = 0
    refused_compactions: tuple[str, ...] = ()  # the methods that this provider lacks
    sequel: str = ""  # blob of a `Sequel`, if the stored response is not the one that the client knows
    earlier: tuple[str, ...] = ()  # tips of the histories that the host compacted into this one
    meter: Meter = Meter()

    @property
    def cut(self) -> int:
        return self.layers[-1].cut if self.layers else 0

    def blobs(self) -> list[str]:
        named = [self.tools, self.note, self.sequel, *(layer.blob for layer in self.layers)]
        return [blob for blob in (*named, *self.patches.values(), *self.inserts.values()) if blob]

    def metered(self, **changes: Any) -> "View":
        return replace(self, meter=replace(self.meter, **changes))

    def with_blobs_renamed(self, names: Mapping[str, str]) -> "View":
        return replace(
            self,
            tools=names.get(self.tools, ""),
            note=names.get(self.note, ""),
            layers=tuple(replace(layer, blob=names.get(layer.blob, layer.blob)) for layer in self.layers),
            patches={position: names.get(blob, blob) for position, blob in self.patches.items()},
            inserts={position: names.get(blob, blob) for position, blob in self.inserts.items()},
        )

    def with_new_prefix(self, length: int) -> "View":
        """The first `length` messages no longer follow what they were written after."""
        return replace(self, stale=max(self.stale, length), dropping=False)

    def with_thinking_settled(self, *, binds: bool, can_drop: bool, round_open: bool) -> "View":
        """Stale thinking is dealt with for good, in the way that the model allows."""
        if not binds or self.stale <= self.stripped:
            return replace(self, dropping=False)
        dropping = can_drop and (self.dropping or round_open)
        return replace(self, dropping=dropping, stripped=self.stripped if dropping else self.stale)

    def folded(self, cut: Cut, layers: Sequence[Layer]) -> "View":
        """These layers stand for all that comes before the cut."""
        return replace(
            self.metered(rent=0.0),
            layers=tuple(layers),
            running=cut.running,
            patches={position: blob for position, blob in self.patches.items() if position >= cut.position},
            inserts={position: blob for position, blob in self.inserts.items() if position >= cut.position},
            noticed=False,
            must_rebuild=False,
        )


_decode_view = msgspec.json.Decoder(View).decode


def view_of(stored: bytes) -> View | None:
    try:
        return _decode_view(stored)
    except ValueError:
        logging.getLogger("refold").error(
            "A call is damaged in the store, so its session starts a new window."
        )
        return None


def checkpoint_pieces(view: View, blobs: Blobs) -> list[Piece]:
    return [piece for layer in view.layers for piece in blobs(layer.blob)]


def turn_pieces(branch: Branch, view: View, blobs: Blobs, position: int) -> list[Piece]:
    """What stands in the window for one message of the branch."""
    patch = view.patches.get(position)
    pieces = branch.pieces(position) if patch is None else [] if patch == DROPPED else list(blobs(patch))
    for insert in blobs(view.inserts[position]) if position in view.inserts else ():
        joined = _joined(branch.dialect, pieces[-1], insert) if pieces and "calls" in view.lacks else None
        pieces = [*pieces[:-1], joined] if joined else [*pieces, insert]
    return pieces


def _joined(dialect: Dialect, before: Piece, insert: Piece) -> Piece | None:
    """Strict servers take no second user turn in a row, and none after a result. Only data joins a result."""
    if before.shape.role != "user" or insert.shape.role != "user":
        return None
    parts = dialect.read(msgspec.json.decode(insert.raw)).parts
    if not (texts := [part.text for part in parts if isinstance(part, Text)]) or len(texts) < len(parts):
        return None
    is_data = all(text.startswith("<refold-data") for text in texts)
    joined = dialect.appended(msgspec.json.decode(before.raw), "\n\n".join(texts), to_result=is_data)
    return dialect.piece(joined) if joined else None


def recent_pieces(
    branch: Branch, view: View, blobs: Blobs, hidden: Sequence[Piece] = (), until: int | None = None
) -> list[Piece]:
    """The turns after the cut, then the hidden turns of the request in hand; or only those before `until`."""
    pieces: list[Piece] = []
    start, stop = view.cut, len(branch) + 1 if until is None else until
    changed = {*branch.irregular, *view.patches, *view.inserts, *range(start, view.stripped), len(branch)}
    for position in sorted(position for position in changed if view.cut <= position < stop):
        pieces += branch.whole(start, position)
        start = position + 1
        if position < len(branch):
            turn = turn_pieces(branch, view, blobs, position)
        else:
            turn = [*branch.incidental(position), *hidden]
        if position < view.stripped:
            _add_without_thinking(branch.dialect, pieces, turn)
        else:
            pieces += turn
    pieces += branch.whole(start, stop)
    return pieces


def turn_tokens(branch: Branch, view: View, blobs: Blobs) -> list[int]:
    """For each position after the cut, the tokens of what stands for it."""
    tokens = [shape.tokens for shape in branch.shapes[view.cut :]]
    for position in {*branch.irregular, *view.patches, *view.inserts}:
        if view.cut <= position < len(branch):
            pieces = turn_pieces(branch, view, blobs, position)
            tokens[position - view.cut] = sum(piece.shape.tokens for piece in pieces)
    return tokens


def _add_without_thinking(dialect: Dialect, pieces: list[Piece], turn: Sequence[Piece]) -> None:
    for piece in turn:
        if not piece.shape.seal:
            pieces.append(piece)
        elif rest := dialect.without_thinking(msgspec.json.decode(piece.raw)):
            pieces.append(dialect.piece(rest))
        elif (
            not piece.shape.incidental and pieces and pieces[-1].shape.role == "system"
        ):  # which must be followed by a reply
            pieces.append(dialect.piece(dialect.reply_turn("(no reply)")))
