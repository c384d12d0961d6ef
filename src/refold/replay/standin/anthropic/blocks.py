"""Messages reduced to what the rules, the cache and the bill need. No text is kept."""

from collections.abc import Iterable
from typing import Any

import msgspec
from xxhash import xxh3_64_digest

from refold.replay.standin.anthropic.seals import SummarySeal, ThinkingSeal, fingerprint, unseal
from refold.replay.standin.errors import BrokenRule
from refold.replay.standin.script import Json
from refold.replay.standin.tokens import count_pages, count_tokens, image_sides

THINKING = ("thinking", "redacted_thinking")
FAILED_COMPACTION = "failed compaction"
LIFETIMES = {"5m": 300, "1h": 3600}
_DEFAULTS: Json = {"citations": [], "is_error": False, "caller": {"type": "direct"}}
_REQUIRED = {
    "text": ("text",),
    "tool_use": ("id", "name", "input"),
    "tool_result": ("tool_use_id",),
    "thinking": ("thinking", "signature"),
    "redacted_thinking": ("data",),
}
_ONLY_ROLE = {"tool_use": "assistant", "tool_result": "user"} | dict.fromkeys(THINKING, "assistant")


class SentBlock(msgspec.Struct, frozen=True, gc=False):
    kind: str
    digest: int  # what a signature covers
    cache_key: bytes  # what the cache compares: the order of keys in a tool's input as well
    tokens: int = 0
    markers: tuple[int, ...] = ()  # each one's lifetime in seconds
    pages: int = 0
    longest_side: int = 0  # of its images, in pixels
    from_container: bool = False  # a call that code in a container made
    call_id: str = ""
    name: str = ""
    status: str | None = None
    references: tuple[str, ...] = ()  # the deferred tools that it loads
    seal: ThinkingSeal | SummarySeal | None = None
    dated: str = ""  # why the newer API version refuses it


class SentMessage(msgspec.Struct, frozen=True, gc=False):
    role: str
    blocks: tuple[SentBlock, ...]


def read_message(message: Any) -> SentMessage:
    """Apply the rules that need only this message. A refusal's text continues the message's path."""
    if not isinstance(message, dict) or message.get("role") not in ("user", "assistant", "system"):
        raise BrokenRule("role: Input should be 'user', 'assistant' or 'system'")
    role, content = message["role"], message.get("content")
    if content is None and role != "system":
        raise BrokenRule("content: Field required")
    try:
        blocks = read_content(content, role)
    except BrokenRule as refusal:
        raise BrokenRule(f"content{refusal}", code=refusal.code) from None
    if message.get("clear_at") and any(block.markers for block in blocks):
        raise BrokenRule("content: cache_control is not permitted on a turn-scoped system message")
    settings = {name: message[name] for name in ("output_config", "clear_at") if message.get(name)}
    if role == "system" and settings:
        blocks += (stand_for("settings", settings),)
    return SentMessage(role, blocks)


def read_content(content: Any, role: str) -> tuple[SentBlock, ...]:
    if not isinstance(content, str | list | None):
        raise BrokenRule(": Input should be a string or a list of blocks")
    blocks = []
    for index, block in enumerate(_as_list(content)):
        try:
            blocks.append(read_block(block, role))
        except BrokenRule as refusal:
            raise BrokenRule(f".{index}: {refusal}", code=refusal.code) from None
    return tuple(blocks)


def read_block(block: Any, role: str) -> SentBlock:
    _check_shape(block, role)
    kind = block["type"]
    parts = _as_list(block.get("content")) if kind == "tool_result" else []
    for part in parts:
        _check_shape(part, role)
    plain = _plain(block)
    if kind == "tool_result":
        plain["content"] = [_plain(part) for part in parts]
    digest = fingerprint([role, plain])
    return SentBlock(
        FAILED_COMPACTION if kind == "compaction" and block.get("content") is None else kind,
        digest,
        xxh3_64_digest(msgspec.json.encode([digest, block.get("input")])),
        tokens=count_tokens(block),
        markers=read_markers([*parts, block]),
        pages=sum(map(count_pages, [*parts, block])),
        longest_side=max((side for part in (*parts, block) for side in image_sides(part)), default=0),
        from_container=kind == "tool_use" and "code_execution" in str(block.get("caller")),
        call_id=str(block.get("tool_use_id") or block.get("id") or ""),
        name=str(block.get("name", "")),
        status=block.get("status") if kind == "tool_result" else None,
        references=tuple(str(part.get("tool_name")) for part in parts if part["type"] == "tool_reference"),
        seal=_read_thinking_seal(block) if kind in THINKING else _read_summary_seal(block),
        dated=_why_dated(block, role),
    )


