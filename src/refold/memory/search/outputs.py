"""Finding a tool's output by the words of its call: the path that was read, or the command that was run."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import msgspec
import xxhash

from refold.memory.search.shortlist import Shortlist
from refold.store.index_writes import PASSAGE_BITS, PassageRow

_CALLS_FOLLOWED = 12


def call_key(entry_id: str, call_id: str) -> int:
    """Ties a call to its output. It holds no words, so forgetting the call leaves none behind."""
    return xxhash.xxh3_64_intdigest(f"{entry_id} {call_id}".encode(errors="replace")) >> 1


def best_calls(ranked: Sequence[int], passages: Sequence[PassageRow]) -> dict[int, PassageRow]:
    """By their keys."""
    calls = {row.id: (row.call, row) for row in passages if row.kind == "call" and row.call is not None}
    return dict([calls[passage] for passage in ranked if passage in calls][:_CALLS_FOLLOWED])


def best_passages(
    calls: Mapping[int, PassageRow], outputs: Mapping[int, int], matches: Shortlist
) -> list[int]:
    """Of each output, the passage with most of what the query asks beyond the call, or else the first.

    `outputs` holds the key of the call for each passage.
    """
    said = {key: set(call.terms.split(" ")) for key, call in calls.items()}
    beyond: dict[int, float] = defaultdict(float)
    for term, ids in matches.passages.items():
        for passage in outputs.keys() & ids:
            if term not in said[outputs[passage]]:
                beyond[passage] += matches.weights[term]
    best: dict[tuple[int, int], int] = {}
    for passage in sorted(outputs, key=lambda passage: (-beyond[passage], passage)):
        best.setdefault((outputs[passage], passage >> PASSAGE_BITS), passage)
    return list(best.values())


def with_call(passage: PassageRow, calls: Mapping[int, PassageRow]) -> PassageRow:
    """As if the output opened with its call."""
    if passage.kind == "call" or passage.call is None or passage.call not in calls:
        return passage
    return msgspec.structs.replace(passage, terms=f"{calls[passage.call].terms} {passage.terms}")
