"""Server-sent events, split so that an event which needs no change is relayed byte for byte."""

import re
from typing import Any

import msgspec

from refold.wire.mending import read_mended, with_numbers_restored
from refold.wire.message import Json

_END = re.compile(rb"\r?\n\r?\n")
_DATA = re.compile(rb"^data: ?(.*?)\r?$", re.MULTILINE)


class Event(msgspec.Struct, frozen=True):
    raw: bytes
    data: Json  # empty unless the payload is a JSON object


class EventSplitter:
    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, chunk: bytes) -> list[Event]:
        searched = max(len(self._pending) - 3, 0)
        self._pending += chunk
        events, start = [], 0
        for end in _END.finditer(self._pending, searched):
            events.append(_event(bytes(self._pending[start : end.end()])))
            start = end.end()
        self._pending = self._pending[start:] if start else self._pending
        return events

    def flush(self) -> list[Event]:
        rest, self._pending = bytes(self._pending), bytearray()
        return [_event(rest)] if rest else []


def _event(raw: bytes) -> Event:
    try:
        data: Any = read_mended(msgspec.json.decode, b"\n".join(_DATA.findall(raw)))
    except (ValueError, RecursionError):
        data = None
    return Event(raw, data if isinstance(data, dict) else {})


def encode_event(data: Json, name: str | None = None) -> bytes:
    label = f"event: {name}\n".encode() if name else b""
    return label + b"data: " + with_numbers_restored(msgspec.json.encode(data)) + b"\n\n"
