"""Searching records. They are few and short, so each is scored whole."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping

import msgspec

from refold.memory.search.query import Query, emphasis
from refold.memory.search.ranking import bm25
from refold.memory.search.shortlist import rarity, totals
from refold.memory.search.terms import VARIANT_MARK
from refold.store import index_reads
from refold.store.database import Connection
from refold.store.index_postings import Shelf, TermMatch
from refold.store.index_writes import RECORD_POSTINGS
from refold.store.records import RecordFilter

_POSTINGS_PER_TERM = 2_000
_SPARE = 40  # scored beyond the limit, as the first order goes by rarity alone
# Rarity means little among a handful of records, so they are counted as if among this many more.
_PRIOR_RECORDS = 20
_TERMS_FOR_CERTAINTY = 2.5
_UNRELATED, _SAME = 0.2, 0.7  # cosines
_MEANING = 4.0  # what the same meaning is worth, in rare terms

# The cosine of each record that its shelf's filter lets through.
Cosines = Callable[[Mapping[int, RecordFilter], str], Mapping[int, float]]


class FoundRecord(msgspec.Struct, frozen=True):
    record_id: str
    score: float
    coverage: float  # 0 to 1, comparable between searches; from about 0.5 the record is clearly relevant
    by_words: bool


def search_records(
    connection: Connection,
    query: Query,
    shelves: Mapping[Shelf, RecordFilter | None],
    limit: int,
    cosines: Cosines | None,
) -> list[FoundRecord]:
    query = query.in_languages({name for shelf in shelves for name in shelf.languages.split()})
    matches = [TermMatch(query.spellings(term)) for term in query.terms]
    counts: Counter[str] = Counter()
    postings: list[tuple[str, list[int]]] = []
    for shelf, only in shelves.items():
        condition = index_reads.on_record_postings(only) if only else None
        held, ids = RECORD_POSTINGS.counts_and_ids(connection, shelf, matches, _newest_of_each, condition)
        counts.update(held)
        postings += [(term, ids[term]) for term in query.terms if term in ids]
    total = sum(shelf.size for shelf in shelves)
    weights = {term: _term_weight(term, counts[term], total) for term in query.terms}
    weight, rare = totals(weights, postings), _term_weight("", 1, total)
    closeness: dict[int, float] = {}
    if cosines:
        found = cosines({shelf.id: only or RecordFilter() for shelf, only in shelves.items()}, query.text)
        closeness = {
            row: (c - _UNRELATED) / (_SAME - _UNRELATED) for row, c in found.items() if c > _UNRELATED
        }
        weight |= {row: weight.get(row, 0.0) + _MEANING * rare * close for row, close in closeness.items()}
    best = sorted(sorted(weight, reverse=True), key=weight.__getitem__, reverse=True)[: limit + _SPARE]
    scored = [
        _score(record_id, query.read(words), weights, rare, closeness.get(row, 0.0))
        for row, record_id, words in index_reads.records_at(connection, best)
    ]
    return sorted(scored, key=lambda record: -record.score)[:limit]


def newest_with(
    connection: Connection, terms: Collection[str], shelves: Mapping[Shelf, RecordFilter | None], each: int
) -> list[str]:
    matches, rows = [TermMatch([term]) for term in terms], set()
    for shelf, only in shelves.items():
        condition = index_reads.on_record_postings(only) if only else None
        for ids in RECORD_POSTINGS.ids(connection, shelf, matches, each, condition):
            rows.update(ids)
    return [record_id for _, record_id, _ in index_reads.records_at(connection, rows)]


def _newest_of_each(counts: Mapping[str, int]) -> dict[str, int]:
    return {term: _POSTINGS_PER_TERM for term, count in counts.items() if count}


def _term_weight(term: str, count: int, total: int) -> float:
    """Of a term that `count` of `total` records have."""
    return rarity(max(count, 1), total + _PRIOR_RECORDS) * emphasis(term)


def _score(
    record_id: str, words: list[str], weights: Mapping[str, float], rare: float, closeness: float
) -> FoundRecord:
    distinct = dict.fromkeys(word for word in words if VARIANT_MARK not in word)
    shared = [term for term in weights if term in distinct]
    # A short query can be covered by a record, and a short record by a long message; one word does neither.
    record_weight = sum(weights.get(term, rare * emphasis(term)) for term in distinct)
    needed = max(min(sum(weights.values()), record_weight), _TERMS_FOR_CERTAINTY * rare)
    coverage = min(max(sum(weights[term] for term in shared) / needed, closeness), 1.0)
    score = bm25(words, shared, weights) + _MEANING * rare * closeness
    return FoundRecord(record_id, score, coverage, bool(shared))
