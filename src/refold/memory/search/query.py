"""What a query asks for: its terms and phrases, whose words it is after, and any date that it names."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Literal

import msgspec

from refold.memory.search import languages, phrases
from refold.memory.search.english import FRAMING_WORDS
from refold.memory.search.phrases import Phrase
from refold.memory.search.terms import (
    VARIANT_MARK,
    sought_variants,
    spoken_in,
    terms,
    terms_of,
    word_terms,
    words_in,
)

MOST_TERMS = 128
_CHARACTERS_FROM_EACH_END = 2_000

_FRAMING_TERMS = frozenset(terms(FRAMING_WORDS))
_FRAMING_WEIGHT = 0.5

# "What did you suggest?" asks about the assistant; "can you suggest" is only polite.
_ABOUT_ASSISTANT = re.compile(r"(?<!can )(?<!could )(?<!would )(?<!do )\byour?\b", re.I)
_ABOUT_USER = re.compile(r"\b(?:i|me|my|mine)\b(?![-./_(\[=])", re.I)

_WORD_OR_POSSESSIVE = re.compile(r"(\w+)(['’]s)?")

_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_DAY = r"(\d{1,2})(?:st|nd|rd|th)?\b"
_WRITTEN_DATE = re.compile(
    rf"\b(?:{_DAY},? (?:of )?)?({'|'.join(_MONTHS)})\b(?: {_DAY})?(?:,? ?(\d{{4}})\b)?", re.I | re.A
)
_ISO_DATE = re.compile(r"\b(\d{4})-(\d\d)(?:-(\d\d))?\b", re.A)

# People tell of a thing in the days after it happened. A day before covers time zones.
_DAYS_BEFORE, _DAYS_AFTER = timedelta(1), timedelta(7)
_EPOCH = datetime.fromtimestamp(0, UTC)


class Period(msgspec.Struct, frozen=True):
    year: int | None
    month: int
    day: int | None

    def holds(self, at: float) -> bool:
        try:
            moment = _EPOCH + timedelta(seconds=at)
            first = datetime(self.year or moment.year, self.month, self.day or 1, tzinfo=UTC)
            return first - _DAYS_BEFORE <= moment <= first + timedelta(1 if self.day else 31) + _DAYS_AFTER
        except (ValueError, OverflowError):  # no such date
            return False


class Query(msgspec.Struct, frozen=True):
    text: str
    sequence: list[str]  # the terms in order, with repeats
    terms: list[str]
    periods: list[Period]
    about: Literal["user", "assistant"] | None
    words: list[str]
    is_english: bool
    whole: Phrase | None = None  # a text that holds it comes first
    demanded: list[Phrase] = []  # those in quotes
    variants: Mapping[str, str] = {}  # the term that each stands for

    @property
    def phrases(self) -> list[Phrase]:
        """What an exact match holds, the most telling first."""
        demanded = sorted(self.demanded, key=lambda phrase: -len(phrase.terms))
        return demanded or ([self.whole] if self.whole else [])

    def in_languages(self, spoken: Collection[str]) -> "Query":
        """With the variants that its words would have in a text in any of these languages.

        In an English query, only a word with a capital may be from another.
        """
        words = [word for word in self.words if word.istitle()] if self.is_english else self.words
        spoken = [name for name in spoken if not (self.is_english and name == languages.UNKNOWN)]
        found = {
            variant: word_terms(word)[0]
            for word in (words if spoken else ())
            for variant in sought_variants(word, spoken)
            if word_terms(word)[0] in self.terms
        }
        return msgspec.structs.replace(self, variants=found)

    def spellings(self, term: str) -> list[str]:
        return [term, *(variant for variant, own in self.variants.items() if own == term)]

    def read(self, indexed: str) -> list[str]:
        """A text's terms, with a variant of one of the query's as that term."""
        words = indexed.split(" ")
        return (
            [self.variants.get(word, word) for word in words]
            if self.variants and VARIANT_MARK in indexed
            else words
        )


def is_literal(text: str) -> bool:
    """Whether a query is one name, path or number, which a reader expects to find as it is."""
    return len(text.split()) == 1 and text.isascii() and phrases.as_phrase(text) is not None


def emphasis(term: str) -> float:
    return _FRAMING_WEIGHT if term in _FRAMING_TERMS else 1.0


def parse(text: str, *, exact: bool = True) -> Query:
    """Of a long text only both ends are read: a question comes before a paste or after it.

    Without `exact` the text is something that was said, not a query, and its quotes demand nothing.
    """
    if len(text) > 2 * _CHARACTERS_FROM_EACH_END:
        text = f"{text[:_CHARACTERS_FROM_EACH_END]}\n{text[-_CHARACTERS_FROM_EACH_END:]}"
    words = words_in(text)
    spoken = spoken_in(words)
    if spoken and languages.UNKNOWN not in spoken:
        common = languages.common_words(spoken)
        words = [word for word in words if word.lower() not in common] or words
    sequence = terms_of(words)
    distinct = list(dict.fromkeys(sequence))
    if len(distinct) > MOST_TERMS:
        distinct = distinct[: MOST_TERMS // 2] + distinct[-MOST_TERMS // 2 :]
    whole, demanded = (phrases.as_phrase(text), phrases.quoted(text)) if exact else (None, [])
    if demanded and text.rstrip().endswith(("?", "？")):  # a question names a title, and its answer need not
        whole, demanded = demanded[0], []
    periods = list(_periods(text))[:4]
    return Query(text, sequence, distinct, periods, _about(text), words, not spoken, whole, demanded)


def demanding(text: str) -> Query:
    """A query for just this text, whatever quotes it holds."""
    return msgspec.structs.replace(parse(text, exact=False), demanded=[Phrase(text)])


def in_first_person(query: Query, speakers: Iterable[str]) -> str:
    """Turns "Ann's dog" into "my dog", as Ann said it. Her name would otherwise dominate the embedding."""
    names = {term for speaker in speakers for term in speaker.split()}.intersection(query.terms)

    def pronoun(match: re.Match[str]) -> str:
        if names.isdisjoint(terms(match[1])):
            return match[0]
        return "my" if match[2] else "I"

    return _WORD_OR_POSSESSIVE.sub(pronoun, query.text) if names else query.text


def _about(text: str) -> Literal["user", "assistant"] | None:
    if _ABOUT_ASSISTANT.search(text):
        return "assistant"
    return "user" if _ABOUT_USER.search(text) else None


def _periods(text: str) -> Iterator[Period]:
    for match in _WRITTEN_DATE.finditer(text):
        day_before, month, day_after, year = match.groups()
        day = day_before or day_after
        if day or year or (month.istitle() and match.start()):  # else "may" and "march" are verbs
            yield Period(int(year) if year else None, _MONTHS.index(month.lower()) + 1, _number(day))
    for year, month, day in _ISO_DATE.findall(text):
        yield Period(int(year), int(month), _number(day))


def _number(digits: str | None) -> int | None:
    return int(digits) if digits else None
