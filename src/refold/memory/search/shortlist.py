"""The first stage of a search: the few hundred passages that are worth scoring, with bounded work."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate

import msgspec

from refold.memory.search.query import Query, emphasis
from refold.store import index_reads
from refold.store.database import Connection
from refold.store.index_postings import Shelf, TermMatch
from refold.store.index_reads import TurnFilter
from refold.store.index_writes import PASSAGE_BITS, PASSAGE_POSTINGS

_RAREST_TERMS = 24
_POSTINGS_PER_TERM = 3_000
_POSTINGS_IN_ALL = 15_000  # up to which longer lists are read whole too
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
    """A common word says little alone, so it is followed mainly to where it meets a rarer one."""
    alone = {term: TermMatch(query.spellings(term)) for term in query.terms}
    condition = only.on_postings()
    ids = partial(PASSAGE_POSTINGS.ids, connection, shelf, condition=condition)
    counts, found = PASSAGE_POSTINGS.counts_and_ids(
        connection, shelf, list(alone.values()), _postings_to_read, condition
    )
    weights = _weights(counts, shelf.size)
    rare, common = _rare_and_common(counts)
    if rare:
        companions = [spelling for term in rare for spelling in alone[term].spellings]
        met = ids([TermMatch(alone[term].spellings, companions) for term in common])
        for term, passages in zip(common, met, strict=True):
            found[term] += passages
    # Where rare words are few, the best passages may have none.
    partners = common[1:2] if len(rare) > 1 else common[1:]
    pairs = [TermMatch(alone[term].spellings, alone[common[0]].spellings) for term in partners]
    for term, passages in zip(partners, ids(pairs, _POSTINGS_PER_TERM // 3), strict=True):
        found[term] += passages
        found[common[0]] += passages

    def holding_all(terms: Sequence[str], limit: int) -> list[int]:
        if not all(counts.get(term, 1) for term in terms):
            return []
        if found.keys() >= set(terms) and set(rare).intersection(terms):  # whose passages are all known
            return sorted(_in_all(found[term] for term in terms), reverse=True)[:limit]
        return ids([TermMatch(terms[:1], required=terms[1:])], limit)[0]

    followed = {term: found[term] for term in weights}
    return Shortlist(weights, followed, Frequencies(counts, shelf.size), holding_all)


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
    return spread(_heaviest_first(weight, 2 * size), size)


def _heaviest_first(weight: Mapping[int, float], step: int) -> Iterator[int]:
    """A few at a time, since most are never asked for."""
    ranked, above = sorted(weight.values(), reverse=True), math.inf
    faintest = _FAINTEST * ranked[0] if ranked else above
    while above > faintest:
        least = max(ranked[step], faintest) if step < len(ranked) else faintest
        some = sorted([passage for passage, total in weight.items() if least <= total < above], reverse=True)
        yield from sorted(some, key=weight.__getitem__, reverse=True)
        above, step = least, 4 * step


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


def _rarest(counts: Mapping[str, int]) -> list[str]:
    return sorted(filter(counts.__getitem__, counts), key=counts.__getitem__)[:_RAREST_TERMS]


def _weights(counts: Mapping[str, int], total: int) -> dict[str, float]:
    return {term: rarity(counts[term], total) * emphasis(term) for term in _rarest(counts)}


def _rare_and_common(counts: Mapping[str, int]) -> tuple[list[str], list[str]]:
    """The rare terms are those whose postings are all read."""
    terms = _rarest(counts)
    so_far = accumulate(counts[term] for term in terms)
    rare = [
        term
        for term, read in zip(terms, so_far, strict=True)
        if counts[term] <= _POSTINGS_PER_TERM or read <= _POSTINGS_IN_ALL
    ]
    return rare, terms[len(rare) :]


def _postings_to_read(counts: Mapping[str, int]) -> dict[str, int]:
    rare, common = _rare_and_common(counts)
    newest = _POSTINGS_PER_TERM // (10 if rare or len(common) > 1 else 1)
    return {term: counts[term] for term in rare} | dict.fromkeys(common, newest)


def _in_all(lists: Iterable[Collection[int]]) -> set[int]:
    shortest, *others = sorted(lists, key=len)
    shared = set(shortest)
    for ids in others:
        if shared:
            shared.intersection_update(ids)
    return shared
