"""Where a window's cache markers go."""

import hashlib
from collections.abc import Iterator, Sequence

import msgspec

from refold.wire.anthropic.blocks import THINKING, blocks_of, unmarked
from refold.wire.dialect import CacheMarks, Piece, Raw, Request, Window, canonical, field
from refold.wire.message import Json, input_text
from refold.wire.size import tokens_in

MAX_MARKERS = 4
_WORTH_SHARING = 1_024  # tokens
SHORT, LONG = "5m", "1h"


def lifetimes(blocks: Sequence[Json]) -> tuple[str, ...]:
    return tuple(block["cache_control"].get("ttl") or SHORT for block in _marked(blocks))


def _marked(blocks: Sequence[Json]) -> Iterator[Json]:
    for block in blocks:
        if block.get("type") == "tool_result" and isinstance(block.get("content"), list):
            yield from _marked(block["content"])
        if block.get("cache_control"):
            yield block


class Plan(msgspec.Struct):
    """The lifetime of each marker to add, and the pieces that lose theirs to make room."""

    preamble: str | None = None
    lengthen_preamble: bool = False
    add: dict[int, str] = {}
    remove: set[int] = set()


def plan_markers(request: Request, window: Window) -> Plan:
    pieces, plan = window.pieces, Plan()
    if not window.extras:
        return plan
    in_preamble = request.preamble.markers
    in_messages = {index: piece.shape.markers for index, piece in enumerate(pieces) if piece.shape.markers}
    automatic = field(request.fields, "cache_control")
    client_caches = bool(in_preamble or in_messages or automatic)
    later = [lifetime for markers in in_messages.values() for lifetime in markers]
    later += [automatic.get("ttl") or SHORT] if automatic else []
    if not ((window.altered or window.pauses) if client_caches else window.recurs):
        # The preamble is written anyway. Under a marker of its own, the client's other sessions can read it.
        if 0 < len(later) < MAX_MARKERS and not in_preamble and request.preamble.tokens >= _WORTH_SHARING:
            plan.preamble = later[0]
        return plan

    # Long markers must come before short ones.
    lifetime = LONG if window.pauses or LONG in later else SHORT
    plan.lengthen_preamble = lifetime == LONG and SHORT in in_preamble
    last = _last_to_take_marker(pieces, (not automatic and window.read_again) or len(pieces))
    if window.read_again and not automatic:
        plan.remove = {index for index in in_messages if index > last}
    if not automatic and last >= 0 and last not in in_messages:
        plan.add[last] = later[-1] if later else SHORT
    if 0 <= (checkpoint_end := _last_to_take_marker(pieces, window.checkpoint_length)) < last:
        plan.add[checkpoint_end] = lifetime
    if not in_preamble and request.preamble.tokens:
        plan.preamble = lifetime

    excess = len(in_preamble) + len(later) + len(plan.add) + bool(plan.preamble) - MAX_MARKERS
    excess -= sum(len(in_messages[index]) for index in plan.remove)
    for index, markers in in_messages.items():
        if excess > 0 and index != last and index not in plan.remove:
            plan.remove.add(index)
            excess -= len(markers)
    for index in sorted(plan.add)[: max(excess, 0)]:
        del plan.add[index]
        excess -= 1
    if excess > 0:
        plan.preamble = None
    return plan


def _last_to_take_marker(pieces: Sequence[Piece], end: int) -> int:
    return next((index for index in reversed(range(end)) if pieces[index].shape.takes_marker), -1)


def marked_prefixes(tools: Sequence[Json], system: Sequence[Json]) -> tuple[tuple[str, int], ...]:
    digest, tokens, found = hashlib.sha256(), 0, []
    for block in (*tools, *system):
        if not block.get("defer_loading"):
            digest.update(canonical(unmarked(block)))
            tokens += tokens_in(block.get("text") or input_text(unmarked(block)))
        if block.get("cache_control"):
            found.append((digest.hexdigest()[:16], tokens))
    return tuple(found)


def cache_marks(request: Request, window: Window, plan: Plan) -> CacheMarks:
    preamble = request.preamble
    marked = preamble.marked or [(preamble.digest, preamble.tokens)]
    in_preamble = [
        (*prefix, _seconds(LONG if plan.lengthen_preamble else lifetime))
        for prefix, lifetime in zip(marked, preamble.markers, strict=False)
    ]
    if plan.preamble:
        in_preamble.append((preamble.digest, preamble.tokens, _seconds(plan.preamble)))
    own = {index: piece.shape.markers[-1] for index, piece in enumerate(window.pieces) if piece.shape.markers}
    if automatic := field(request.fields, "cache_control"):
        own[len(window.pieces) - 1] = automatic.get("ttl")
    kept = {index: lifetime for index, lifetime in own.items() if index not in plan.remove} | plan.add
    return CacheMarks(in_preamble, {index: _seconds(kept[index]) for index in sorted(kept)})


def _seconds(lifetime: str) -> int:
    return 3_600 if lifetime == LONG else 300


def marked_messages(pieces: Sequence[Piece], plan: Plan) -> list[Raw | Json]:
    messages: list[Raw | Json] = [Raw(piece.raw) for piece in pieces]
    for index in plan.remove | plan.add.keys():
        message = msgspec.json.decode(pieces[index].raw)
        blocks = blocks_of(message.get("content"))
        if index in plan.remove:
            messages[index] = without_markers(message)
        elif blocks:
            messages[index] = {**message, "content": with_marker(blocks, plan.add[index])}
    return messages


def without_markers(message: Json) -> Json:
    copy: Json = msgspec.json.decode(msgspec.json.encode(message))
    for block in list(_marked(blocks_of(copy.get("content")))):
        del block["cache_control"]
    return copy


def lengthened(blocks: Sequence[Json]) -> list[Json]:
    return [
        {**block, "cache_control": {**block["cache_control"], "ttl": LONG}}
        if block.get("cache_control")
        else block
        for block in blocks
    ]


def with_marker(blocks: Sequence[Json], lifetime: str) -> list[Json]:
    """Mark the last block that can take a marker."""
    marker = {"type": "ephemeral"} | ({"ttl": LONG} if lifetime == LONG else {})
    result = list(blocks)
    for index, block in reversed(list(enumerate(blocks))):
        signed = block.get("type") in THINKING or "signature" in block
        if not signed and block.get("text") != "" and not block.get("defer_loading"):
            result[index] = {**unmarked(block), "cache_control": marker}
            break
    return result
