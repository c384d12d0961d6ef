"""Anthropic content blocks: reading, normalising and writing them."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from refold.wire.dialect import map_strings
from refold.wire.message import (
    NOT_TYPED,
    Attachment,
    Json,
    Message,
    Other,
    Part,
    Result,
    Summary,
    Text,
    Thinking,
    ToolCall,
    input_text,
)

THINKING = frozenset({"thinking", "redacted_thinking"})
_QUOTED = "[quoted above]"
_SERVER_CALLS = frozenset({"server_tool_use", "mcp_tool_use"})
_OPAQUE_FIELDS = frozenset({"encrypted_content", "encrypted_index", "encrypted_stdout", "data", "type"})


def blocks_of(content: Any) -> list[Json]:
    if isinstance(content, str):
        return [text_block(content)]
    return list(content or ())


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def read(message: Json) -> Message:
    if message["role"] not in ("user", "assistant", "system"):
        raise ValueError(f"unknown role {message['role']!r}")
    parts = tuple(map(_part, blocks_of(message.get("content"))))
    return Message(message["role"], parts, expires=message.get("clear_at") == "next_user_message")


def _part(block: Json) -> Part:
    kind = block["type"]
    if kind == "text":
        return Text(block["text"], NOT_TYPED not in block)
    if kind == "tool_use" or kind in _SERVER_CALLS:
        return ToolCall(block["id"], block["name"], block.get("input"), by_server=kind != "tool_use")
    if kind == "tool_result":
        return _result(block)
    if kind in THINKING:
        return Thinking(block.get("thinking") or "", block.get("signature") or block.get("data") or "")
    if kind in ("image", "document"):
        source = block.get("source") or {}
        return Attachment(kind, unmarked(block), source["data"] if source.get("type") == "text" else "")
    if kind == "compaction" and block.get("content"):
        return Summary(block["content"], block)
    if kind.endswith("_tool_result") and "tool_use_id" in block:
        content = block.get("content")
        failed = isinstance(content, dict) and str(content.get("type")).endswith("_error")
        text = input_text(_readable(content))
        return Result(block["tool_use_id"], text, failed or bool(block.get("is_error")), by_server=True)
    return Other(block)


def _result(block: Json) -> Result:
    texts, attachments, loaded = [], [], []
    for inner in blocks_of(block.get("content")):
        part = _part(inner)
        if isinstance(part, Text):
            texts.append(part.text)
        elif isinstance(part, Attachment):
            attachments.append(part)
        elif inner["type"] == "tool_reference":
            loaded.append(unmarked(inner))
        else:
            texts.append(input_text(_readable(inner)))
    return Result(
        block["tool_use_id"],
        "\n".join(texts),
        failed=bool(block.get("is_error")) or block.get("status") == "failed",
        running=block.get("status") == "running",
        attachments=tuple(attachments),
        loaded_tools=tuple(loaded),
    )


def _readable(value: Any) -> Any:
    if isinstance(value, dict):
        return {k: _readable(v) for k, v in value.items() if v is not None and k not in _OPAQUE_FIELDS}
    return [_readable(item) for item in value] if isinstance(value, list) else value


def unmarked(block: Json) -> Json:
    return {key: value for key, value in block.items() if key != "cache_control"}


def essence(message: Json) -> Any:
    blocks = blocks_of(message.get("content"))
    if message["role"] != "assistant":
        return _plain({**message, "content": blocks})
    # Clients echo a reply loosely: they drop thinking and citations, and join or trim its texts.
    text = "".join(block["text"] for block in blocks if block["type"] == "text")
    rest = [_echoed(block) for block in blocks if block["type"] != "text" and block["type"] not in THINKING]
    return ["assistant", "".join(text.split()), rest]


def _echoed(block: Json) -> Any:
    if block["type"] == "tool_use" or block["type"] in _SERVER_CALLS:
        return [block["id"], block["name"], block.get("input") or {}]
    return [block["type"], block["tool_use_id"]] if "tool_use_id" in block else _plain(block)


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("type") == "tool_result":
        value = {
            **value,
            "content": blocks_of(value.get("content")),
            "is_error": value.get("is_error") or None,
        }
    return {
        key: _plain(item)
        for key, item in value.items()
        if item is not None and key not in ("cache_control", NOT_TYPED)
    }


def result_block(result: Result) -> Json:
    content = [text_block(result.text)] if result.text.strip() else []
    content += [attachment.block for attachment in result.attachments]
    block: Json = {"type": "tool_result", "tool_use_id": result.call_id}
    block["content"] = [*content, *result.loaded_tools]
    if result.running:
        block["status"] = "running"
    elif result.failed:
        block["is_error"] = True
    return block


def with_text(result: Json, text: str) -> Json:
    """What is not read as text, such as an image or a loaded tool, stays."""
    content = [text_block(text)]
    for block in blocks_of(result.get("content")):
        part = _part(block)
        if block["type"] == "tool_reference" or (isinstance(part, Attachment) and not part.text):
            content.append(block)
        elif stub := citable_stub(block, _QUOTED):
            content.append(stub)
    return {**result, "content": content}


def appended(content: list[Json], text: str, to_result: bool) -> list[Json]:
    """Text beside a result would end the assistant's turn. Loaded tools must have a result to themselves."""
    last = content[-1] if content else {}
    if to_result and last.get("type") == "tool_result" and not _result(last).loaded_tools:
        inner = [*blocks_of(last.get("content") or None), text_block(text)]
        return [*content[:-1], {**last, "content": inner}]
    return [*content, text_block(text)]


