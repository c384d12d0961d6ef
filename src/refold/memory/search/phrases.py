"""Finding a phrase, a path or an error's text as it was written, and marking what matched. No I/O."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

from refold.memory.search.terms import (
    UNSPACED,
    sought_variants,
    spoken_in,
    terms,
    terms_of,
    word_spans,
    words_in,
)

TextSpan = tuple[int, int]

_QUOTED = re.compile(r'(?<![\w\\])["“„«]([^"“”„«»]{1,2000})["”“»](?!\w)|「([^「」]{1,2000})」')
_CODE = re.compile(r"""[|&;:=(){}\[\]<>$\\"]|\s--?[a-zA-Z]""")
_PLAIN_WORD = re.compile(r"[^\W\d_]+")
_JOINS_ON = re.compile(rf"[^\W{UNSPACED}]")
_JOINT = re.compile(r"[._-]")


class Phrase:
    """Case and spacing may differ, and nothing else."""

    def __init__(self, text: str) -> None:
        self.text = " ".join(text.split())
        self._words = self.text.lower().split()

    @cached_property
    def terms(self) -> list[str]:
        """Those that any text which holds the phrase has, even as part of a longer name."""
        return terms(_JOINT.sub(" ", self.text))

    @cached_property
    def in_order(self) -> tuple[str, str]:
        """As its terms stand in the index, by itself or within a longer name."""
        return " ".join(terms(self.text)), " ".join(self.terms)

    def spans(self, text: str) -> Iterator[TextSpan]:
        lowered = text.lower()
        if not all(word in lowered for word in self._words):  # compiling the pattern costs more than a search
            return
        position = 0
        while found := self._pattern.search(text, position):
            position = found.start() + 1
            if not any(_splits_a_word(text, edge) for edge in found.span()):
                yield found.span()
                position = found.end()

    def find(self, text: str) -> TextSpan | None:
        return next(self.spans(text), None)

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        # In a call's input a line break is written \n, and a quote \".
        words = (re.escape(word).replace('"', r'\\?"') for word in self.text.split())
        return re.compile(r"(?:\s|\\[nt])+".join(words), re.IGNORECASE)


def _splits_a_word(text: str, at: int) -> bool:
    """Not part of a phrase's pattern, which would then take milliseconds to compile."""
    return bool(at and _JOINS_ON.match(text, at - 1) and _JOINS_ON.match(text, at))


def quoted(query: str) -> list[Phrase]:
    """None in a pasted command or error, whose quotes are its own."""
    if _CODE.search(_QUOTED.sub(" ", query)):
        return []
    return [Phrase(text) for found in _QUOTED.finditer(query) if (text := found[1] or found[2]).strip()][:8]


def as_phrase(query: str) -> Phrase | None:
    """None for one plain word, whose other forms are as good as the one that was typed."""
    text = query.strip()
    plain = _PLAIN_WORD.fullmatch(text) and len(terms(text)) <= 1
    return Phrase(text) if text and not plain else None


def highlights(text: str, phrases: Iterable[Phrase], words: Collection[str]) -> tuple[TextSpan, ...]:
    """The phrases where they occur, or else the forms of the words."""
    spans = [span for phrase in phrases for span in phrase.spans(text)]
    if not spans:
        spoken = spoken_in(words_in(text))
        wanted = _forms(words, spoken)
        for found in word_spans(text):
            if shared := wanted & _forms([found[0]] if found[0].isascii() else words_in(found[0]), spoken):
                spans += [found.span()] if _JOINS_ON.match(found[0]) else _within(found, shared)
    merged: list[TextSpan] = []
    for start, stop in sorted(spans):
        if merged and start <= merged[-1][1]:
            start, stop = merged[-1][0], max(stop, merged.pop()[1])
        merged.append((start, stop))
    return tuple(merged)


def _forms(words: Collection[str], spoken: Collection[str]) -> set[str]:
    return {*terms_of(words), *(variant for word in words for variant in sought_variants(word, spoken))}


def _within(run: re.Match[str], shared: Iterable[str]) -> list[TextSpan]:
    """In a script without spaces, a run is a whole clause."""
    return [
        (run.start() + found.start(), run.start() + found.end())
        for term in shared
        for found in re.finditer(re.escape(term), run[0])
    ]
