"""Finding given strings in stored JSON, however it escapes them, and blanking them out."""

import json
from collections.abc import Iterable

import re2  # type: ignore[import-untyped]

from refold.wire import texts

FORGOTTEN = "[forgotten at the user's request]"
NOTE = FORGOTTEN.encode()

_SHORT_ESCAPES = {"\n": "n", "\r": "r", "\t": "t", "\b": "b", "\f": "f", '"': '"', "/": "/", "'": "'"}
_BACKSLASHES = r"\\{1,8}"  # JSON within JSON doubles them each time
_PATTERN_BYTES = 256 << 20


class Literals:
    def __init__(self, wanted: Iterable[str]) -> None:
        either = "|".join("".join(map(_spellings, text)) for text in wanted)
        options = re2.Options()
        options.max_mem, options.never_capture = _PATTERN_BYTES, True
        self._either = re2.compile(either.encode(), options)  # in linear time, whatever the text
        self._or_the_note = re2.compile(re2.escape(NOTE) + b"|" + either.encode(), options)

    def may_be_in(self, body: bytes) -> bool:
        return self._either.search(body) is not None

    def spellings_in(self, text: bytes) -> set[bytes]:
        return set(self._or_the_note.findall(text)) - {NOTE}

    def blanked(self, text: str, _field: str = "") -> str:
        blanked: bytes = self._or_the_note.sub(NOTE, text.encode(errors="surrogatepass"))
        return blanked.decode(errors="surrogatepass")

    def blanked_body(self, body: bytes) -> bytes | None:
        """None if no text in it changes. What gives a message its structure is never touched."""
        if not self.may_be_in(body):
            return None
        try:
            old = json.loads(body)
        except (ValueError, RecursionError):
            return self.blanked(body.decode(errors="replace")).encode()
        if (new := texts.changed(old, self.blanked)) == old:
            return None
        new = texts.unsealed(old, new)
        # A lone surrogate goes back to the escape that it came from.
        return json.dumps(new, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def _spellings(character: str) -> str:
    units = character.encode("utf-16-be").hex(" ", 2).split()
    forms = ["".join(f"{_BACKSLASHES}u(?i:{unit})" for unit in units)]
    if character in _SHORT_ESCAPES:
        forms.append(_BACKSLASHES + _SHORT_ESCAPES[character])
    if character == "\\":
        forms.append(r"\\{8}|\\{4}|\\{2}|\\")
    else:
        forms.append(f"\\x{ord(character):02x}" if character.isascii() else character)
    return f"(?:{'|'.join(forms)})"
