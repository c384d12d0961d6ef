"""The first stage of a search: the few hundred passages that are worth scoring, with bounded work."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import msgspec

from refold.memory.search.query import Query, emphasis
from refold.store import index_reads
from refold.store.database import Connection
from refold.store.index_postings import TermMatch
from refold.store.index_reads import TurnFilter
from refold.store.index_writes import PASSAGE_BITS, PASSAGE_POSTINGS, Shelf

_RAREST_TERMS = 24
_POSTINGS_PER_TERM = 3_000
_PASSAGES_PER_ENTRY = 4
_FAINTEST = 0.1  # of the best match


class Frequencies(msgspec.Struct, frozen=True):
    counts: Mapping[str, int]  # of the passages that have each of the query's terms
    total: int


class Shortlist(msgspec.Struct, frozen=True):
    weights: dict[str, float]  # of each term that occurs, by its rarity
    passages: dict[str, list[int]]  # that have each term
    frequencies: Frequencies
    holding_all: Callable[[Sequence[str], int], Collection[int]]  # the newest that have all of some terms


def rarity(count: int, total: int) -> float:
    """BM25's inverse document frequency."""
    return math.log(1 + (max(total - count, 0) + 0.5) / (count + 0.5))


def matches_on_shelf(connection: Connection, shelf: Shelf, query: Query, only: TurnFilter) -> Shortlist:
    alone = {term: TermMatch(query.spellings(term)) for term in query.terms}
    counts = PASSAGE_POSTINGS.counts(connection, shelf.id, list(alone.values()))
    weights = _weights(counts, shelf.size)
    condition = only.on_postings()

    def newest(matches: Sequence[TermMatch], limit: int) -> dict[str, list[int]]:
        return PASSAGE_POSTINGS.newest(connection, shelf.id, matches, limit, condition)

    def holding_all(terms: Sequence[str], limit: int) -> list[int]:
        if not all(counts.get(term, 1) for term in terms):
            return []
        match = TermMatch(terms[:1], required=terms[1:])
        return PASSAGE_POSTINGS.newest(connection, shelf.id, [match], limit, condition)[match.term]

    # A common word says little alone, so it is followed mainly to where it meets another.
    common = [term for term in weights if counts[term] > _POSTINGS_PER_TERM and len(weights) > 1]
    followed = [
        TermMatch(
            alone[term].spellings, [other for other in weights if other != term] if term in common else ()
        )
        for term in weights
    ]
    found = newest(followed, _POSTINGS_PER_TERM)
    for term, ids in newest([alone[term] for term in common], _POSTINGS_PER_TERM // 10).items():
        found[term] += ids
    return Shortlist(weights, found, Frequencies(counts, shelf.size), holding_all)


def matches_on_branch(
    connection: Connection, seqs: Collection[int], query: Query, only: TurnFilter
) -> Shortlist:
    """Reads these entries and no others, so strangers can change neither the result nor its speed."""
    passages = index_reads.terms_of_entries(connection, seqs, only)
    found: dict[str, list[int]] = {term: [] for term in query.terms}
    wanted = set(query.terms)
    for passage, words in passages.items():
        for term in wanted.intersection(query.read(words)):
            found[term].append(passage)
    counts = {term: len(ids) for term, ids in found.items()}
    weights = _weights(counts, len(passages))

    def holding_all(terms: Sequence[str], limit: int) -> list[int]:
        needed, longest = set(terms), max(terms, key=len)
        held = [
            key for key, words in passages.items() if longest in words and needed <= set(words.split(" "))
        ]
        return sorted(held, reverse=True)[:limit]

    followed = {term: found[term] for term in weights}
    return Shortlist(weights, followed, Frequencies(counts, len(passages)), holding_all)


def totals(weights: Mapping[str, float], postings: Iterable[tuple[str, Collection[int]]]) -> dict[int, float]:
    """The weight of the terms that each row has. The loop is only over rows that have several."""
    summed: dict[int, float] = {}
    for term, ids in postings:
        added = dict.fromkeys(ids, weights[term])
        for row in added.keys() & summed.keys():
            added[row] += summed[row]
        summed |= added
    return summed


def shortlist(matches: Shortlist, boosts: Mapping[int, float], size: int) -> list[int]:
    """The passages with the greatest weight of terms, the newest among equals."""
    weight = totals(matches.weights, matches.passages.items())
    if boosts:
        weight = {key: total * boosts.get(key >> PASSAGE_BITS, 1.0) for key, total in weight.items()}
    floor = _FAINTEST * max(weight.values(), default=0.0)
    newest_first = sorted([passage for passage, total in weight.items() if total >= floor], reverse=True)
    return spread(sorted(newest_first, key=weight.__getitem__, reverse=True), size)


def spread(ranked: Iterable[int], size: int) -> list[int]:
    """The first passages, but few from each entry, so that one huge entry cannot take every place."""
    taken: dict[int, int] = {}
    chosen: list[int] = []
    for passage in ranked:
        seq = passage >> PASSAGE_BITS
        taken[seq] = taken.get(seq, 0) + 1
        if taken[seq] <= _PASSAGES_PER_ENTRY:
            chosen.append(passage)
            if len(chosen) == size:
                break
    return chosen


def _weights(counts: Mapping[str, int], total: int) -> dict[str, float]:
    rarest = sorted(filter(counts.__getitem__, counts), key=counts.__getitem__)[:_RAREST_TERMS]
    return {term: rarity(counts[term], total) * emphasis(term) for term in rarest}
