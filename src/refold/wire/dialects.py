"""The dialects that refold speaks."""

from collections.abc import Sequence

from refold.wire.anthropic.messages import AnthropicMessages
from refold.wire.dialect import Dialect, Endpoint
from refold.wire.message import Json
from refold.wire.openai.chat import ChatCompletions
from refold.wire.openai.responses import Responses

DIALECTS: dict[str, Dialect] = {
    dialect.name: dialect for dialect in (AnthropicMessages(), ChatCompletions(), Responses())
}

_RESPONSES_PARTS = frozenset({"input_text", "output_text", "input_image", "input_file"})
_CHAT_PARTS = frozenset({"image_url", "file", "input_audio", "video_url", "refusal"})
_CHAT_ROLES = ("tool", "function", "developer")
_CHAT_FIELDS = ("tool_calls", "function_call", "refusal", "reasoning_content", "audio")


def route(path: str) -> tuple[Dialect, Endpoint] | None:
    for dialect in DIALECTS.values():
        if endpoint := dialect.endpoint(path):
            return dialect, endpoint
    return None


def dialect_of(messages: Sequence[Json]) -> Dialect:
    """The dialect of messages that came without a request. Plain text reads the same in all of them."""
    parts = {kind for message in messages for kind in _part_types(message)}
    if parts & _RESPONSES_PARTS or any(message.get("type") not in (None, "message") for message in messages):
        return DIALECTS["responses"]
    if parts & _CHAT_PARTS or any(map(_is_chat, messages)):
        return DIALECTS["chat"]
    return DIALECTS["anthropic"]


def _part_types(message: Json) -> list[str]:
    content = message.get("content")
    parts = content if isinstance(content, list) else ()
    return [str(part.get("type")) for part in parts if isinstance(part, dict)]


def _is_chat(message: Json) -> bool:
    return message.get("role") in _CHAT_ROLES or any(message.get(name) for name in _CHAT_FIELDS)
