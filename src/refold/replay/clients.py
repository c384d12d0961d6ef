"""How a client of each API would say a transcript's turns, and what it would send back of a reply."""

from abc import ABC, abstractmethod
from typing import Any

from refold.hosts.logs.history import text_of
from refold.hosts.logs.transcript import Json, Transcript
from refold.replay.standin import Reply

MAX_OUTPUT_TOKENS = 64_000
MARKER = {"type": "ephemeral"}
_ANY_OBJECT = {"type": "object", "properties": {}}


class Client(ABC):
    path: str
    history_field = "messages"

    @abstractmethod
    def settings(self, transcript: Transcript, system: str) -> Json:
        """The fields of every request, apart from the model and the history."""

    @abstractmethod
    def turn(self, transcript: Transcript, position: int) -> list[Json]:
        """The history entries for the user's message at this position."""

    def marked(self, entry: Json) -> Json:
        """The last entry of a request, with a cache marker if the API needs one."""
        return entry

    def reply(self, transcript: Transcript, position: int) -> Reply:
        """The recorded reply at this position, for the stand-in to give."""
        return Reply(transcript.messages[position]["content"])

    @abstractmethod
    def echo(self, response: Json) -> list[Json]:
        """The history entries for a response."""


class AnthropicClient(Client):
    path = "/v1/messages"

    def settings(self, transcript: Transcript, system: str) -> Json:
        tools = [{**tool, "input_schema": _ANY_OBJECT} for tool in _tools(transcript)]
        return {
            "max_tokens": MAX_OUTPUT_TOKENS,
            "thinking": {"type": "adaptive"},
            "system": [{"type": "text", "text": system, "cache_control": MARKER}],
            **({"tools": tools} if tools else {}),
        }

    def turn(self, transcript: Transcript, position: int) -> list[Json]:
        return [transcript.messages[position]]

    def marked(self, entry: Json) -> Json:
        *blocks, last = entry["content"]
        return {**entry, "content": [*blocks, {**last, "cache_control": MARKER}]}

    def echo(self, response: Json) -> list[Json]:
        return [{"role": "assistant", "content": response["content"]}]


class ChatClient(Client):
    path = "/v1/chat/completions"

    def settings(self, transcript: Transcript, system: str) -> Json:
        functions = [{**tool, "parameters": _ANY_OBJECT} for tool in _tools(transcript)]
        tools = [{"type": "function", "function": function} for function in functions]
        return {"messages": [{"role": "system", "content": system}], **({"tools": tools} if tools else {})}

    def turn(self, transcript: Transcript, position: int) -> list[Json]:
        results, parts = _results_and_rest(transcript.messages[position])
        content = [
            {"type": "image_url", "image_url": {"url": _url(part)}} if part["type"] == "image" else part
            for part in parts
        ]
        entries: list[Json] = [
            {"role": "tool", "tool_call_id": id_, "content": text} for id_, text in results
        ]
        return [*entries, {"role": "user", "content": content}] if content else entries

    def echo(self, response: Json) -> list[Json]:
        return [response["choices"][0]["message"]]


class ResponsesClient(Client):
    """Sends the items that a transcript recorded, and renders one that has none as items."""

    path = "/v1/responses"
    history_field = "input"

    def settings(self, transcript: Transcript, system: str) -> Json:
        recorded = (item for items in transcript.items or () for item in items)
        custom = {item.get("name") for item in recorded if item.get("type") == "custom_tool_call"}
        function: dict[str, Any] = {"type": "function", "parameters": _ANY_OBJECT}
        tools = [
            {**tool, **({"type": "custom"} if tool["name"] in custom else function)}
            for tool in _tools(transcript)
        ]
        return {"store": False, "instructions": system, **({"tools": tools} if tools else {})}

    def turn(self, transcript: Transcript, position: int) -> list[Json]:
        if transcript.items:
            return transcript.items[position]
        results, parts = _results_and_rest(transcript.messages[position])
        content = [
            {"type": "input_image", "image_url": _url(part)}
            if part["type"] == "image"
            else {"type": "input_text", "text": part["text"]}
            for part in parts
        ]
        items: list[Json] = [
            {"type": "function_call_output", "call_id": id_, "output": text} for id_, text in results
        ]
        return [*items, {"type": "message", "role": "user", "content": content}] if content else items

    def reply(self, transcript: Transcript, position: int) -> Reply:
        if not transcript.items:
            return super().reply(transcript, position)
        # Recorded reasoning cannot be sent again.
        items = [item for item in transcript.items[position] if item.get("type") != "reasoning"]
        return Reply(items, native=True)

    def echo(self, response: Json) -> list[Json]:
        return list(response["output"])


CLIENTS: dict[str, Client] = {
    "anthropic": AnthropicClient(),
    "chat": ChatClient(),
    "responses": ResponsesClient(),
}


def _tools(transcript: Transcript) -> list[Json]:
    blocks = (block for message in transcript.messages for block in message["content"])
    names = sorted({block["name"] for block in blocks if block["type"] == "tool_use"})
    return [{"name": name, "description": "A tool of the recorded agent."} for name in names]


def _results_and_rest(message: Json) -> tuple[list[tuple[str, str]], list[Json]]:
    blocks = message["content"]
    results = [
        (each["tool_use_id"], text_of(each["content"])) for each in blocks if each["type"] == "tool_result"
    ]
    return results, [block for block in blocks if block["type"] in ("text", "image")]


def _url(image: Json) -> str:
    source = image.get("source") or {}
    return str(source.get("url") or f"data:{source.get('media_type')};base64,{source.get('data')}")
