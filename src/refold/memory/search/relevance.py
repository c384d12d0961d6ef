"""Whether what a search found is clearly about what was just said. Any text shares some word with a log."""

import re
from collections.abc import Sequence

from refold.memory.search.english import SMALL_TALK
from refold.memory.search.query import Query, emphasis
from refold.memory.search.ranking import REACH
from refold.memory.search.shortlist import rarity
from refold.memory.search.terms import UNSPACED, terms
from refold.memory.search.turns import FoundPassage

# Log-odds, rounded from a logistic regression on about half of the data of `benchmarks/auto_recall.py`.
_BIAS = -7.0
_PER_RARE_TERM, _MOST_RARE_TERMS = 1.2, 3  # that the best passage shares
_COVERED = 3.4  # by the share of the turn that one passage has, of the speaker asked about
_FAMILIAR = 3.1  # by the share of the turn that the scope has at all
_PERSONAL, _LOOKS_BACK, _NAMES_A_SPEAKER, _NAMES_A_STRANGER = 1.4, 0.7, 4.5, -0.8

_JUDGED = 5  # hits
_FAINTEST = 0.25  # of the best score
_PRIOR_PASSAGES = 500  # rarity means little among a few
_SMALL_SCOPE, _USUALLY_FAMILIAR = 100, 0.85  # nor does it mean much that they lack a word
_LEAST_IF_IMPERSONAL = 1.3  # rare terms: a general question that shares one word is about something else
_SHORT_STATEMENT, _BRIEF_MESSAGE, _BRIEF_QUESTION = 4, 8, 3  # terms
_FEW_MENTIONS = 5

_FRAMING = 0.25  # the weight of a word that only frames a question
_SMALL_TALK = frozenset(terms(SMALL_TALK))
_LOOKING_BACK = re.compile(
    r"\b(?:my|mine|our|(?:did|was|have|had|am) i|i['’]ve|(?:did|were|have) (?:we|you)"
    r"|remember|remind|earlier|previous|last|ago)\b",
    re.IGNORECASE,
)
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+")
_OWNED = re.compile(r"\b(?:my|our) (\w+)", re.IGNORECASE)
_FIRST_PERSON = re.compile(r"\b(?:i|my)\b", re.IGNORECASE)
_CLAUSE_BREAK = re.compile(r"[.,;!\n]| (?:and|but) (?=(?:i|my)\b)", re.IGNORECASE)
_IS_UNSPACED = re.compile(f"[{UNSPACED}]")


def says_something(query: Query) -> bool:
    return not _SMALL_TALK.issuperset(query.terms)


def is_clear(query: Query, found: Sequence[FoundPassage]) -> bool:
    best = found[:_JUDGED]
    return bool(best) and (
        _log_odds(query, best) > 0 or any(_tells_of_the_user(query, item) for item in best)
    )


def worth_showing(found: Sequence[FoundPassage]) -> list[FoundPassage]:
    """Those that share a word which matters, and the turns beside them, unless far behind the best."""
    strong = [item for item in found if item.score >= _FAINTEST * found[0].score]
    telling = [
        item for item in strong if item.match == "meaning" or any(_telling(t) > _FRAMING for t in item.shared)
    ]
    near = {(item.session, item.position + step) for item in telling for step in range(-REACH, REACH + 1)}
    return [item for item in strong if (item.session, item.position) in near]


def _log_odds(query: Query, best: Sequence[FoundPassage]) -> float:
    counts, total = best[0].frequencies.counts, best[0].frequencies.total
    among = total + _PRIOR_PASSAGES
    weights = {
        term: rarity(max(counts[term], 1), among) / rarity(1, among) * _telling(term) for term in counts
    }
    whole = sum(weights.values()) or 1.0
    shared = [sum(weights[term] for term in item.shared) for item in best]
    by_the_one_asked = (
        weight
        for weight, item in zip(shared, best, strict=True)
        if item.source == "user" or item.speaker or query.about == "assistant"
    )
    familiar = sum(weight for term, weight in weights.items() if counts[term]) / whole
    familiar += (_USUALLY_FAMILIAR - familiar) * _SMALL_SCOPE / (_SMALL_SCOPE + total)
    named = any(item.speaker and set(terms(item.speaker)) & set(query.terms) for item in best)
    if query.is_english and not (query.about or named) and max(shared) < _LEAST_IF_IMPERSONAL:
        return _BIAS
    strangers = (term for name in _NAME.findall(query.text) for term in terms(name) if counts.get(term) == 0)
    return (
        _BIAS
        + _PER_RARE_TERM * min(max(shared), _MOST_RARE_TERMS)
        + _COVERED * max(by_the_one_asked, default=0.0) / whole
        + _FAMILIAR * familiar
        + _PERSONAL * (query.about is not None)
        + _LOOKS_BACK * bool(_LOOKING_BACK.search(query.text))
        + _NAMES_A_SPEAKER * named
        + _NAMES_A_STRANGER * any(strangers)
    )


def _telling(term: str) -> float:
    if _IS_UNSPACED.match(term):  # a word there is several terms
        return 0.3 * len(term)
    return 0.0 if term in _SMALL_TALK else _FRAMING if emphasis(term) < 1 else 1.0


def _tells_of_the_user(query: Query, item: FoundPassage) -> bool:
    """One word is enough where both speak of "my dog", or where it is most of "I am allergic to nuts"."""
    if item.source != "user" or not (_FIRST_PERSON.search(query.text) and _FIRST_PERSON.search(item.text)):
        return False
    counts = item.frequencies.counts
    telling = {term for term in item.shared if _telling(term) == 1 and counts[term] <= _FEW_MENTIONS}
    owned = [set(terms(" ".join(_OWNED.findall(text)))) for text in (query.text, item.text)]
    statements = _short_statements(query, item)
    return bool(telling.intersection(*owned) or any(telling & said for said in statements))


def _short_statements(query: Query, item: FoundPassage) -> list[set[str]]:
    """Each one's terms. A clause about the user counts too, where there is little to match by chance."""
    if item.text != item.message.text.rstrip():
        return []
    said = [_telling_terms(item.text)]
    are_brief = len(said[0]) <= _BRIEF_MESSAGE and len(_telling_terms(query.text)) <= _BRIEF_QUESTION
    if are_brief and item.frequencies.total <= _SMALL_SCOPE:
        said += map(_telling_terms, filter(_FIRST_PERSON.search, _CLAUSE_BREAK.split(item.text)))
    return [each for each in said if len(each) <= _SHORT_STATEMENT]


def _telling_terms(text: str) -> set[str]:
    return {term for term in terms(text) if _telling(term) == 1}
