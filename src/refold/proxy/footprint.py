"""How much memory a request will take, worked out from its bytes before anything is decoded.

Size alone does not tell: a history of screenshots takes twice its size, and a list of empty objects 75 times.
The factors are upper bounds, which tests/proxy/test_memory.py checks against the exchange.
"""

import re

import msgspec

PER_BYTE = 6
_PER_VALUE = 120
_PER_MESSAGE = 2_600
_COPIES_OF_A_TEXT = 5  # one message at a time is decoded and taken apart
_STEP = 1 << 18
_WORTH_MEASURING = 100_000  # bytes; reading every short message for its width takes longer than the call
# Python stores a text at the width of its widest character. Each pair is the UTF-8 and the escaped form.
_WIDTHS = (
    (4, re.compile(rb"[\xf0-\xf4]"), re.compile(rb"\\u[dD][89abAB]")),
    (2, re.compile(rb"[\xc4-\xef]"), re.compile(rb"\\u(?!00)")),
)


def footprint(body: bytes, most: int) -> int:
    """Once it is sure to be over `most`, it looks no further."""
    total = PER_BYTE * len(body) + _PER_VALUE * _count_values(body)
    if total > most:
        return total
    parts = _parts(body)
    largest = max(map(len, parts), default=0)
    widest = 4 * largest
    if largest > _WORTH_MEASURING:
        widest = max(len(part) * _width(part) for part in parts if 4 * len(part) > largest)
    return total + _PER_MESSAGE * len(parts) + _COPIES_OF_A_TEXT * widest


def _count_values(body: bytes) -> int:
    """By the brackets and commas outside strings."""
    count, in_string, escape = 0, 0, b""
    for start in range(0, len(body), _STEP):
        step = (escape + body[start : start + _STEP]).replace(b"\\\\", b"").replace(b'\\"', b"")
        escape = b"\\" if step.endswith(b"\\") else b""
        pieces = step.split(b'"')
        outside = b"".join(pieces[in_string::2])
        count += sum(map(outside.count, (b"{", b"[", b",")))
        in_string ^= (len(pieces) - 1) % 2
    return count


def _parts(body: bytes) -> list[msgspec.Raw]:
    """The messages, the tools and the other fields, as views of the body."""
    parts: list[msgspec.Raw] = []
    try:
        for field in msgspec.json.decode(body, type=dict[str, msgspec.Raw]).values():
            is_list = memoryview(field)[0] == ord("[")
            parts += msgspec.json.decode(field, type=list[msgspec.Raw]) if is_list else [field]
    except (ValueError, RecursionError):
        return [msgspec.Raw(body)]
    return parts


def _width(part: msgspec.Raw) -> int:
    view = memoryview(part)
    return next((width for width, *forms in _WIDTHS if any(form.search(view) for form in forms)), 1)
