"""Telling a cache miss from a hit."""

_SMALLEST_CACHED = 4_096  # tokens; some models cache no shorter prompt
_LEAST_READ = 0.85  # of a prefix sent before; providers cache in blocks, so a hit can fall a little short


def is_miss(read: int, sent_before: int) -> bool:
    """Whether much of a prefix that had been sent before was not read from the cache."""
    return sent_before >= _SMALLEST_CACHED and read < sent_before * _LEAST_READ
