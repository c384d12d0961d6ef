"""Preserved thinking: a block is bound to everything before it, and to the thinking block it followed."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce

from refold.replay.standin.anthropic.blocks import THINKING, SentBlock, SentMessage, read_block
from refold.replay.standin.anthropic.request import MessagesRequest
from refold.replay.standin.anthropic.seals import SummarySeal, ThinkingSeal, fingerprint, sign
from refold.replay.standin.errors import BrokenRule
from refold.replay.standin.memory import extend_digest
from refold.replay.standin.script import Json

BINDING_BETA = "thinking-binding-controls-2026-08-01"


@dataclass
class Binding:
    """Where a conversation stands, for the next thinking block."""

    head: int
    prefix: int
    previous: int = 0
    dropped: list[Json] = field(default_factory=list)


def check_thinking(request: MessagesRequest, skipped: int = 0) -> Binding:
    """Refuse or drop the thinking that is no longer valid. `skipped` messages came before a compaction."""
    drops = _drops_blocks(request)
    _check_latest_is_whole(request.messages)
    head = _extend(0, request.head)
    prefix, previous, dropped = head, 0, []
    checks = request.model.binds_thinking
    for index, message in enumerate(request.messages):
        stale = []
        for block in message.blocks:
            if block.kind not in THINKING:
                prefix = extend_digest(prefix, block.digest)
                if block.seal:
                    prefix = _summarized_prefix(block, head, request.messages) or prefix
                continue
            seal = block.seal
            # With no thinking before it, a block may have lost its elders: the oldest can be omitted.
            if not checks or (
                isinstance(seal, ThinkingSeal) and seal.prefix == prefix and previous in (0, seal.previous)
            ):
                previous = block.digest
                continue
            place = message.blocks.index(block)
            if not drops:
                raise _bound_elsewhere(request.messages, index, place)
            stale.append(block)
            path = f"messages.{skipped + index}.content.{place}"
            dropped.append({"type": "thinking_dropped", "path": path, "reason": "prefix_binding_mismatch"})
        if stale:
            request.messages[index] = SentMessage(
                message.role, tuple(b for b in message.blocks if b not in stale)
            )
    return Binding(head, prefix, previous, dropped)


def may_think(request: MessagesRequest) -> bool:
    """Manual thinking is silently off in an assistant turn that did not open with it."""
    mode, opening = (request.body.thinking or {}).get("type"), None
    for message in reversed(request.messages) if mode == "enabled" else ():
        if message.role == "assistant":
            opening = message.blocks[:1]
        elif message.role == "user" and all(block.kind != "tool_result" for block in message.blocks):
            break
    return mode != "disabled" and (not opening or opening[0].kind in THINKING)


def sign_thinking(content: list[Json], binding: Binding) -> list[Json]:
    """The reply's content with each thinking block signed for this conversation."""
    prefix, previous = binding.prefix, binding.previous
    places = [index for index, block in enumerate(content) if block.get("type") in THINKING]
    signed = list(content)
    for index in range(places[-1] + 1 if places else 0):
        block = content[index]
        if index in places:
            text = fingerprint(block.get("thinking"))
            signature = sign(ThinkingSeal(text, prefix, previous, places.index(index), len(places)))
            signed[index] = {**block, "signature" if block["type"] == "thinking" else "data": signature}
            previous = read_block(signed[index], "assistant").digest
        else:
            prefix = _extend(prefix, [read_block(block, "assistant")])
    return signed


def _extend(prefix: int, blocks: Iterable[SentBlock]) -> int:
    return reduce(extend_digest, [block.digest for block in blocks], prefix)


def _summarized_prefix(summary: SentBlock, head: int, messages: list[SentMessage]) -> int:
    """The prefix that a signed summary stands for, if the kept turns can follow it directly; else 0."""
    seal = summary.seal
    kept = messages if len(messages[0].blocks) > 1 else messages[1:]
    next_role = kept[0].role if kept else "assistant"
    if isinstance(seal, SummarySeal) and seal.head == head and next_role not in ("system", seal.last_role):
        return seal.prefix
    return 0


def _drops_blocks(request: MessagesRequest) -> bool:
    thinking = request.body.thinking or {}
    if (control := thinking.get("block_binding")) is None:
        return False
    request.require_beta(BINDING_BETA, "thinking.block_binding")
    if thinking.get("type") == "disabled":
        raise BrokenRule("thinking.block_binding: requires thinking to be on")
    behavior = control.get("prefix_mismatch_behavior") if isinstance(control, dict) else control
    if not isinstance(control, dict) or behavior not in (None, "error", "drop_block"):
        raise BrokenRule(
            "thinking.block_binding.prefix_mismatch_behavior: Input should be 'error' or 'drop_block'"
        )
    return behavior == "drop_block"


def _check_latest_is_whole(messages: list[SentMessage]) -> None:
    latest = next((message.blocks for message in reversed(messages) if message.role == "assistant"), ())
    seals = [block.seal for block in latest if isinstance(block.seal, ThinkingSeal)]
    whole = [place for seal in seals if seal.place == 0 for place in range(seal.total)]
    if [seal.place for seal in seals] != whole:
        raise BrokenRule(
            "`thinking` or `redacted_thinking` blocks in the latest assistant message cannot be modified."
        )


def _bound_elsewhere(messages: list[SentMessage], index: int, place: int) -> BrokenRule:
    turn = sum(messages[i].role != messages[i + 1].role for i in range(index))
    return BrokenRule(
        f"messages.{turn}.content.{place}: Invalid `signature` in `thinking` block."
        " The block is bound to a different conversation."
    )
