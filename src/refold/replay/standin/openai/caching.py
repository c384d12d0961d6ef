"""Automatic prefix caching, at the boundaries between items."""

from itertools import accumulate
from typing import Literal, NamedTuple

import msgspec
from xxhash import xxh3_64_intdigest

from refold.replay.standin.memory import Expiring, extend_digest
from refold.replay.standin.models import find_model
from refold.replay.standin.openai.items import InputItem

MAX_WRITES = 4
_LIFETIMES = {"30m": 1800, "12h": 43_200}
_FREE_CACHE_LIFETIME = 300


class CacheOptions(msgspec.Struct, frozen=True):
    mode: Literal["implicit", "explicit"] = "implicit"
    ttl: Literal["30m", "12h"] = "30m"


class InputUsage(NamedTuple):
    total: int  # cached and written tokens included
    cached: int
    written: int


def bill_input(
    items: list[InputItem],
    name: str,
    options: CacheOptions,
    cache: Expiring[int],
    now: float,
    *,
    only_at_markers: bool = False,
) -> InputUsage:
    model = find_model(name)
    seed = xxh3_64_intdigest(name.encode())
    keys = list(accumulate([item.digest for item in items], extend_digest, initial=seed))[1:]
    sizes = list(accumulate([item.tokens for item in items]))
    positions = [position for position, size in enumerate(sizes) if size >= model.min_cached]
    hit = next((position for position in reversed(positions) if cache.get(keys[position], now)), None)
    if options.mode == "explicit":
        positions = [position for position in positions if items[position].is_breakpoint][-MAX_WRITES:]
    if only_at_markers:
        positions = [position for position in positions if items[position].is_marked]
    lifetime = _LIFETIMES[options.ttl] if model.bills_cache_writes else _FREE_CACHE_LIFETIME
    cache.put_all([keys[position] for position in positions], lifetime, until=now + lifetime)
    cached = 0 if hit is None else sizes[hit]
    bills_writes = model.bills_cache_writes or only_at_markers
    written = max(0, sizes[positions[-1]] - cached) if positions and bills_writes else 0
    return InputUsage(sizes[-1], cached, written)
