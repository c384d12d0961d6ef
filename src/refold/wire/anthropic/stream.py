"""Anthropic's event stream: assembling a reply from it while relaying it."""

from collections.abc import Collection

import msgspec

from refold.wire.dialect import ModelReply, Relay
from refold.wire.mending import read_mended
from refold.wire.message import Json
from refold.wire.sse import Event, encode_event

_TEXT_DELTAS = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


def to_reply(body: Json) -> ModelReply:
    return ModelReply(
        messages=[{"role": "assistant", "content": body["content"]}] if body["content"] else [],
        usage=body.get("usage") or {},
        body=body,
        awaits_results=body.get("stop_reason") == "tool_use",
        finished=body.get("stop_reason") == "end_turn",
    )


def is_hidden(block: Json, hidden: Collection[str]) -> bool:
    return block.get("type") == "tool_use" and block.get("name") in hidden


class _Assembly:
    def __init__(self) -> None:
        self.body: Json = {"content": [], "usage": {}}
        self._blocks: dict[int, Json] = {}
        self._fragments: dict[tuple[int, str], list[str]] = {}

    def add(self, data: Json) -> None:
        match data.get("type"):
            case "message_start":
                self.body = {**data["message"], "usage": dict(data["message"].get("usage") or {})}
                self._blocks = dict(enumerate(self.body.get("content") or ()))
            case "content_block_start":
                self._blocks[data["index"]] = dict(data["content_block"])
            case "content_block_delta":
                self._add_delta(data["index"], data["delta"])
            case "content_block_stop":
                self._close(data["index"], data.get("incomplete", False))
            case "message_delta":
                self.body |= data.get("delta") or {}
                self.body["usage"] |= {k: v for k, v in (data.get("usage") or {}).items() if v is not None}

    def _add_delta(self, index: int, delta: Json) -> None:
        block = self._blocks[index]
        if name := _TEXT_DELTAS.get(delta["type"]):
            self._fragments.setdefault((index, name), []).append(delta[name])
        elif delta["type"] == "citations_delta":
            block["citations"] = block.get("citations") or []
            block["citations"] += [delta["citation"]]
        else:
            block |= {key: value for key, value in delta.items() if key != "type" and value is not None}

    def _close(self, index: int, incomplete: bool) -> None:
        block = self._blocks[index]
        for name in _TEXT_DELTAS.values():
            text = "".join(self._fragments.pop((index, name), ()))
            if text and name != "partial_json":
                block[name] = (block.get(name) or "") + text
            elif text:
                try:
                    block["input"] = read_mended(msgspec.json.decode, text.encode())
                except ValueError:  # cut off by max_tokens
                    block["input"] = {}
        if incomplete:
            del self._blocks[index]

    def reply(self) -> ModelReply:
        return to_reply({**self.body, "content": [self._blocks[index] for index in sorted(self._blocks)]})


class AnthropicRelay(Relay):
    def __init__(self, hidden: Collection[str]) -> None:
        self._hidden = hidden
        self._started = False
        self._blocks_sent = 0
        self._assembly = _Assembly()
        self._client_index: dict[int, int | None] = {}
        self._held: list[Event] = []
        self._ending: list[Event] = []

    def feed(self, event: Event) -> bytes:
        data = event.data
        self._assembly.add(data)
        match data.get("type"):
            case "message_start":
                started, self._started = self._started, True
                self._blocks_sent += 0 if started else len(data["message"].get("content") or ())
                return b"" if started else event.raw
            case "content_block_start" | "content_block_delta" | "content_block_stop":
                return self._block_event(event)
            case "message_delta" | "message_stop":
                self._held.append(event)
                return b""
        return event.raw

    def _block_event(self, event: Event) -> bytes:
        data = event.data
        if data["type"] == "content_block_start":
            hidden = is_hidden(data["content_block"], self._hidden)
            self._client_index[data["index"]] = None if hidden else self._blocks_sent
            self._blocks_sent += not hidden
        index = self._client_index[data["index"]]
        if index is None:
            return b""
        self._blocks_sent -= bool(data.get("incomplete"))
        return event.raw if index == data["index"] else encode_event({**data, "index": index}, data["type"])

    def end_pass(self) -> tuple[ModelReply, bool]:
        ended, self._assembly = self._assembly, _Assembly()
        self._ending, self._held, self._client_index = self._held, [], {}
        return ended.reply(), any(event.data["type"] == "message_stop" for event in self._ending)

    def finish(self, shown: ModelReply | None) -> bytes:
        return b"".join(
            _as_shown(event.data, shown) if shown and event.data["type"] == "message_delta" else event.raw
            for event in self._ending
        )

    def fail(self, error_body: bytes) -> bytes:
        return b"event: error\ndata: " + b" ".join(error_body.splitlines()) + b"\n\n"


def _as_shown(data: Json, shown: ModelReply) -> bytes:
    """The client saw the first pass's message_start, so the last pass's whole usage goes here."""
    delta = {**(data.get("delta") or {}), "stop_reason": shown.body.get("stop_reason")}
    return encode_event({**data, "delta": delta, "usage": shown.usage}, "message_delta")
