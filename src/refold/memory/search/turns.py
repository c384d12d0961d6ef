"""One search of the log, from the query's terms to the passages that are returned."""

from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import islice
from typing import Literal, cast

import msgspec

from refold.memory.search import exact, outputs, ranking, shortlist
from refold.memory.search.exact import ExactPlace
from refold.memory.search.indexing import read_entry
from refold.memory.search.passages import PROSE, Source, speaker
from refold.memory.search.query import Query, in_first_person, is_literal
from refold.memory.search.ranking import Evidence
from refold.memory.search.shortlist import Frequencies, Shortlist
from refold.store import index_reads, index_writes
from refold.store.database import Connection
from refold.store.index_postings import Shelf
from refold.store.index_reads import IndexedTurn, TurnFilter
from refold.store.index_writes import PASSAGE_BITS, PassageRow
from refold.store.log import Entry
from refold.wire.message import Json, Message

SHORTLIST = 120
CLOSEST_IN_MEANING = 50
TURNS_WITH_NEIGHBOURS = 25
_PASSAGES_PER_HIT = 4
_READ_FOR_A_PHRASE = 10  # entries, for each passage shortlisted

# Why something was found. "context" is a turn that only stands beside a match, such as its answer.
MatchKind = Literal["ref", "exact", "words", "meaning", "context"]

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
    match: MatchKind
    position: int
    speaker: str
    message: Message
    shared: Collection[str]  # the query's terms that the turn has
    frequencies: Frequencies


class LogSearch(msgspec.Struct, frozen=True):
    query: Query
    shelf: Shelf
    only: TurnFilter
    boosts: Mapping[int, float]  # by `seq`, for the caller's own branch; 0 leaves an entry out
    branch: Collection[int] | None  # if set, no other entry may be read
    limit: int
    prose_only: bool = False


def search_log(connection: Connection, search: LogSearch, closeness: Closeness | None) -> list[FoundPassage]:
    """A longer list begins with the shorter one, so hits can be paged: each wider round only adds."""
    if search.branch is None:
        matches = shortlist.matches_on_shelf(connection, search.shelf, search.query, search.only)
    else:
        matches = shortlist.matches_on_branch(connection, search.branch, search.query, search.only)
    found: dict[str, FoundPassage] = {}
    size = SHORTLIST
    while True:
        most = min(search.limit, size // _PASSAGES_PER_HIT)
        for item in _search(connection, search, matches, closeness, size, most):
            if len(found) < most:
                found.setdefault(item.entry_id, item)
        if len(found) < most or most == search.limit:
            return list(found.values())
        size *= _PASSAGES_PER_HIT


def _search(
    connection: Connection,
    search: LogSearch,
    matches: Shortlist,
    closeness: Closeness | None,
    size: int,
    most: int,
) -> Iterator[FoundPassage]:
    query = search.query
    verbatim = _verbatim(connection, search, matches, size)
    if query.demanded:
        ids, closeness = [place.passage for place in verbatim.values()], None
    else:
        ids = shortlist.shortlist(matches, search.boosts, size)
        ids += [place.passage for place in verbatim.values()]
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
    # A removal may come between reads.
    turns = {seq: turn for seq, turn in turns.items() if seq in evidence}
    if not query.demanded:
        for turn, item in _neighbours(connection, search, matches.weights, evidence, turns):
            turns[turn.seq], evidence[turn.seq] = turn, item
    ranked = ranking.rank(query, matches.weights, evidence, turns.values(), search.boosts)
    ranked = [
        (score, seq)
        for score, seq in ranked
        if search.boosts.get(seq) != 0 and (not search.prose_only or evidence[seq].passage.kind in PROSE)
    ]
    ranked = _exact_first(ranked, verbatim, evidence, calls)[:most]
    entries = index_writes.entries_at(connection, [seq for _, seq in ranked])
    for score, seq in ranked:
        if (entry := entries.get(seq)) and (content := read_entry(entry)):
            item, place = evidence[seq], verbatim.get(seq)
            match: MatchKind = "meaning" if item.passage.id in meaning else "context"
            if place or (item.terms and not query.demanded):
                match = "exact" if place else "words"
            yield _found(entry, *content, item, score, place, match, matches)


def _exact_first(
    ranked: list[tuple[float, int]],
    verbatim: Mapping[int, ExactPlace],
    evidence: Mapping[int, Evidence],
    calls: Mapping[int, PassageRow],
) -> list[tuple[float, int]]:
    """An output goes with its call: whoever asks by a path or a command wants what came of it."""

    def closeness(seq: int) -> int:
        call = calls.get(evidence[seq].passage.call or 0)
        places = (verbatim.get(seq), verbatim.get(call.id >> PASSAGE_BITS) if call else None)
        return max(place.closeness if place else 0 for place in places)

    step = ranked[0][0] + 1 if ranked else 0.0
    return (
        sorted(((score + step * closeness(seq), seq) for score, seq in ranked), reverse=True)
        if verbatim
        else ranked
    )


def _verbatim(
    connection: Connection, search: LogSearch, matches: Shortlist, size: int
) -> dict[int, ExactPlace]:
    """By `seq`, the entries that hold the query as it was written."""
    query = search.query
    if not query.phrases:
        return {}
    phrase, read = query.phrases[0], size * _READ_FOR_A_PHRASE
    if phrase.terms or not query.demanded:
        ids = exact.candidates(connection, phrase, matches.holding_all, read, demanded=bool(query.demanded))
    elif search.branch is None:  # nothing but stop words and signs, which the index cannot find
        ids = index_reads.newest_passages(connection, search.shelf.id, search.only, read)
    else:
        ids = sorted(index_reads.turns_at(connection, search.branch, search.only), reverse=True)[:read]
        ids = [seq << PASSAGE_BITS for seq in ids]
    places = exact.confirmed(connection, query, ids, size)
    if query.demanded or is_literal(query.text):
        return places
    return {seq: place for seq, place in places.items() if place.kind not in ranking.BOILERPLATE}


def _outputs(
    connection: Connection, search: LogSearch, calls: Mapping[int, PassageRow], matches: Shortlist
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
        if item.passage.kind in PROSE or (around[seq].session, around[seq].position) in answers
    ]


def _found(
    entry: Entry,
    original: Json,
    message: Message,
    item: Evidence,
    score: float,
    place: ExactPlace | None,
    match: MatchKind,
    matches: Shortlist,
) -> FoundPassage:
    passage = item.passage
    start, stop, kind = (
        (place.start, place.stop, place.kind) if place else (passage.start, passage.stop, passage.kind)
    )
    return FoundPassage(
        entry.id,
        entry.session,
        entry.role,
        entry.at,
        cast(Source, "assistant" if kind == "call" else kind),
        message.text[start:stop].rstrip(),
        start,
        score,
        match,
        entry.position,
        speaker(original, message),
        message,
        item.terms,
        matches.frequencies,
    )
