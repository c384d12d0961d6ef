"""How much memory a request will take, worked out from its bytes before anything is decoded.

Size alone does not tell: a history of screenshots takes twice its size, and a list of empty objects 75 times.
The factors are upper bounds, which tests/proxy/test_memory.py checks against the exchange.
"""

import re
from typing import NamedTuple

import msgspec
import xxhash

from refold.shared_cache import SharedCache
from refold.wire.history import SEED, EncodedHistory
from refold.wire.splitting import split_body

PER_BYTE = 6
_PER_VALUE = 120
_PER_MESSAGE = 2_600
_COPIES_OF_A_TEXT = 5  # one message at a time is decoded and taken apart
_STEP = 1 << 16
_WORTH_MEASURING = 100_000  # bytes; reading every short message for its width takes longer than the call
# Python stores a text at the width of its widest character. Each pair is the UTF-8 and the escaped form.
_WIDTHS = (
    (4, re.compile(rb"[\xf0-\xf4]"), re.compile(rb"\\u[dD][89abAB]")),
    (2, re.compile(rb"[\xc4-\xef]"), re.compile(rb"\\u(?!00)")),
)


class _Count(NamedTuple):
    values: int
    in_string: bool
    escape: bytes


_counts: SharedCache[_Count] = SharedCache(20_000)  # of each step, since a history is sent again and again


def footprint(body: bytes, history_field: str, most: int) -> int:
    """Once it is sure to be over `most`, it looks no further."""
    total = PER_BYTE * len(body) + _PER_VALUE * _count_values(body)
    if total > most:
        return total
    groups = [(parts, parts.sizes()) for parts in _parts(body, history_field)]
    largest = max(max(sizes, default=0) for _, sizes in groups)
    widest = 4 * largest
    if largest > _WORTH_MEASURING:
        widest = max(
            size * _width(bytes(parts[index]))
            for parts, sizes in groups
            for index, size in enumerate(sizes)
            if 4 * size > largest
        )
    return total + _PER_MESSAGE * sum(len(parts) for parts, _ in groups) + _COPIES_OF_A_TEXT * widest


def _count_values(body: bytes) -> int:
    """By the brackets and commas outside strings."""
    view, total, count = memoryview(body), 0, _Count(0, False, b"")
    for start in range(0, len(body), _STEP):
        step = view[start : start + _STEP]
        key = xxhash.xxh3_128_digest(step, SEED), count.in_string, count.escape
        _counts.put(key, count := _counts.get(key) or _count_in(count.escape + step, count.in_string))
        total += count.values
    return total


def _count_in(step: bytes, in_string: bool) -> _Count:
    step = step.replace(b"\\\\", b"").replace(b'\\"', b"")
    pieces = step.split(b'"')
    outside = b"".join(pieces[in_string::2])
    values = sum(map(outside.count, (b"{", b"[", b",")))
    return _Count(values, in_string == len(pieces) % 2, b"\\" if step.endswith(b"\\") else b"")


def _parts(body: bytes, history_field: str) -> list[EncodedHistory]:
    """The messages, and apart from them the tools and the other fields."""
    others: list[msgspec.Raw] = []
    try:
        fields, history = split_body(body, history_field)
        for field in fields.values():
            is_list = memoryview(field)[0] == ord("[")
            others += msgspec.json.decode(field, type=list[msgspec.Raw]) if is_list else [field]
    except (ValueError, RecursionError):
        return [EncodedHistory.of([body])]
    return [EncodedHistory.of(others), history or EncodedHistory.of([])]


def _width(part: bytes) -> int:
    if part.isascii() and rb"\u" not in part:
        return 1
    return next((width for width, *forms in _WIDTHS if any(form.search(part) for form in forms)), 1)
