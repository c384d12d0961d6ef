"""Searching records. They are few and short, so each is scored whole."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import msgspec

from refold.memory.search.query import Query, emphasis
from refold.memory.search.ranking import bm25
from refold.memory.search.shortlist import rarity, totals
from refold.store import index_reads
from refold.store.database import Connection
from refold.store.index_postings import TermMatch
from refold.store.index_writes import RECORD_POSTINGS, find_shelf
from refold.store.records import RecordFilter

_POSTINGS_PER_TERM = 2_000
_SPARE = 40  # scored beyond the limit, as the first order goes by rarity alone
# Rarity means little among a handful of records, so they are counted as if among this many more.
_PRIOR_RECORDS = 20
_TERMS_FOR_CERTAINTY = 2.5


class FoundRecord(msgspec.Struct, frozen=True):
    record_id: str
    score: float
    coverage: float  # 0 to 1, comparable between searches; from about 0.5 the record is clearly relevant


def search_records(
    connection: Connection, query: Query, scopes: Sequence[str], limit: int, only: RecordFilter | None
) -> list[FoundRecord]:
    """The last of `scopes` is the reader's own. Of the others, only approved records are found."""
    shelves = {scope: shelf for scope in scopes if (shelf := find_shelf(connection, scope, "records"))}
    if not shelves:
        return []
    counts = {
        scope: RECORD_POSTINGS.counts(connection, shelf.id, query.terms) for scope, shelf in shelves.items()
    }
    total = sum(shelf.size for shelf in shelves.values()) + _PRIOR_RECORDS
    weights = {
        term: rarity(max(sum(held[term] for held in counts.values()), 1), total) * emphasis(term)
        for term in query.terms
    }
    postings: list[tuple[str, list[int]]] = []
    for scope, held in counts.items():
        wanted = only if scope == scopes[-1] else replace(only or RecordFilter(), approved=True)
        condition = index_reads.on_record_postings(wanted) if wanted else None
        matches = [TermMatch(term) for term, count in held.items() if count]
        postings += RECORD_POSTINGS.newest(
            connection, shelves[scope].id, matches, _POSTINGS_PER_TERM, condition
        ).items()
    weight = totals(weights, postings)
    best = sorted(sorted(weight, reverse=True), key=weight.__getitem__, reverse=True)[: limit + _SPARE]
    found = [
        _score(record_id, words.split(" "), weights, rarity(1, total))
        for record_id, words in index_reads.records_at(connection, best).items()
    ]
    return sorted(found, key=lambda record: -record.score)[:limit]


def _score(record_id: str, words: list[str], weights: Mapping[str, float], rare: float) -> FoundRecord:
    distinct = dict.fromkeys(words)
    shared = [term for term in weights if term in distinct]
    # A short query can be covered by a record, and a short record by a long message; one word does neither.
    record_weight = sum(weights.get(term, rare * emphasis(term)) for term in distinct)
    needed = max(min(sum(weights.values()), record_weight), _TERMS_FOR_CERTAINTY * rare)
    coverage = min(sum(weights[term] for term in shared) / needed, 1.0)
    return FoundRecord(record_id, bm25(words, shared, weights), coverage)