def is_citable(block: Json) -> bool:
    """Replies cite it by its number among all of its kind in the request."""
    return block["type"] in ("document", "search_result") and bool(
        (block.get("citations") or {}).get("enabled")
    )


def citable_results(message: Json) -> list[Json]:
    outer = blocks_of(message.get("content"))
    inner = (
        each for block in outer if block["type"] == "tool_result" for each in blocks_of(block.get("content"))
    )
    return [block for block in (*inner, *outer) if block["type"] == "search_result" and is_citable(block)]


def citable_stub(block: Json, text: str) -> Json | None:
    """Without the title and context, which may be a tool's words and may come to stand in a user's turn."""
    if not is_citable(block):
        return None
    if block["type"] == "search_result":
        stub = {
            "type": "search_result",
            "source": "refold",
            "title": "Left out",
            "content": [text_block(text)],
        }
        return stub | {"citations": {"enabled": True}}
    source = {"type": "text", "media_type": "text/plain", "data": text}
    return {"type": "document", "source": source, "citations": {"enabled": True}}


def merged_instructions(originals: Sequence[Json]) -> list[Json]:
    """As one message, since a system message may only follow a user's."""
    merged: Json = {}
    content: list[Json] = []
    for original in originals:
        content += [
            unmarked(block) for block in blocks_of(original.get("content")) if block != text_block("")
        ]
        merged |= {key: value for key, value in original.items() if key != "content" and value is not None}
    if content:
        merged["content"] = content
    return [merged] if len(merged) > 1 else []


def rewritten(content: list[Json], change: Callable[[str], str], attachments: bool) -> list[Json]:
    """What becomes text leaves a stub, so that later citations keep their numbers."""
    changed = []
    for block in content:
        changed.append(new := _rewrite(block, change, attachments))
        if new["type"] != block["type"] and (stub := citable_stub(block, _QUOTED)):
            changed[-1:] = [stub] if block == stub else [new, stub]
    return changed


def _rewrite(block: Json, change: Callable[[str], str], attachments: bool) -> Json:
    kind = block["type"]
    if kind == "text":
        text = change(block["text"])
        if text == block["text"]:
            return block
        return {key: value for key, value in block.items() if key != "citations"} | {"text": text}
    if kind == "compaction" and block.get("content") and not attachments:  # it may be signed or encrypted
        return text_block(change(block["content"]))
    if kind == "tool_use":
        return {**block, "input": map_strings(block.get("input"), change)}
    if kind == "tool_result":
        inner = rewritten(blocks_of(block.get("content") or None), change, attachments)
        return block if inner == blocks_of(block.get("content") or None) else {**block, "content": inner}
    if kind in ("image", "document", "search_result"):
        part = _part(block)
        text = part.text if isinstance(part, Attachment) else msgspec.json.encode(block).decode()
        if not attachments or (text and change(text) != text):
            return text_block(change(text or f"[{kind} left out]"))
    return block
