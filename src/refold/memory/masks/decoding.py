"""Text as a reader would see it: without colour codes, and with escapes resolved, however deeply nested."""

import re
from bisect import bisect_right
from collections.abc import Callable

_COLOUR = rb"\[[0-9;?]{0,40}[A-Za-z]"
_ESCAPE = re.compile(
    rb"""\\\\*(?:(?:u001[bB]|x1[bB]|033|e)%b|u00([0-7][0-9a-fA-F])|(u[0-9a-fA-F]{4})|([nrt"'/]))?""" % _COLOUR
    + rb"|\x1b%b" % _COLOUR
)
_LETTERS = {b"n": b"\n", b"r": b"\r", b"t": b"\t"}


def decoded(text: bytes) -> bytes:
    return _ESCAPE.sub(_meaning, text) if b"\\" in text or b"\x1b" in text else text


def origins(text: bytes) -> Callable[[int], int]:
    """For each byte of the decoded text, where in `text` it begins."""
    starts, shifts = [0], [0]
    for found in _ESCAPE.finditer(text):
        shifts.append(shifts[-1] + len(found[0]) - len(_meaning(found)))
        starts.append(found.end() - shifts[-1])
    return lambda position: position + shifts[bisect_right(starts, position) - 1]


def _meaning(found: re.Match[bytes]) -> bytes:
    code, other, letter = found.groups()
    if letter:
        return _LETTERS.get(letter, letter)
    if code or other:
        return bytes([int(code, 16)]) if code else b" "
    return b"" if b"[" in found[0] else found[0]
