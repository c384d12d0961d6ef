"""The second stage of a search: scoring passages, and then entries in their context. No I/O."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

import msgspec

from refold.memory.search.query import Query
from refold.store.index_reads import Turn
from refold.store.index_schema import PASSAGE_BITS
from refold.store.index_writes import PassageRow

SATURATION = 1.2
LENGTH_PENALTY = 0.3
USUAL_LENGTH = 25
PHRASE = 0.3
REST_OF_ENTRY = 0.3
AFTER_QUESTION = 0.6
AFTER = 0.2
BEFORE = 0.2
TWO_AWAY = 0.2
SESSION = 0.5
SPEAKER = 1.6
USER = 1.5
PERIOD = 2.0
ASKS = 0.9
MEANING = 0.5
REACH = 2


class Evidence(msgspec.Struct, gc=False):
    """What one entry's own words say for it."""

    passage: PassageRow
    score: float
    terms: set[str]


def evidence(
    query: Query, weights: Mapping[str, float], passages: Iterable[PassageRow], meaning: Mapping[int, float]
) -> dict[int, Evidence]:
    pairs = {
        (first, second): f" {first} {second} "
        for first, second in pairwise(query.sequence)
        if first in weights and second in weights
    }
    scored = []
    for passage in passages:
        words = passage.terms.split(" ")
        held = weights.keys() & words
        damping = SATURATION * (1 - LENGTH_PENALTY + LENGTH_PENALTY * len(words) / USUAL_LENGTH)
        score = 0.0
        for term in held:
            count = words.count(term)
            score += weights[term] * count * (SATURATION + 1) / (count + damping)
        if len(held) > 1:
            padded = f" {passage.terms} "
            score += PHRASE * sum(
                min(weights[a], weights[b]) for (a, b), pair in pairs.items() if pair in padded
            )
        scored.append(Evidence(passage, score, held))
    if meaning:
        top = max((item.score for item in scored), default=0.0) or 1.0
        for item in scored:
            item.score += MEANING * top * meaning.get(item.passage.id, 0.0)
    best: dict[int, Evidence] = {}
    for item in sorted(scored, key=lambda item: (-item.score, item.passage.id)):
        first = best.setdefault(item.passage.id >> PASSAGE_BITS, item)
        if extra := item.terms - first.terms:
            first.score += REST_OF_ENTRY * sum(weights[term] for term in extra)
            first.terms |= extra
    return best


def rank(
    query: Query,
    weights: Mapping[str, float],
    found: Mapping[int, Evidence],
    turns: Sequence[Turn],
    boosts: Mapping[int, float],
) -> list[tuple[float, int]]:
    placed = {(turn.session, turn.position): found[turn.seq] for turn in turns if turn.seq in found}
    counts: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for (session, _), item in placed.items():
        for term in item.terms:
            counts[session][term] += 1
    sessions = {
        session: sum(weights[term] * count * 2.2 / (count + 1.2) for term, count in held.items())
        for session, held in counts.items()
    }
    asked = set(query.terms)
    named = {turn.speaker for turn in turns if not asked.isdisjoint(turn.speaker.split())}
    ranked = []
    for turn in turns:
        own = found.get(turn.seq)
        score = own.score * (ASKS if own.passage.asks else 1) if own else 0.0
        for distance, share in ((-1, AFTER), (1, BEFORE), (-2, TWO_AWAY), (2, TWO_AWAY)):
            if near := placed.get((turn.session, turn.position + distance)):
                score += near.score * (AFTER_QUESTION if distance == -1 and near.passage.asks else share)
        score += SESSION * sessions.get(turn.session, 0.0)
        if named:
            score *= SPEAKER if turn.speaker in named else 1
        elif turn.role == "user" and not turn.speaker:
            score *= USER
        if any(period.holds(turn.at) for period in query.periods):
            score *= PERIOD
        ranked.append((score * boosts.get(turn.seq, 1.0), turn.seq))
    return sorted(ranked, reverse=True)
