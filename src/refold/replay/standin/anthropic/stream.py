"""A finished message as the events that would have streamed it."""

from collections.abc import Iterator

import msgspec

from refold.replay.standin.script import Json
from refold.replay.standin.simulation import in_pieces

_STOP_FIELDS = ("stop_reason", "stop_sequence", "stop_details")


def message_events(message: Json) -> Iterator[Json]:
    usage = message["usage"]
    # A stream opens with the first pass's figures, which the last event overwrites.
    first_pass = usage["iterations"][0] if usage.get("iterations") else usage
    opening_usage = {
        name: first_pass.get(name, value) for name, value in usage.items() if name != "iterations"
    }
    opening = {name: value for name, value in message.items() if name != "context_management"}
    opening |= {"content": [], "usage": {**opening_usage, "output_tokens": 1}, **dict.fromkeys(_STOP_FIELDS)}
    yield {"type": "message_start", "message": opening}
    for index, block in enumerate(message["content"]):
        start, deltas = _split(block)
        yield {"type": "content_block_start", "index": index, "content_block": start}
        if index == 0:
            yield {"type": "ping"}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {
        "type": "message_delta",
        "delta": {name: message[name] for name in _STOP_FIELDS},
        "usage": {
            name: value for name, value in usage.items() if name not in ("cache_creation", "service_tier")
        },
        **{name: message[name] for name in ("context_management",) if name in message},
    }
    yield {"type": "message_stop"}


def _split(block: Json) -> tuple[Json, list[Json]]:
    match block.get("type"):
        case "text":
            deltas = [
                {"type": "citations_delta", "citation": cited} for cited in block.get("citations") or []
            ]
            start = {**block, "text": "", **({"citations": []} if deltas else {})}
            return start, deltas + _deltas("text_delta", "text", block["text"])
        case "thinking":
            deltas = _deltas("thinking_delta", "thinking", block["thinking"])
            signature = {"type": "signature_delta", "signature": block["signature"]}
            return {**block, "thinking": "", "signature": ""}, [*deltas, signature]
        case "tool_use" | "server_tool_use" | "mcp_tool_use":
            text = msgspec.json.encode(block["input"]).decode()
            return {**block, "input": {}}, _deltas("input_json_delta", "partial_json", text)
        case "compaction" if "signature" not in block:
            return {"type": "compaction", "content": None}, [{**block, "type": "compaction_delta"}]
        case _:
            return block, []


def _deltas(kind: str, field: str, text: str) -> list[Json]:
    return [{"type": kind, field: piece} for piece in in_pieces(text)]
