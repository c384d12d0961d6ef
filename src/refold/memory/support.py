"""Whether the user's words say what an agent recorded. In doubt they do not: the record is still saved."""

import re
from collections.abc import Iterator

from refold.memory.search import languages
from refold.memory.search.english import REPORTING_WORDS
from refold.memory.search.phrases import Phrase
from refold.memory.search.terms import spoken_in, terms, variants, word_terms, words_in
from refold.memory.sources import Citation, message_of, texts_by_source
from refold.store.database import Connection
from refold.store.log import read_entries

ORDERS = ("rule", "preference", "task")  # the kinds that tell a later session what to do

_TERMS_FOR_ONE_UNSAID = 3  # a record rewords what was said, and an order may do less of that
_ORDER_TERMS_FOR_ONE_UNSAID = 5
_REACH = 200  # characters on each side of a quote that count as its context

_REPORTING = frozenset(terms(REPORTING_WORDS))
_CLAUSE_END = re.compile(r"(?<=[.,;!?])\s|(?<=[。，；！？\n])|\b(?=but\b)")
_NEGATION = re.compile(
    r"\b(?:no|not|never|cannot|without|avoids?|stop|forbidden|banned|dislikes?|hates?|off[ -]limits"
    r"|nicht|nie|kein\w{0,2}|pas|jamais|nunca|não|non|mai|niet|geen|nooit|не|никогда|नहीं)\b|n['’]t\b|[不没别]|ない|ません",
    re.IGNORECASE,
)
_REQUEST = re.compile(r"\b(?:can|could|would|will) you\b|\bplease\b", re.IGNORECASE)
_ADDRESS = re.compile(r"[\w.+-]{1,64}@[\w.-]{1,200}\w|https?://[^\s\"'<>)]{0,500}[\w/]")


def user_said(connection: Connection, citation: Citation, text: str, kind: str, subject: str) -> bool:
    """`subject` holds words that the record may use unsaid: its key, and the record that it replaces."""
    entry = next(read_entries(connection, [citation.entry or ""]), None)
    message = entry and message_of(entry)
    said = [words for source, words in texts_by_source(message) if source == "user"] if message else []
    return any(supports(words, citation.quote or words, text, kind, subject) for words in said)


def supports(said: str, quote: str, text: str, kind: str, subject: str = "") -> bool:
    place = Phrase(quote).find(said)
    if place is None or not is_about(quote, text):
        return False
    context = said[max(place[0] - _REACH, 0) : place[1] + _REACH]
    claimed = _claimed(text)
    heard = _forms(context, text)
    unsaid = [word for word, forms in claimed.items() if forms.isdisjoint(heard)]
    if kind not in ORDERS:
        given = set(terms(subject))
        unsaid = [word for word in unsaid if claimed[word].isdisjoint(given)]
    allowed = len(claimed) // (_ORDER_TERMS_FOR_ONE_UNSAID if kind in ORDERS else _TERMS_FOR_ONE_UNSAID)
    if len(unsaid) > allowed or any(_is_value(word, text) for word in unsaid):
        return False
    if any(address.lower() not in context.lower() for address in addresses_in(text)):
        return False
    clauses = list(_clauses_at(said, *place))
    closest = max(
        clauses, key=lambda clause: sum(not forms.isdisjoint(terms(clause)) for forms in claimed.values())
    )
    if kind in ORDERS and closest.rstrip().endswith("?") and not _REQUEST.search(closest):
        return False
    return any(map(_NEGATION.search, clauses)) if _NEGATION.search(text) else not _NEGATION.search(closest)


def is_about(quote: str, text: str) -> bool:
    heard = _forms(quote, text)
    return any(not forms.isdisjoint(heard) for forms in _claimed(text).values())


def addresses_in(text: str) -> list[str]:
    return _ADDRESS.findall(text)


def _claimed(text: str) -> dict[str, set[str]]:
    """Each word that carries meaning, with its terms. Without spaces, each term counts as a word."""
    words = words_in(text)
    spoken = [name for name in spoken_in(words) if name != languages.UNKNOWN]
    common = languages.common_words(spoken)
    claimed: dict[str, set[str]] = {}
    for word in words:
        own = word_terms(word)
        if len(own) > 1:
            claimed |= {term: {term} for term in own if term not in _REPORTING}
        elif own and own[0] not in _REPORTING and word.lower() not in common:
            claimed[word] = {*own, *variants(word, spoken)}
    return claimed


def _forms(said: str, text: str) -> set[str]:
    spoken = spoken_in(words_in(text))
    return {*terms(said), *(variant for word in words_in(said) for variant in variants(word, spoken))}


def _is_value(word: str, text: str) -> bool:
    """A number or a name."""
    return any(map(str.isdigit, word)) or (word[0].isupper() and not text.startswith(word))


def _clauses_at(said: str, start: int, stop: int) -> Iterator[str]:
    offset = max(start - _REACH, 0)
    around = said[offset : stop + _REACH]
    ends = [*(found.end() for found in _CLAUSE_END.finditer(around)), len(around)]
    for first, last in zip([0, *ends], ends, strict=False):
        if offset + last > start and offset + first < stop:
            yield around[first:last]
