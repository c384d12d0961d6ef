"""A search that cannot wait for a large backlog: the entries that hold its words are indexed first."""

import json
from collections.abc import Iterator, Sequence

from refold.memory.search.query import Query
from refold.memory.search.shortlist import rarity, totals
from refold.memory.search.terms import word_terms, words_in
from refold.store import index_writes
from refold.store.database import Database

AWAITED_BYTES = 1_000_000  # a backlog up to this size is simply indexed

_CHOSEN_BYTES = 300_000
_MOST_WORDS = 6  # each is one more pass over the backlog
_SHORTEST_STEM = 3


def most_promising(
    database: Database, waiting: Sequence[tuple[int, int]], query: Query
) -> list[tuple[int, int]]:
    """Of the waiting entries, each a `seq` and a size, the best few by the words that their bytes hold."""
    spellings = dict(_spellings(query))
    holders: dict[str, list[int]] = {word: [] for word in spellings}
    with database.read() as connection:
        for seq, body in index_writes.bodies_at(connection, [seq for seq, _ in waiting]):
            lowered = body.lower()
            for word, forms in spellings.items():
                if any(form in lowered for form in forms):
                    holders[word].append(seq)
    weights = {word: rarity(len(seqs), len(waiting)) for word, seqs in holders.items()}
    weight = totals(weights, holders.items())
    places = {seq: place for place, (seq, _) in enumerate(waiting)}
    chosen: dict[int, int] = {}
    room = _CHOSEN_BYTES
    for seq in sorted(weight, key=lambda seq: (weight[seq], seq), reverse=True):
        for each, size in waiting[places[seq] : places[seq] + 2]:  # with its answer or its output
            if each not in chosen and (size <= room or not chosen):
                chosen[each] = size
                room -= size
    return sorted(chosen.items())


def _spellings(query: Query) -> Iterator[tuple[str, set[bytes]]]:
    """The longest words, as far as their forms agree, in each way that JSON may write them."""
    words = {word.lower() for word in words_in(query.text) if word_terms(word)}
    for word in sorted(words, key=lambda word: (-len(word), word))[:_MOST_WORDS]:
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
