"""The few facts about a message that every request needs, and the cuts that they allow."""

from collections.abc import Iterator, Sequence

import msgspec

from refold.wire.message import Role

UNSIGNED = "unsigned"
SHORTEST_RANDOM_ID = 20  # some servers just number their calls


class Shape(msgspec.Struct, frozen=True, gc=False):
    digest: bytes  # of what the message says, without what clients change between calls
    incidental: bool  # a client may leave it out, so later ids do not depend on it
    role: Role
    tokens: int
    size: int
    images: int
    opens: tuple[str, ...]
    closes: tuple[str, ...]
    leaves_running: tuple[str, ...]
    seal: str  # identifies the message's thinking; empty if it has none
    markers: tuple[str, ...]  # the lifetime of each cache marker
    has_summary: bool
    has_large_image: bool = False
    takes_marker: bool = True

    @property
    def random_id(self) -> str:
        return next((call_id for call_id in self.opens if len(call_id) >= SHORTEST_RANDOM_ID), "")

    @property
    def is_unique(self) -> bool:
        """It holds an id or a signature from the provider, so no stranger was given the same."""
        return bool(self.random_id) or self.seal not in ("", UNSIGNED)


class Cut(msgspec.Struct, frozen=True):
    """A position before which everything may be folded, if the calls still running are carried over."""

    position: int
    running: tuple[str, ...] = ()


def legal_cuts(shapes: Sequence[Shape], start: int, running: Sequence[str] = ()) -> Iterator[Cut]:
    """The cuts after `start`, itself a cut, that part no call from its result and split no reply."""
    unanswered: set[str] = set()
    background = dict.fromkeys(running)
    for position in range(start + 1, len(shapes)):
        before, after = shapes[position - 1], shapes[position]
        unanswered.update(before.opens)
        for call_id in before.closes:
            unanswered.discard(call_id)
            background.pop(call_id, None)
        for call_id in before.leaves_running:
            unanswered.discard(call_id)
            background[call_id] = None
        if not unanswered and after.role != "system" and not before.role == after.role == "assistant":
            yield Cut(position, tuple(background))
