"""Prompt caching: entries are written at markers, and found by looking back from them."""

from collections import Counter
from collections.abc import Callable, Iterator

from xxhash import xxh3_64_intdigest

from refold.replay.standin.anthropic.blocks import LIFETIMES, THINKING, SentBlock, read_markers
from refold.replay.standin.anthropic.request import MessagesRequest
from refold.replay.standin.anthropic.seals import fingerprint
from refold.replay.standin.errors import BrokenRule
from refold.replay.standin.memory import Expiring
from refold.replay.standin.script import Json

MAX_MARKERS = 4
LOOK_BACK = 20


def find_markers(request: MessagesRequest, blocks: list[SentBlock]) -> dict[int, int]:
    """Each marked position with its lifetime, the automatic marker included."""
    found = [(index, life) for index, block in enumerate(blocks) if block.markers for life in block.markers]
    if automatic := read_markers([{"cache_control": request.body.cache_control}]):
        last = next((i for i in reversed(range(len(blocks))) if blocks[i].kind not in THINKING), None)
        if last is not None:
            if blocks[last].markers[-1:] not in ((), automatic):
                raise BrokenRule("cache_control: the last block already has a marker with a different ttl")
            found.append((last, automatic[0]))
    if len(found) > MAX_MARKERS:
        raise BrokenRule(
            f"A maximum of {MAX_MARKERS} blocks with cache_control may be provided. Found {len(found)}."
        )
    lifetimes = [life for _, life in found]
    if lifetimes != sorted(lifetimes, reverse=True):
        raise BrokenRule("a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block")
    return dict(found)


def bill_input(request: MessagesRequest, cache: Expiring[int], now: float) -> Json:
    """The input side of one pass's usage. Reads, renews and writes the cache."""
    blocks = request.blocks()
    sizes = [block.tokens for block in blocks]
    key_at = _prefix_keys(request, blocks)
    markers = [
        (position, life, size)
        for position, life in find_markers(request, blocks).items()
        if (size := sum(sizes[: position + 1])) >= request.model.min_cached
    ]
    hit = -1
    for marked, _, _ in markers:
        hit = max(hit, next((p for p in _look_back(blocks, marked) if cache.get(key_at(p), now)), -1))
    read = cached = sum(sizes[: hit + 1])
    written: Counter[int] = Counter()
    for _, life, size in markers:
        written[life] += max(0, size - cached)
        cached = max(cached, size)
    for position, life in [(hit, 0)] * (hit >= 0) + [marker[:2] for marker in markers]:
        key = key_at(position)
        longest = max(life, cache.get(key, now) or 0)
        cache.put(key, longest, until=now + longest)
    return input_usage(sum(sizes) - cached, read, written[LIFETIMES["5m"]], written[LIFETIMES["1h"]])


def input_usage(fresh: int = 0, read: int = 0, written_5m: int = 0, written_1h: int = 0) -> Json:
    return {
        "input_tokens": fresh,
        "cache_creation_input_tokens": written_5m + written_1h,
        "cache_read_input_tokens": read,
        "cache_creation": {"ephemeral_5m_input_tokens": written_5m, "ephemeral_1h_input_tokens": written_1h},
    }


def _look_back(blocks: list[SentBlock], marked: int) -> Iterator[int]:
    steps = 0
    for position in range(marked, -1, -1):
        yield position
        kind = blocks[position].kind
        steps += not (kind in ("tool_use", "tool_result") and blocks[position - 1].kind == kind)
        if steps == LOOK_BACK:
            return


def _prefix_keys(request: MessagesRequest, blocks: list[SentBlock]) -> Callable[[int], int]:
    """Some parameters are part of the prefix: `speed` from the system prompt on, others from the messages."""
    body = request.body
    thinking = body.thinking or {}
    settings = [
        body.tool_choice or {"type": "auto"},
        thinking.get("type"),
        thinking.get("budget_tokens"),
        (body.output_config or {}).get("effort"),
    ]
    seeds = [fingerprint([body.model, body.speed, settings][:depth]) for depth in (1, 2, 3)]
    tools, head = len(request.tools.loaded), len(request.head)
    keys = memoryview(b"".join([block.cache_key for block in blocks]))
    return lambda p: xxh3_64_intdigest(keys[: 8 * (p + 1)], seeds[(p >= tools) + (p >= head)])
