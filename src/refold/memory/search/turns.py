"""One search of the log, from the query's terms to the passages that are returned."""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import islice
from typing import cast

import msgspec

from refold.memory.search import outputs, ranking, shortlist
from refold.memory.search.indexing import read_entry
from refold.memory.search.passages import Source
from refold.memory.search.query import Query, in_first_person
from refold.memory.search.ranking import Evidence
from refold.store import index_reads, index_writes
from refold.store.database import Connection
from refold.store.index_reads import IndexedTurn, TurnFilter
from refold.store.index_writes import PASSAGE_BITS, PassageRow, Shelf

SHORTLIST = 120
CLOSEST_IN_MEANING = 50
TURNS_WITH_NEIGHBOURS = 25

Closeness = Callable[[str, Collection[int]], Mapping[int, float]]


class FoundPassage(msgspec.Struct, frozen=True):
    entry_id: str
    session: str
    role: str
    at: float
    source: Source
    text: str  # verbatim
    offset: int  # of `text` in the message's text
    score: float  # comparable only within one search


class LogSearch(msgspec.Struct, frozen=True):
    query: Query
    shelf: Shelf
    only: TurnFilter
    boosts: Mapping[int, float]  # by `seq`, for the caller's own branch
    branch: Collection[int] | None  # if set, no other entry may be read
    limit: int


def search_log(connection: Connection, search: LogSearch, closeness: Closeness | None) -> list[FoundPassage]:
    query, only = search.query, search.only
    if search.branch is None:
        matches = shortlist.matches_on_shelf(connection, search.shelf, query.terms, only)
    else:
        matches = shortlist.matches_on_branch(connection, search.branch, query.terms, only)
    ids = shortlist.shortlist(matches, search.boosts, max(SHORTLIST, 4 * search.limit))
    turns = index_reads.turns_at(connection, {passage >> PASSAGE_BITS for passage in ids})
    meaning: Mapping[int, float] = {}
    if closeness:
        meaning = closeness(in_first_person(query, (turn.speaker for turn in turns.values())), ids)
        closest = shortlist.spread(meaning, CLOSEST_IN_MEANING)
        ids += closest
        turns |= index_reads.turns_at(connection, {passage >> PASSAGE_BITS for passage in closest})
    passages = index_reads.passages_at(connection, ids)
    if calls := outputs.best_calls(ids, passages):
        more, their_turns = _outputs(connection, search, calls, matches)
        passages = [outputs.with_call(row, calls) for row in {*passages, *more}]
        turns |= their_turns
    evidence = ranking.weigh(query, matches.weights, passages, meaning)
    turns = {seq: turn for seq, turn in turns.items() if seq in evidence}  # a removal may come between reads
    for turn, item in _neighbours(connection, search, matches.weights, evidence, turns):
        turns[turn.seq], evidence[turn.seq] = turn, item
    ranked = ranking.rank(query, matches.weights, evidence, turns.values(), search.boosts)
    return _read(connection, ranked[: search.limit], evidence)


def _outputs(
    connection: Connection, search: LogSearch, calls: Mapping[int, PassageRow], matches: shortlist.Shortlist
) -> tuple[list[PassageRow], dict[int, IndexedTurn]]:
    """The best passage of each output of these calls, and the turns that they are in."""
    linked = index_reads.passages_of_calls(connection, calls)
    of_outputs = {
        passage: key
        for passage, key in linked.items()
        if passage != calls[key].id and (search.branch is None or passage >> PASSAGE_BITS in search.branch)
    }
    best = outputs.best_passages(calls, of_outputs, matches)
    turns = index_reads.turns_at(connection, {passage >> PASSAGE_BITS for passage in best}, search.only)
    allowed = [passage for passage in best if passage >> PASSAGE_BITS in turns]
    return index_reads.passages_at(connection, allowed), turns


def _neighbours(
    connection: Connection,
    search: LogSearch,
    weights: Mapping[str, float],
    evidence: Mapping[int, Evidence],
    known: Mapping[int, IndexedTurn],
) -> list[tuple[IndexedTurn, Evidence]]:
    """Turns near the best ones that are not on the shortlist: an answer need not repeat the question."""
    best = list(islice(evidence, TURNS_WITH_NEIGHBOURS))
    around = index_reads.turns_around(connection, best, ranking.REACH, search.only)
    new = [seq for seq in around if seq not in known and (search.branch is None or seq in search.branch)]
    openings = index_reads.passages_at(connection, [seq << PASSAGE_BITS for seq in new])
    askers = [known[seq] for seq in best if seq in known and evidence[seq].passage.asks]
    answers = {(turn.session, turn.position + 1) for turn in askers}
    return [
        (around[seq], item)
        for seq, item in ranking.weigh(search.query, weights, openings, {}).items()
        # Talk keeps to its subject from turn to turn, and one tool call need not relate to the next.
        if item.passage.kind in ("user", "assistant")
        or (around[seq].session, around[seq].position) in answers
    ]


def _read(
    connection: Connection, ranked: Sequence[tuple[float, int]], evidence: Mapping[int, Evidence]
) -> list[FoundPassage]:
    entries = index_writes.entries_at(connection, [seq for _, seq in ranked])
    found = []
    for score, seq in ranked:
        if (entry := entries.get(seq)) and (content := read_entry(entry)):
            passage = evidence[seq].passage
            source = cast(Source, "assistant" if passage.kind == "call" else passage.kind)
            text = content[1].text[passage.start : passage.stop].rstrip()
            found.append(
                FoundPassage(
                    entry.id, entry.session, entry.role, entry.at, source, text, passage.start, score
                )
            )
    return found
