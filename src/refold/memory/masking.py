"""Hiding credentials and personal numbers in text that is about to leave the session it came from."""

import re
from collections.abc import Iterator
from typing import Any

from refold.memory.masks import decoding, rules, scanner
from refold.wire import texts

MASK = f"[{rules.CREDENTIAL} masked]"

_LONGEST_SECRET = 4_000
_CONTEXT = 200  # for the name that says what a value is, or the neighbouring lines of a key
_TITLE_LENGTH = 100
_UNBROKEN = re.compile(rf"[!-~]{{0,{_LONGEST_SECRET}}}")
_NOT_PROSE = re.compile(r"[\d#$%&*+=@^_\\]|[a-z][A-Z]|[A-Z]{6}|\S{16}|(?i:passw)|\S:\S")
_LONG_WORD = re.compile(rb"[\w+/.=~-]{16,}")
_LONG_RUN = re.compile(r"[A-Za-z\d]{16,}")
_HUMPED_NAME = re.compile(r"[a-z]{0,15}+(?:[A-Z][a-z]{1,15}+)++")
_BARE_HASH = re.compile(r"[0-9a-f-]+\.?")
_ASSIGNMENT = re.compile(rb"""[:=>][ \t"'`]*$""")

_Span = tuple[int, int, str]


def may_hold_secrets(text: str) -> bool:
    """False for ordinary prose, which need not be read in its context."""
    return bool(_NOT_PROSE.search(text))


def mask(text: str, start: int = 0, end: int | None = None) -> str:
    """`text[start:end]` without its secrets, also those that reach over either end."""
    end = len(text) if end is None else min(end, len(text))
    offset = max(0, start - _unbroken(text[max(0, start - _LONGEST_SECRET) : start][::-1], 0) - _CONTEXT)
    context = _encoded(text[offset : end + _unbroken(text, end) + _CONTEXT])
    spans = sorted(_secret_spans(context), key=lambda span: (span[0], -span[1]))
    if not spans:
        return text[start:end]
    position = len(_encoded(text[offset:start]))
    stop = position + len(_encoded(text[start:end]))
    pieces: list[bytes] = []
    for first, last, kind in spans:
        if last > position and first < stop:
            if first > position or not pieces:
                pieces += [context[position:first], f"[{kind} masked]".encode()]
            position = last
    return b"".join([*pieces, context[position:stop]]).decode(errors="surrogatepass")


def masked_title(text: str) -> str:
    """Its start, on one line. Any word that may be a key is left out, so that the scanner need not load."""
    spared = _LONG_WORD.sub(lambda word: b"..." if _may_hold_a_key(word[0]) else word[0], _encoded(text))
    words = " ".join(mask(spared.decode(errors="replace")).split())
    return words if len(words) <= _TITLE_LENGTH else words[: _TITLE_LENGTH - 1] + "…"


def secrets_in(text: str) -> list[str]:
    encoded = _encoded(text)
    return [encoded[first:last].decode(errors="replace") for first, last, _ in _secret_spans(encoded)]


def mask_json(value: Any) -> Any:
    """A field's name counts as context, so that {"api_key": ...} is recognised."""
    return texts.changed(value, _mask_field) if holds_secrets(value) else value


def holds_secrets(value: Any) -> bool:
    """Whether any text in a JSON value does, by one scan of them all."""
    plain: list[str] = []
    escaped: list[str] = []  # apart, since these are scanned twice

    def gather(text: str, name: str) -> str:
        (escaped if "\\" in text or "\x1b" in text else plain).append(f"{name}: {text}" if name else text)
        return text

    texts.changed(value, gather)
    return any(any(_secret_spans(_encoded("\n\n".join(fields)))) for fields in (plain, escaped) if fields)


def _mask_field(text: str, name: str) -> str:
    lead = f"{name}: " if name else ""
    return mask(lead + text, len(lead))


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _unbroken(text: str, position: int) -> int:
    """How far the word at a position goes on."""
    found = _UNBROKEN.match(text, position)
    return len(found[0]) if found else 0


def _secret_spans(text: bytes) -> Iterator[_Span]:
    """As it stands too, since a backslash may be a password's own, and a colour code may part two words."""
    yield from _found_in(text)
    if (plain := decoding.decoded(text)) != text and (spans := list(_found_in(plain))):
        origin = decoding.origins(text)
        yield from ((origin(first), origin(last), kind) for first, last, kind in spans)


def _found_in(text: bytes) -> Iterator[_Span]:
    yield from rules.spans(text)
    # Once loaded, the scanner is the quicker test. Both must agree, so that the order changes no result.
    if (scanner.is_loaded() or _may_hold_a_key(text)) and (spans := list(scanner.spans(text))):
        yield from ((*span, rules.CREDENTIAL) for span in (spans if _may_hold_a_key(text) else ()))


def _may_hold_a_key(text: bytes) -> bool:
    """Loading the scanner takes a third of a second, which prose, names and commit hashes are spared."""
    for found in _LONG_WORD.finditer(text):
        word, before = found[0].decode(), text[max(found.start() - 9, 0) : found.start()]
        if _BARE_HASH.fullmatch(word) and not _ASSIGNMENT.search(before):
            continue
        if rules.looks_random(word) or not all(map(_HUMPED_NAME.fullmatch, _LONG_RUN.findall(word))):
            return True
    return False
