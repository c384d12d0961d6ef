"""Splitting a body into its fields and its messages, without scanning again what an earlier one began with.

A client sends its whole history with each call, and hashing bytes is many times as fast as parsing them.
What is remembered is where the messages lay, and none of their text.
"""

import re
import secrets
from bisect import bisect_right
from contextlib import suppress
from operator import attrgetter
from typing import NamedTuple

import xxhash

from refold.shared_cache import SharedCache
from refold.wire.dialect import Raw, split_list, split_object
from refold.wire.history import SEED, EncodedHistory

_STEP = 1 << 14  # the openings that are remembered are multiples of this
_UNSETTLED = 4  # of the newest messages, on which clients move their cache markers
_MOST_MESSAGES = 100_000  # in all of them
_SEPARATOR = re.compile(rb"\s*,\s*")
_STAND_IN = b'"%s"' % secrets.token_hex(16).encode()  # for the messages that are left out of a scan

Fields = dict[str, Raw]


class _Opening(NamedTuple):
    places: list[slice]
    hashes: list[int]


_openings: SharedCache[_Opening] = SharedCache(_MOST_MESSAGES, lambda opening: len(opening.places) + 3)


def split_messages(content: bytes) -> tuple[Fields, EncodedHistory]:
    fields, history = split_body(content, "messages")
    if history is None:
        raise TypeError("the messages are no list")
    return fields, history


def split_body(content: bytes, history_field: str) -> tuple[Fields, EncodedHistory | None]:
    """A history that is no list stays among the fields."""
    view, hasher, keys = memoryview(content), xxhash.xxh3_128(history_field.encode(), SEED), []
    for stop in range(_STEP, len(content), _STEP):
        hasher.update(view[stop - _STEP : stop])
        keys.append(hasher.digest())
    key, known = next(((key, found) for key in reversed(keys) if (found := _openings.get(key))), (b"", None))
    if known and (split := _split_after(content, history_field, known)):
        (fields, history), places = split, known.places
    else:
        fields, listed = _split(content, history_field)
        if listed is None:
            return fields, None
        history, places = EncodedHistory.of(listed), []
    if keys and len(history) < _MOST_MESSAGES and (located := _located(content, history, places)):
        steps = located[-1].stop // _STEP
        if (count := bisect_right(located, steps * _STEP, key=attrgetter("stop"))) > len(places):
            _openings.take(key)
            _openings.put(keys[steps - 1], _Opening(located[:count], history.hashes[:count]))
    return fields, history


def _split(content: bytes, history_field: str) -> tuple[Fields, list[Raw] | None]:
    fields = split_object(content)
    is_list = history_field in fields and memoryview(fields[history_field])[0] == ord("[")
    return fields, split_list(fields.pop(history_field)) if is_list else None


def _split_after(content: bytes, history_field: str, known: _Opening) -> tuple[Fields, EncodedHistory] | None:
    """None unless the known messages prove to be the start of this body's history."""
    view = memoryview(content)
    with suppress(ValueError):
        rest = b"".join([view[: known.places[0].start], _STAND_IN, view[known.places[-1].stop :]])
        fields, listed = _split(rest, history_field)
        if listed and listed[0] == Raw(_STAND_IN):
            new = EncodedHistory.of(listed[1:])
            return fields, EncodedHistory([*known.places, *new.held], known.hashes + new.hashes, content)
    return None


def _located(content: bytes, history: EncodedHistory, known: list[slice]) -> list[slice]:
    """The places of the settled messages. None are given if the first one's text also stands earlier."""
    places = list(known)
    for raw in history[len(known) : max(len(history) - _UNSETTLED, 0)]:
        if not places:
            start = content.find(raw)
        elif (gap := _SEPARATOR.match(content, places[-1].stop)) and content.startswith(raw, gap.end()):
            start = gap.end()
        else:
            return []
        places.append(slice(start, start + len(raw)))
    return places
