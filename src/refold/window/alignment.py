"""Which logged message each of a request's is. Clients drop old ones, clear results and unwrap templates."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from refold.wire.message import Role


class Alignment(NamedTuple):
    slots: list[int | None]  # for each logged message, the index of the client's that stands for it
    changed: frozenset[int] = frozenset()  # positions in the log where that one differs
    added: tuple[
        tuple[int, int], ...
    ] = ()  # the client's own messages, each with the position that it precedes

    @property
    def trimmed(self) -> list[int]:
        return [position for position, index in enumerate(self.slots) if index is None]


def align(
    logged: Sequence[int | None], replies: Sequence[bool], sent: Sequence[int], roles: Sequence[Role]
) -> Alignment:
    """By digests. The last of `sent` stands for the last of `logged`, whose `replies` are the model's."""
    head = 0
    while head < min(len(logged), len(sent)) - 1 and logged[head] == sent[head]:
        head += 1
    slots: list[int | None] = [*range(head), *[None] * (len(logged) - head)]
    places: dict[int | None, list[int]] = defaultdict(list)
    for position in range(head, len(logged)):
        places[logged[position]].append(position)
    changed, added = set(), []
    position = len(logged) - 1
    for index in reversed(range(head, len(sent))):
        same_role = position >= head and replies[position] == (roles[index] == "assistant")
        if index < len(sent) - 1 and (position < head or logged[position] != sent[index]):
            earlier = places[sent[index]]
            twin = earlier[at - 1] if (at := bisect_right(earlier, position)) else None
            # Between two that agree it was changed, even if the same words were also said long before.
            is_framed = (
                same_role and index > head and position > head and logged[position - 1] == sent[index - 1]
            )
            if twin is not None and not is_framed:
                position = twin
            elif not same_role:
                added.append((index, position + 1))
                continue
        slots[position] = index
        if logged[position] != sent[index]:
            changed.add(position)
        position -= 1
    return Alignment(slots, frozenset(changed), tuple(reversed(added)))
