"""Text to terms, the same for every store. A change here leaves what is already indexed behind."""

import re
import unicodedata
from functools import lru_cache
from itertools import chain, pairwise

import snowballstemmer  # type: ignore[import-untyped]

from refold import forking
from refold.memory.search.english import BASE_FORMS, STOP_WORDS

_LONGEST_TERM = 64

# Thai, kana and Han are written without spaces, and Korean joins its particles to the word.
_UNSPACED = "\u0e01-\u0e4e\u3041-\u3096\u30a1-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\U00020000-\U0003134a"
_NAME = rf"[^\W{_UNSPACED}]{{1,160}}"
_WORD = re.compile(rf"[{_UNSPACED}]{{1,160}}|{_NAME}(?:[.-]{_NAME}){{0,7}}")
_STARTS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_CONTRACTION = re.compile(r"['’](?:s|t|d|m|re|ve|ll)\b")
_ACCENT = re.compile("[\u0300-\u036f]")
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]{0,32}m")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_JOINT = re.compile(r"[.-]")
_STROKED_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})

_stemmer = snowballstemmer.stemmer("english")
_stemming = forking.lock()  # a stemmer has state


def terms(text: str) -> list[str]:
    """Stems in their order, without stop words. An identifier gives its parts and then itself."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    text = _CONTRACTION.sub("", _COLOUR_CODE.sub("", text))
    return list(chain.from_iterable(map(_word_terms, _WORD.findall(text))))


@lru_cache(maxsize=50_000)
def _word_terms(word: str) -> tuple[str, ...]:
    if _STARTS_UNSPACED.match(word):
        return (*word, *map("".join, pairwise(word)))
    names = _JOINT.split(word)
    spellings = [spelling for name in names for spelling in _spellings(name)]
    if len(names) > 1:
        spellings.append("".join(names).replace("_", ""))
    return tuple(filter(None, map(_stem, spellings)))


def _spellings(name: str) -> list[str]:
    parts: list[str] = []
    for piece in filter(None, name.split("_")):
        # The humps of encoded data are not words.
        parts += _HUMP.split(piece) if len(piece) <= _LONGEST_TERM else [piece]
    return [*parts, "".join(parts)] if len(parts) > 1 else parts


def _stem(word: str) -> str:
    word = word.casefold().translate(_STROKED_LETTERS)[:_LONGEST_TERM]
    if word in STOP_WORDS:
        return ""
    with _stemming:
        return str(_stemmer.stemWord(BASE_FORMS.get(word, word)))
