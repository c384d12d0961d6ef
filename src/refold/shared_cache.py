"""A cache that threads share, and that a fork leaves usable."""

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from cachetools import LRUCache

from refold import forking

V = TypeVar("V")


class SharedCache(Generic[V]):
    def __init__(self, capacity: int, weigh: Callable[[V], int] = lambda _: 1) -> None:
        self._items: LRUCache[Hashable, V] = LRUCache(capacity, weigh)
        self._lock = forking.lock()

    def get(self, key: Hashable) -> V | None:
        with self._lock:
            return self._items.get(key)

    def take(self, key: Hashable) -> V | None:
        with self._lock:
            return self._items.pop(key, None)

    def put(self, key: Hashable, value: V) -> None:
        with self._lock:
            if self._items.getsizeof(value) <= self._items.maxsize:
                self._items[key] = value

    def claim(self, key: Hashable, value: V) -> bool:
        """False if it is there already."""
        with self._lock:
            is_free = key not in self._items
            self._items.setdefault(key, value)
            return is_free

    def clear(self) -> None:
        with self._lock:
            self._items.clear()