def read_tool(tool: Json) -> SentBlock:
    definition = stand_for("tool", _plain(tool), count_tokens(tool))
    return msgspec.structs.replace(definition, markers=read_markers([tool]), name=str(tool.get("name", "")))


def stand_for(kind: str, value: Any, tokens: int = 0) -> SentBlock:
    """A block for something that is part of the prefix without being a block of content."""
    digest = fingerprint([kind, value])
    return SentBlock(kind, digest, digest.to_bytes(8), tokens)


def read_markers(holders: Iterable[Json]) -> tuple[int, ...]:
    lifetimes = []
    for holder in holders:
        if (marker := holder.get("cache_control")) is None:
            continue
        if not isinstance(marker, dict) or marker.get("type") != "ephemeral":
            raise BrokenRule("cache_control.type: Input should be 'ephemeral'")
        if (ttl := str(marker.get("ttl") or "5m")) not in LIFETIMES:
            raise BrokenRule("cache_control.ttl: Input should be '5m' or '1h'")
        lifetimes.append(LIFETIMES[ttl])
    return tuple(lifetimes)


def _as_list(content: Any) -> list[Any]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    return content if isinstance(content, list) else []


def _plain(block: Json) -> Json:
    """Without what a client may add or leave out when it sends a reply back."""
    return {
        name: value
        for name, value in block.items()
        if value is not None and name != "cache_control" and value != _DEFAULTS.get(name)
    }


def _check_shape(block: Any, role: str) -> None:
    if not isinstance(block, dict) or not isinstance(block.get("type"), str):
        raise BrokenRule("type: Field required")
    kind = block["type"]
    for name in _REQUIRED.get(kind, ()):
        if not isinstance(block.get(name), dict if name == "input" else str):
            raise BrokenRule(
                f"{kind}.{name}: Field required, as {'an object' if name == 'input' else 'a string'}"
            )
    if _ONLY_ROLE.get(kind, role) != role:
        raise BrokenRule(f"`{kind}` blocks can only be in `{_ONLY_ROLE[kind]}` messages")
    if kind == "text" and not block["text"].strip():
        raise BrokenRule("text content blocks must be non-empty and contain non-whitespace text")
    if kind in THINKING and block.get("cache_control"):
        raise BrokenRule(f"{kind}.cache_control: Extra inputs are not permitted")
    if kind == "tool_result" and block.get("status") and block.get("is_error") is not None:
        raise BrokenRule("`status` and `is_error` cannot be used together")


def _read_thinking_seal(block: Json) -> ThinkingSeal | None:
    seal = unseal(block.get("signature") or block.get("data"))
    if not isinstance(seal, ThinkingSeal):
        return None
    if seal.text != fingerprint(block.get("thinking")):
        raise BrokenRule("`thinking` blocks cannot be modified: the text does not match its `signature`")
    return seal


def _read_summary_seal(block: Json) -> SummarySeal | None:
    if block["type"] != "compaction":
        return None
    if block.get("content") == "":
        raise BrokenRule("compaction.content: cannot be empty")
    if block.get("signature") is None:
        return None
    seal = unseal(block["signature"])
    if not isinstance(seal, SummarySeal):
        raise BrokenRule("Invalid `signature` in `compaction` block", code="compaction_signature_invalid")
    added = block.keys() - {"type", "content", "signature", "cache_control"}
    if added or seal.text != fingerprint(block.get("content")):
        raise BrokenRule(
            "A `compaction` block must be sent back unchanged", code="compaction_content_mismatch"
        )
    return seal


def _why_dated(block: Json, role: str) -> str:
    if role == "assistant" and block["type"] == "document":
        return "a `document` block in an assistant message"
    if role == "user" and block["type"] == "text" and block.get("citations"):
        return "`citations` on user text"
    return ""
