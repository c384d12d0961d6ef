"""Text to terms, the same for every store. A change here needs a migration that empties the index.

A word's term depends on nothing but the word, so it is found whatever surrounds it. Where a text is in a
language that its script does not give away, each word also has a variant: its stem there, as "german·haus".
"""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from functools import cache, lru_cache
from itertools import chain, pairwise
from typing import Any

import snowballstemmer  # type: ignore[import-untyped]

from refold import forking
from refold.memory.search import languages
from refold.memory.search.english import BASE_FORMS, STOP_WORDS

VARIANT_MARK = "·"
# Thai, Lao, Burmese, Khmer, kana and Han are written without spaces, and Korean joins particles to the word.
UNSPACED = (
    "\u0e01-\u0e4e\u0e81-\u0ecd\u1000-\u103f\u1780-\u17d3"
    "\u3041-\u3096\u30a1-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\U00020000-\U0003134a"
)

_BLOCKS_WITH_MARKS = (range(0x300, 0x3100), range(0xA640, 0xAC00), range(0xFB00, 0xFE30))
_LONGEST_TERM = 64
_SHORTEST_GUESS = 4  # a shorter stem, in a language that is only guessed, joins unrelated words

_NAME = rf"[^\W{UNSPACED}]{{1,160}}"
_ASCII_WORD = re.compile(r"\w{1,160}(?:[.-]\w{1,160}){0,7}", re.ASCII)
_STARTS_UNSPACED = re.compile(f"[{UNSPACED}]")
_CONTRACTION = re.compile(r"['’](?:s|t|d|m|re|ve|ll)\b")
_ACCENT = re.compile("[\u0300-\u036f]")
# What writers put in or leave out at will: Hebrew and Arabic vowels, soft hyphens, joiners and selectors.
_OPTIONAL = re.compile(
    "[\xad\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670\u200c\u200d\ufe00-\ufe0f]"
)
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]{0,32}m")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_JOINT = re.compile(r"[.-]")
_STROKED_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})

_stemming = forking.lock()  # a stemmer has state


def terms(text: str) -> list[str]:
    """Stems in their order, without stop words. An identifier gives its parts and then itself."""
    return terms_of(words_in(text))


def terms_of(words: Iterable[str]) -> list[str]:
    return list(chain.from_iterable(map(word_terms, words)))


def indexed_terms(text: str, *, prose: bool = True) -> list[str]:
    """The terms, and after them the variants. Only prose is worth a guess at its language."""
    words = words_in(text)
    found = terms_of(words)
    spoken = spoken_in(words)
    if spoken and (prose or languages.UNKNOWN not in spoken):
        common = languages.common_words(spoken)
        found += [
            variant for word in words if word.lower() not in common for variant in variants(word, spoken)
        ]
    return found


def spoken_in(words: Iterable[str]) -> list[str]:
    return languages.detect(set(map(str.lower, words)))


def words_in(text: str) -> list[str]:
    text = _CONTRACTION.sub("", _COLOUR_CODE.sub("", text))
    if text.isascii():
        return _ASCII_WORD.findall(text)
    return _any_word().findall(_OPTIONAL.sub("", unicodedata.normalize("NFKC", text)))


def word_spans(text: str) -> Iterator[re.Match[str]]:
    """The words where they stand in the text as it is."""
    return (_ASCII_WORD if text.isascii() else _any_word()).finditer(text)


def variants(word: str, spoken: Collection[str]) -> list[str]:
    return [variant for language in spoken for variant in _variants(word, language)]


def sought_variants(word: str, spoken: Collection[str]) -> list[str]:
    """Also the word as it stands: some stemmers cut a base form shorter than they cut its plural."""
    found = variants(word, spoken)
    whole = (
        f"{variant.partition(VARIANT_MARK)[0]}{VARIANT_MARK}{_unaccented(word.lower())}" for variant in found
    )
    return list(dict.fromkeys([*found, *whole]))


def languages_of(indexed: str) -> set[str]:
    """Those that variants stand for, in terms that are joined by spaces."""
    if VARIANT_MARK not in indexed:
        return set()
    return {term.partition(VARIANT_MARK)[0] for term in indexed.split(" ") if VARIANT_MARK in term}


@lru_cache(maxsize=50_000)
def word_terms(word: str) -> tuple[str, ...]:
    if _STARTS_UNSPACED.match(word):
        return (*word, *map("".join, pairwise(word)))
    names = _JOINT.split(word)
    spellings = [spelling for name in names for spelling in _spellings(name)]
    if len(names) > 1:
        spellings.append("".join(names).replace("_", ""))
    return tuple(filter(None, map(_term, spellings)))


@cache
def _any_word() -> re.Pattern[str]:
    """`\\w` leaves out combining marks, which are the vowels of Hindi and Tamil."""
    marks = "".join(c for c in map(chr, chain(*_BLOCKS_WITH_MARKS)) if unicodedata.category(c)[0] == "M")
    name = rf"{_NAME}(?:[{marks}]{{1,8}}(?:{_NAME})?){{0,40}}"
    return re.compile(rf"[{UNSPACED}]{{1,160}}|{name}(?:[.-]{name}){{0,7}}")


def _spellings(name: str) -> list[str]:
    parts: list[str] = []
    for piece in filter(None, name.split("_")):
        # The humps of encoded data are not words.
        parts += _HUMP.split(piece) if len(piece) <= _LONGEST_TERM else [piece]
    return [*parts, "".join(parts)] if len(parts) > 1 else parts


def _term(word: str) -> str:
    word = word.casefold()[:_LONGEST_TERM]
    if not word.isascii():
        if language := languages.BY_SCRIPT.get(unicodedata.name(word[0], "").partition(" ")[0]):
            return _unaccented(_stem(word, language))
        word = _unaccented(word)
    return "" if word in STOP_WORDS else _stem(BASE_FORMS.get(word, word), "english")


@lru_cache(maxsize=50_000)
def _variants(word: str, language: str) -> tuple[str, ...]:
    plain = len(word_terms(word)) == 1 and len(word) <= _LONGEST_TERM and not any(map(str.isdigit, word))
    plain = plain and not _JOINT.search(word)  # the index would split "a.a" in two
    if not plain or language in languages.BY_SCRIPT.values() or _STARTS_UNSPACED.match(word):
        return ()
    word = word.lower().strip("_")
    if language != languages.UNKNOWN:
        stems = {_unaccented(_stem(word, language))}
    elif word_terms(word) and word_terms(word)[0].isascii():
        stems = {_unaccented(_stem(word, likely)) for likely in languages.LIKELIEST}
        stems = {stem for stem in stems if len(stem) >= _SHORTEST_GUESS}
    else:
        return ()
    return tuple(f"{language}{VARIANT_MARK}{stem}" for stem in sorted(stems))


def _unaccented(word: str) -> str:
    bare = _ACCENT.sub("", unicodedata.normalize("NFD", word))
    return unicodedata.normalize("NFC", bare).translate(_STROKED_LETTERS)


def _stem(word: str, language: str) -> str:
    with _stemming:
        return str(_stemmer(language).stemWord(word)) or word


@cache
def _stemmer(language: str) -> Any:
    stemmer = snowballstemmer.stemmer(language)
    stemmer.maxCacheSize = 0  # PyStemmer's cache costs more than it saves behind ours
    return stemmer
