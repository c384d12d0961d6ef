"""Where a window's cache markers go."""

from collections.abc import Iterator, Sequence

import msgspec

from refold.wire.anthropic.blocks import THINKING, blocks_of, unmarked
from refold.wire.dialect import Piece, Raw, Request, Window, field
from refold.wire.message import Json

MAX_MARKERS = 4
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
    in_preamble = request.preamble.markers
    in_messages = {index: piece.shape.markers for index, piece in enumerate(pieces) if piece.shape.markers}
    automatic = field(request.fields, "cache_control")
    client_caches = bool(in_preamble or in_messages or automatic)
    if not window.extras or not ((window.altered or window.pauses) if client_caches else window.recurs):
        return plan

    later = [lifetime for markers in in_messages.values() for lifetime in markers]
    later += [automatic.get("ttl") or SHORT] if automatic else []
    # Long markers must come before short ones.
    lifetime = LONG if window.pauses or LONG in later else SHORT
    plan.lengthen_preamble = lifetime == LONG and SHORT in in_preamble
    last = _last_to_take_marker(pieces, len(pieces))
    if not automatic and last >= 0 and last not in in_messages:
        plan.add[last] = later[-1] if later else SHORT
    if 0 <= (checkpoint_end := _last_to_take_marker(pieces, window.checkpoint_length)) < last:
        plan.add[checkpoint_end] = lifetime
    if not in_preamble and request.preamble.tokens:
        plan.preamble = lifetime

    excess = len(in_preamble) + len(later) + len(plan.add) + bool(plan.preamble) - MAX_MARKERS
    for index, markers in in_messages.items():
        if excess > 0 and index != last:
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
