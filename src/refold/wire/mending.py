"""JSON that programs write and servers take, but that msgspec does not read.

Half a surrogate pair, which JavaScript leaves where it cuts a string short, becomes U+FFFD for good. A number
that no float can hold becomes a string while it is with refold, and a number again when it leaves.
"""

import math
import re
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# The group is what must be kept.
_HALF_A_PAIR = re.compile(rb"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..", re.IGNORECASE)
_NUMBER = rb"(-?Infinity|NaN|-?\d[\d.eE+-]*+)"
_STRING_OR_NUMBER = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|' + _NUMBER, re.DOTALL)
_SUFFIX = b' (a number, quoted by refold)"'
_QUOTED_NUMBER = re.compile(rb'"' + _NUMBER + re.escape(_SUFFIX))


def read_mended(read: Callable[[bytes], T], content: bytes) -> T:
    """What `read` makes of the content, which is mended only as far as it has to be."""
    for mend in (_with_whole_text, _with_numbers_quoted):
        try:
            return read(content)
        except ValueError:
            content = mend(content)
    return read(content)


def with_whole_pairs(content: bytes) -> bytes:
    return _HALF_A_PAIR.sub(lambda found: found[1] or rb"\ufffd", content)


def with_numbers_restored(content: bytes) -> bytes:
    return _QUOTED_NUMBER.sub(rb"\1", content) if _SUFFIX in content else content


def _with_whole_text(content: bytes) -> bytes:
    return with_whole_pairs(content if content.isascii() else content.decode("utf-8-sig", "replace").encode())


def _with_numbers_quoted(content: bytes) -> bytes:
    return _STRING_OR_NUMBER.sub(_quoted_if_endless, content)


def _quoted_if_endless(found: re.Match[bytes]) -> bytes:
    return b'"' + found[1] + _SUFFIX if found[1] and not math.isfinite(float(found[1])) else found[0]
