"""A search that cannot wait for a large backlog: the entries that hold its words are indexed first."""

import json
from bisect import bisect
from collections.abc import Iterator, Sequence
from heapq import nlargest

from refold.memory.search.query import Query, emphasis
from refold.memory.search.shortlist import rarity, totals
from refold.memory.search.terms import word_terms, words_in
from refold.store import index_writes
from refold.store.database import Database

AWAITED_BYTES, AWAITED_ENTRIES = 1_000_000, 5_000  # a backlog up to this size is simply indexed

_CHOSEN_BYTES, _MOST_CHOSEN = 200_000, 300
_ANSWERED = 12  # of the best entries, the next is taken too: an answer, or a call's output
_LENGTH_PENALTY = 0.1
_MOST_WORDS = 5  # each is one more pass over the backlog
_SHORTEST_STEM = 3


def is_large(waiting: Sequence[tuple[int, int]]) -> bool:
    return len(waiting) == AWAITED_ENTRIES or sum(size for _, size in waiting) > AWAITED_BYTES


def most_promising(
    database: Database, scope: str, branch: Sequence[str] | None, query: Query
) -> list[tuple[int, int]]:
    """The `seq` and size of the few waiting entries whose bytes hold most of the query's words."""
    sizes: dict[int, int] = {}
    spellings = dict(_spellings(query))
    holders: dict[str, list[int]] = {word: [] for word in spellings}
    with database.read() as connection:
        for batch in index_writes.waiting_bodies(connection, scope, branch):
            lowered = [(seq, body.lower()) for seq, body in batch]
            sizes |= {seq: len(body) for seq, body in lowered}
            for word, forms in spellings.items():
                holders[word] += {seq for form in forms for seq, body in lowered if form in body}
    weights = {word: rarity(len(seqs), len(sizes)) for word, seqs in holders.items()}
    weight, in_order = totals(weights, holders.items()), sorted(sizes)
    # A long entry holds many words by chance.
    best = nlargest(_MOST_CHOSEN, weight, key=lambda seq: (weight[seq] / sizes[seq] ** _LENGTH_PENALTY, seq))
    answers = [after for seq in best[:_ANSWERED] for after in in_order[bisect(in_order, seq) :][:1]]
    chosen: dict[int, int] = {}
    room = _CHOSEN_BYTES
    for seq in dict.fromkeys([*best[:_ANSWERED], *answers, *best]):
        if sizes[seq] <= room or not chosen:
            chosen[seq] = sizes[seq]
            room -= sizes[seq]
    return sorted(chosen.items())


def _spellings(query: Query) -> Iterator[tuple[str, set[bytes]]]:
    """The most telling words, as far as their forms agree, in each way that JSON may write them."""
    words = {word.lower() for word in words_in(query.text) if word_terms(word)}
    for word in sorted(words, key=lambda word: (-emphasis(word_terms(word)[0]), -len(word), word))[
        :_MOST_WORDS
    ]:
        own = word_terms(word)
        starts = (word[:length] for length in range(len(word), _SHORTEST_STEM - 1, -1))
        stem = next(filter(own[0].startswith, starts), word) if len(own) == 1 else word
        forms = [stem] if word.isascii() else [stem, stem.capitalize()]
        if not word.isascii() and len(own) > 1:  # a run without spaces, which is sought by its pairs
            forms = [term for term in own if len(term) > 1][-_MOST_WORDS:]
        yield (
            word,
            {json.dumps(f, ensure_ascii=a)[1:-1].encode().lower() for f in forms for a in (True, False)},
        )
