"""The bounded state that a provider keeps: its prompt cache, and conversations stored on the server."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

import msgspec
from xxhash import xxh3_128_digest

T = TypeVar("T")


class Expiring(Generic[T]):
    """Entries with a lifetime on the caller's clock. Past `limit`, the least recently written goes."""

    def __init__(self, limit: int):
        self._entries: OrderedDict[Hashable, tuple[float, T]] = OrderedDict()
        self._limit = limit
        self._lock = threading.Lock()

    def get(self, key: Hashable, now: float) -> T | None:
        with self._lock:
            entry = self._entries.get(key)
        return entry[1] if entry and now < entry[0] else None

    def put(self, key: Hashable, value: T, until: float) -> None:
        self.put_all([key], value, until)

    def put_all(self, keys: Iterable[Hashable], value: T, until: float) -> None:
        entry = (until, value)
        with self._lock:
            for key in keys:
                self._entries.pop(key, None)
                self._entries[key] = entry
            while len(self._entries) > self._limit:
                self._entries.popitem(last=False)


def extend_digest(prefix: int, digest: int) -> int:
    """The digest of a sequence with one more element. Unlike a hasher's state, it fits in a signature."""
    return (prefix * 0x9E3779B97F4A7C15 + digest) & 0xFFFFFFFFFFFFFFFF


def by_bytes(read: Callable[[msgspec.Raw], T], limit: int = 50_000) -> Callable[[msgspec.Raw], T]:
    """Memoise on a digest: `lru_cache` would need a copy of every message of every request, and keep it."""
    known: dict[bytes, T] = {}

    def remembered(raw: msgspec.Raw) -> T:
        key = xxh3_128_digest(raw)
        value = known.get(key)
        if value is None:
            if len(known) >= limit:
                known.clear()
            value = known[key] = read(raw)
        return value

    return remembered
