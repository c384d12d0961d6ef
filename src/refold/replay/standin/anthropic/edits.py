"""The edits of `context_management`, and the two that clear parts of the history on the server."""

from typing import Literal

import msgspec
from msgspec.structs import replace

from refold.replay.standin.anthropic.blocks import THINKING, SentBlock, SentMessage, stand_for
from refold.replay.standin.anthropic.request import MessagesRequest
from refold.replay.standin.errors import BrokenRule
from refold.replay.standin.script import Json
from refold.replay.standin.tokens import count_tokens

CLEARING_BETA = "context-management-2025-06-27"
THRESHOLD_BETA = "compact-2026-01-12"
MIN_COMPACTION_TRIGGER = 50_000
_PLACEHOLDER = "[Cleared to save context.]"


class Amount(msgspec.Struct, frozen=True):
    type: Literal["input_tokens", "tool_uses", "thinking_turns", "all"]
    value: int = 0


class Compact(msgspec.Struct, tag="compact_20260112"):
    trigger: Amount | None = None
    pause_after_compaction: bool | None = None

    @property
    def threshold(self) -> int:
        return self.trigger.value if self.trigger else 150_000


class ClearToolUses(msgspec.Struct, tag="clear_tool_uses_20250919"):
    trigger: Amount = Amount("input_tokens", 100_000)
    keep: Amount = Amount("tool_uses", 3)
    clear_at_least: Amount | None = None
    exclude_tools: list[str] | None = None
    clear_tool_inputs: bool | list[str] | None = None


class ClearThinking(msgspec.Struct, tag="clear_thinking_20251015"):
    keep: Amount | Literal["all"] | None = None

    @property
    def keeps_all(self) -> bool:
        return self.keep in ("all", Amount("all"))


Edit = Compact | ClearToolUses | ClearThinking


def read_edits(request: MessagesRequest) -> list[Edit]:
    try:
        edits = msgspec.convert((request.body.context_management or {}).get("edits") or [], list[Edit])
    except msgspec.ValidationError as error:
        raise BrokenRule(f"context_management.edits: {error}") from None
    for index, edit in enumerate(edits):
        path = f"context_management.edits.{index}"
        request.require_beta(THRESHOLD_BETA if isinstance(edit, Compact) else CLEARING_BETA, path)
        if isinstance(edit, Compact):
            if not request.model.compacts:
                raise BrokenRule(f"{path}: compaction is not supported on this model")
            if edit.threshold < MIN_COMPACTION_TRIGGER:
                raise BrokenRule(f"{path}.trigger.value: must be at least {MIN_COMPACTION_TRIGGER}")
        elif isinstance(edit, ClearThinking):
            if index > 0:
                raise BrokenRule(f"{path}: `clear_thinking_20251015` must be the first edit")
            if isinstance(edit.keep, Amount) and not edit.keeps_all and edit.keep.value < 1:
                raise BrokenRule(f"{path}.keep.value: must be greater than 0")
    return edits


def apply_clearing(request: MessagesRequest, edits: list[Edit]) -> list[Json]:
    """Clear the request's messages in place, and give the response's `applied_edits`."""
    if not any(isinstance(edit, ClearThinking) for edit in edits):
        _clear_thinking(request, ClearThinking())  # older models do this unasked
    applied = []
    for edit in edits:
        if isinstance(edit, Compact):
            continue
        before = request.tokens()
        if isinstance(edit, ClearThinking):
            name, cleared = "cleared_thinking_turns", _clear_thinking(request, edit)
        else:
            name, cleared = "cleared_tool_uses", _clear_tool_uses(request, edit)
        if cleared:
            kind = edit.__struct_config__.tag
            applied.append({"type": kind, name: cleared, "cleared_input_tokens": before - request.tokens()})
    return applied


def _clear_thinking(request: MessagesRequest, edit: ClearThinking) -> int:
    if edit.keeps_all or (edit.keep is None and request.model.keeps_old_thinking):
        return 0
    turns: list[list[int]] = [[]]  # a turn runs through its tool rounds
    for index, message in enumerate(request.messages):
        kinds = {block.kind for block in message.blocks}
        if message.role == "user" and "tool_result" not in kinds:
            turns.append([])
        elif kinds.intersection(THINKING):
            turns[-1].append(index)
    keep = edit.keep.value if isinstance(edit.keep, Amount) else 1
    old_turns = [turn for turn in turns if turn][:-keep]
    for index in (index for turn in old_turns for index in turn):
        kept = tuple(block for block in request.messages[index].blocks if block.kind not in THINKING)
        request.messages[index] = SentMessage("assistant", kept)
    return len(old_turns)


def _clear_tool_uses(request: MessagesRequest, edit: ClearToolUses) -> int:
    before = request.tokens()
    calls = [block for block in request.blocks() if block.kind == "tool_use"]
    if (len(calls) if edit.trigger.type == "tool_uses" else before) <= edit.trigger.value:
        return 0
    older = calls[: max(0, len(calls) - edit.keep.value)]
    ids = {call.call_id for call in older if call.name not in (edit.exclude_tools or ())}
    inputs = edit.clear_tool_inputs or []

    def cleared(block: SentBlock) -> SentBlock:
        if block.call_id not in ids:
            return block
        if block.kind == "tool_result":
            tokens = count_tokens(_PLACEHOLDER)
        elif inputs is True or block.name in inputs:
            tokens = count_tokens([block.name, "{}"])
        else:
            return block
        key = stand_for("cleared", [block.kind, block.call_id]).cache_key
        return replace(block, cache_key=key, tokens=min(tokens, block.tokens), pages=0)

    originals = request.messages
    request.messages = [
        SentMessage(message.role, tuple(map(cleared, message.blocks))) for message in originals
    ]
    if edit.clear_at_least and before - request.tokens() < edit.clear_at_least.value:
        request.messages = originals
        return 0
    return len(ids)
