"""What is remembered of messages, so that a request decodes and hashes only what is new. It holds no text."""

import time
from typing import NamedTuple

from refold.wire.chain import chain_seed, chained
from refold.wire.dialect import Dialect
from refold.wire.dialects import DIALECTS
from refold.wire.history import EncodedHistory
from refold.wire.shape import Shape

_GENERATION_SECONDS = 45
_FEW_MESSAGES = 5_000
_NEWEST_TRIED = 50  # messages of a request, as the end of one that came before


class _Chain(NamedTuple):
    digests: list[bytes]
    paths: list[str]


class _Generation:
    def __init__(self) -> None:
        self.born = time.monotonic()
        self.shapes: dict[str, dict[int, Shape]] = {name: {} for name in DIALECTS}  # by a hash of the bytes
        self.chains: dict[tuple[str, int, bytes], _Chain] = {}  # by scope, length and last digest
        self.links = 0  # in all chains


class KnownMessages:
    """Two generations bound it without any bookkeeping on a hit.

    Once it is large they also turn over with time, so that a busy server holds only the running sessions.
    """

    def __init__(self, capacity: int = 100_000) -> None:
        self._capacity = capacity
        self._young, self._old = _Generation(), _Generation()

    def shapes(self, dialect: Dialect, history: EncodedHistory) -> list[Shape]:
        is_aged = time.monotonic() - self._young.born > _GENERATION_SECONDS
        held = max(sum(map(len, self._young.shapes.values())), self._young.links)
        if held > max(_FEW_MESSAGES if is_aged else self._capacity, 2 * len(history)):
            self._young, self._old = _Generation(), self._young
        young, old = self._young.shapes[dialect.name], self._old.shapes[dialect.name]
        return [
            young.get(key) or young.setdefault(key, old.get(key) or dialect.shape(history[index]))
            for index, key in enumerate(history.hashes)
        ]

    def paths(self, scope: str, digests: list[bytes]) -> list[str]:
        """Of a history's messages. Its chain takes the place of the one that it extends."""
        if not digests:
            return []
        known = self._take_longest(scope, digests)
        paths = known + chained(known[-1] if known else chain_seed(scope), digests[len(known) :])
        self._young.chains[scope, len(digests), digests[-1]] = _Chain(digests, paths)
        self._young.links += len(digests)
        return paths

    def _take_longest(self, scope: str, digests: list[bytes]) -> list[str]:
        for length in range(len(digests), 0, -1)[:_NEWEST_TRIED]:
            for generation in (self._young, self._old):
                if chain := generation.chains.pop((scope, length, digests[length - 1]), None):
                    generation.links -= length
                    if chain.digests == digests[:length]:
                        return chain.paths
        return []
