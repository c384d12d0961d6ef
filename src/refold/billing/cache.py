"""A provider's prompt cache: telling a miss from a hit, and what a prompt would read from it and write."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import msgspec

from refold.billing.usage import Tokens

IN_PREAMBLE = -1

_SMALLEST_CACHED = 4_096  # tokens; some models cache no shorter prompt
_LEAST_READ = 0.85  # of a prefix sent before; providers cache in blocks, so a hit can fall a little short
_HOUR = 3_600


def is_miss(read: int, sent_before: int, smallest: int = _SMALLEST_CACHED) -> bool:
    """Whether much of a prefix that had been sent before was not read from the cache."""
    return sent_before >= smallest and read < sent_before * _LEAST_READ


class CachedPrefix(msgspec.Struct, frozen=True, array_like=True, gc=False):
    position: int  # of its last message, or IN_PREAMBLE
    key: int
    tokens: int
    seconds: int  # how long it lasts unused


@dataclass(frozen=True)
class CachedPrompt:
    """A request as the cache sees it. Sizes are in tokens."""

    size: int
    preamble: int
    prefixes: Sequence[CachedPrefix]  # those that it has cached, shortest first
    key_at: Callable[[int], int]  # of the prefix that ends with a message
    needs_markers: bool  # as opposed to being cached as far as it matches
    lacks_markers: bool  # though it needs them

    @property
    def cached(self) -> int:
        return self.prefixes[-1].tokens if self.prefixes else 0

    def read_from(self, held: Sequence[CachedPrefix], idle: float) -> int:
        """How much of it is in a cache that the call before left holding these."""
        own = {prefix.key: prefix.tokens for prefix in self.prefixes}
        last = self.prefixes[-1].position if self.prefixes else IN_PREAMBLE
        for prefix in reversed(held):
            if idle <= prefix.seconds:
                if prefix.key in own:
                    return own[prefix.key]
                if 0 <= prefix.position <= last and self.key_at(prefix.position) == prefix.key:
                    return min(prefix.tokens, self.cached)
        return 0

    def billed(self, read: int, like: Tokens) -> Tokens:
        """`like` is a real bill of the same provider, which shows what it charges for unmarked writes."""
        if not self.needs_markers:
            rest, uncached = self.size - read, max(like.prompt - like.cache_read, 1)
            short, long = (rest * each // uncached for each in (like.cache_write, like.cache_write_long))
            return Tokens(rest - short - long, read, short, long)
        lasting = max([read, *(prefix.tokens for prefix in self.prefixes if prefix.seconds >= _HOUR)])
        cached = max(read, self.cached)
        return Tokens(self.size - cached, read, cached - lasting, lasting - read)
