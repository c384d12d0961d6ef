"""The second stage of a search: scoring passages, and then turns in their context. No I/O."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import pairwise

import msgspec

from refold.memory.search.english import TIME_WORDS
from refold.memory.search.query import Query
from refold.memory.search.terms import terms
from refold.store.index_reads import IndexedTurn
from refold.store.index_writes import PASSAGE_BITS, PassageRow

# BM25. Passages vary little in length, so it counts for less than usual.
SATURATION = 1.2
LENGTH_PENALTY = 0.3
USUAL_LENGTH = 25

# Shares of a term's weight that are added to a turn's own score.
IN_PHRASE = 0.4
ELSEWHERE_IN_TURN = 0.3
FIRST_MENTION = 0.4  # later mentions in a session mostly refer back to it
MEANING = 0.8  # of the best score by words, for the passage that is closest in meaning

# Shares of other scores that a turn inherits.
FROM_QUESTION = 0.7  # the question or call that it answers
FROM_NEIGHBOUR = {-2: 0.2, -1: 0.15, 1: 0.15, 2: 0.2}  # two away is usually the same speaker
FROM_SESSION = 0.5

# Factors.
NAMED_SPEAKER = 2.0
NAMED_DATE = 2.0
OPENING = 1.2
DATED_EVENT = 1.2
ASSISTANT_PROSE = {"user": 0.35, None: 0.6, "assistant": 1.0}  # by whom the query is about
REPEAT = 0.3
BOILERPLATE = {"host": 0.2, "system": 0.2}  # by the kind of passage: each session is sent much the same

REACH = max(FROM_NEIGHBOUR)
_TIME_TERMS = frozenset(terms(TIME_WORDS))


class Evidence(msgspec.Struct, gc=False):
    """A turn's best passage, and what the turn's own words say for it."""

    passage: PassageRow
    score: float
    terms: set[str]
    tells_when: bool = False


def bm25(words: list[str], held: Iterable[str], weights: Mapping[str, float]) -> float:
    damping = SATURATION * (1 - LENGTH_PENALTY + LENGTH_PENALTY * len(words) / USUAL_LENGTH)
    score = 0.0
    for term in held:
        count = words.count(term)
        score += weights[term] * count * (SATURATION + 1) / (count + damping)
    return score


def weigh(
    query: Query, weights: Mapping[str, float], passages: Iterable[PassageRow], meaning: Mapping[int, float]
) -> dict[int, Evidence]:
    """The evidence for each turn, by its `seq`, strongest first. `meaning` is from 0 to 1."""
    phrases = {
        f" {first} {second} ": IN_PHRASE * min(weights[first], weights[second])
        for first, second in pairwise(query.sequence)
        if first in weights and second in weights
    }
    scored = [_weigh_passage(query, passage, weights, phrases) for passage in passages]
    if meaning:
        unit = MEANING * (max((item.score for item in scored), default=0.0) or 1.0)
        for item in scored:
            item.score += unit * meaning.get(item.passage.id, 0.0)
    best: dict[int, Evidence] = {}
    scored.sort(key=lambda item: (-item.score * BOILERPLATE.get(item.passage.kind, 1), item.passage.id))
    for item in scored:
        first = best.setdefault(item.passage.id >> PASSAGE_BITS, item)
        if first is not item and (elsewhere := item.terms - first.terms):
            first.score += ELSEWHERE_IN_TURN * sum(weights[term] for term in sorted(elsewhere))
            first.terms |= elsewhere
    return best


def rank(
    query: Query,
    weights: Mapping[str, float],
    evidence: Mapping[int, Evidence],
    turns: Collection[IndexedTurn],
    boosts: Mapping[int, float],
) -> list[tuple[float, int]]:
    """The score and `seq` of each turn that has evidence, best first and the newest among equals."""
    sessions: dict[str, list[IndexedTurn]] = defaultdict(list)
    for turn in sorted(turns, key=lambda turn: turn.position):
        sessions[turn.session].append(turn)
    named = {name for name in {turn.speaker for turn in turns} if set(name.split()) & set(query.terms)}
    ranked = []
    for session in sessions.values():
        for turn, score in _in_context(session, weights, evidence):
            score *= _prior(query, turn, evidence[turn.seq], named) * boosts.get(turn.seq, 1.0)
            ranked.append((score, turn.seq))
    return _with_repeats_lowered(sorted(ranked, reverse=True), evidence)


def _weigh_passage(
    query: Query, passage: PassageRow, weights: Mapping[str, float], phrases: Mapping[str, float]
) -> Evidence:
    words = query.read(passage.terms)
    held = [term for term in weights if term in words]
    score = bm25(words, held, weights)
    if len(held) > 1:
        padded = f" {passage.terms} "
        score += sum([bonus for phrase, bonus in phrases.items() if phrase in padded])
    return Evidence(passage, score, set(held), not _TIME_TERMS.isdisjoint(words))


def _in_context(
    session: list[IndexedTurn], weights: Mapping[str, float], evidence: Mapping[int, Evidence]
) -> list[tuple[IndexedTurn, float]]:
    mentions: dict[str, int] = defaultdict(int)
    own: dict[int, float] = {}
    inherited: dict[int, float] = defaultdict(float)
    for turn in session:
        item = evidence[turn.seq]
        score = item.score
        for term in sorted(item.terms):
            score += 0.0 if term in mentions else FIRST_MENTION * weights[term]
            mentions[term] += 1
        own[turn.seq] = score
        for distance, share in FROM_NEIGHBOUR.items():
            answers = distance == 1 and item.passage.asks
            inherited[turn.position + distance] += score * (FROM_QUESTION if answers else share)
    whole = sum(weights[term] * n * (SATURATION + 1) / (n + SATURATION) for term, n in mentions.items())
    return [(turn, own[turn.seq] + inherited[turn.position] + FROM_SESSION * whole) for turn in session]


def _prior(query: Query, turn: IndexedTurn, item: Evidence, named: Collection[str]) -> float:
    factor = BOILERPLATE.get(item.passage.kind, 1.0)
    if turn.speaker in named:
        factor *= NAMED_SPEAKER
    elif item.passage.kind == "assistant" and (query.about or not turn.speaker):
        factor *= ASSISTANT_PROSE[query.about]
    if query.periods and any(period.holds(turn.at) for period in query.periods):
        factor *= NAMED_DATE
    if turn.position == 0:
        factor *= OPENING
    if item.tells_when and item.passage.kind in ("user", "assistant"):
        factor *= DATED_EVENT
    return factor


def _with_repeats_lowered(
    ranked: list[tuple[float, int]], evidence: Mapping[int, Evidence]
) -> list[tuple[float, int]]:
    """A file that was read five times should not take five places."""
    seen: set[str] = set()
    lowered = []
    for score, seq in ranked:
        words = evidence[seq].passage.terms
        lowered.append((score * REPEAT if words in seen else score, seq))
        seen.add(words)
    return sorted(lowered, reverse=True)
