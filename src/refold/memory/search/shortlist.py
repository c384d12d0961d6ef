"""The first stage of a search: the few hundred passages that are worth scoring, with bounded work."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

import msgspec
import sqlalchemy as sa

from refold.memory.search.query import emphasis
from refold.store import index_reads
from refold.store.index_postings import Match
from refold.store.index_reads import Filter
from refold.store.index_schema import PASSAGE_BITS
from refold.store.index_writes import PASSAGE_POSTINGS, Shelf

_RAREST_TERMS = 24
_POSTINGS_PER_TERM = 3_000
_PASSAGES_PER_ENTRY = 4


class Matches(msgspec.Struct, frozen=True):
    weights: dict[str, float]  # of each term that occurs, by its rarity
    passages: dict[str, Collection[int]]  # that have each term


def rarity(count: int, total: int) -> float:
    """BM25's inverse document frequency."""
    return math.log(1 + (max(total - count, 0) + 0.5) / (count + 0.5))


def matches_on_shelf(connection: sa.Connection, shelf: Shelf, terms: Sequence[str], only: Filter) -> Matches:
    counts = PASSAGE_POSTINGS.counts(connection, shelf.id, terms)
    weights = _weights(counts, shelf.size)
    condition = only.on_postings()

    def newest(match: Match, limit: int) -> list[int]:
        return PASSAGE_POSTINGS.newest(connection, shelf.id, match, limit, condition)

    found: dict[str, Collection[int]] = {}
    for term in weights:
        others = [other for other in weights if other != term]
        if counts[term] <= _POSTINGS_PER_TERM or not others:
            found[term] = newest(Match(term), _POSTINGS_PER_TERM)
        else:
            # A common word says little alone, so it is followed mainly to where it meets another.
            together = newest(Match(term, others), _POSTINGS_PER_TERM)
            found[term] = {*together, *newest(Match(term), _POSTINGS_PER_TERM // 10)}
    return Matches(weights, found)


def matches_on_branch(
    connection: sa.Connection, seqs: Collection[int], terms: Sequence[str], only: Filter
) -> Matches:
    """Reads these entries and no others, so strangers can change neither the result nor its speed."""
    passages = index_reads.terms_of_entries(connection, seqs, only)
    found: dict[str, list[int]] = {term: [] for term in terms}
    wanted = set(terms)
    for passage, words in passages.items():
        for term in wanted.intersection(words.split(" ")):
            found[term].append(passage)
    weights = _weights({term: len(ids) for term, ids in found.items()}, len(passages))
    return Matches(weights, {term: found[term] for term in weights})


def shortlist(matches: Matches, boosts: Mapping[int, float], size: int) -> list[int]:
    """The passages with the greatest weight of terms, the newest among equals."""
    totals: dict[int, float] = {}
    for term, ids in matches.passages.items():
        weight = matches.weights[term]
        for passage in ids:
            totals[passage] = totals.get(passage, 0.0) + weight
    if boosts:
        totals = {key: total * boosts.get(key >> PASSAGE_BITS, 1.0) for key, total in totals.items()}
    return spread(sorted(sorted(totals, reverse=True), key=totals.__getitem__, reverse=True), size)


def spread(ranked: Iterable[int], size: int) -> list[int]:
    """The first passages, but few from each entry, so that one huge entry cannot take every place."""
    taken: Counter[int] = Counter()
    chosen: list[int] = []
    for passage in ranked:
        seq = passage >> PASSAGE_BITS
        if taken[seq] < _PASSAGES_PER_ENTRY:
            taken[seq] += 1
            chosen.append(passage)
            if len(chosen) == size:
                break
    return chosen


def _weights(counts: Mapping[str, int], total: int) -> dict[str, float]:
    rarest = sorted(filter(counts.__getitem__, counts), key=counts.__getitem__)[:_RAREST_TERMS]
    return {term: rarity(counts[term], total) * emphasis(term) for term in rarest}
