"""Chat Completions messages: reading, normalising and rewriting them."""

from typing import Any

from refold.wire.message import Json, Message, Part, Text, Thinking, ToolCall
from refold.wire.openai import content
from refold.wire.openai.content import Change
from refold.wire.openai.preamble import SYSTEM_ROLES

# OpenAI shows no reasoning here. These are the names that other servers give it.
THINKING = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks")
_GATEWAY_COPIES = "provider_specific_fields"  # LiteLLM repeats the thinking there


def read(message: Json) -> Message:
    role = message["role"]
    if role == "assistant":
        return Message("assistant", tuple(_reply_parts(message)))
    if role in ("tool", "function"):
        call_id = (message.get("tool_call_id") or "") if role == "tool" else _legacy_id(message["name"])
        return Message("user", (content.read_result(call_id, message.get("content")),))
    if role != "user" and role not in SYSTEM_ROLES:
        raise ValueError(f"unknown role {role!r}")
    parts = tuple(content.read_content(message.get("content")))
    return Message("user" if role == "user" else "system", parts, speaker=str(message.get("name") or ""))


def _reply_parts(message: Json) -> list[Part]:
    thoughts = [message[name] for name in THINKING if message.get(name)]
    parts: list[Part] = [_thinking(thoughts)] if thoughts else []
    parts += content.read_content(message.get("content") or None)
    spoken = (message.get("refusal"), (message.get("audio") or {}).get("transcript"))
    parts += [Text(text) for text in spoken if text]
    parts += map(_call, message.get("tool_calls") or ())
    if legacy := message.get("function_call"):
        parts.append(_call({"id": _legacy_id(legacy["name"]), "function": legacy}))
    return parts


def _thinking(thoughts: list[Any]) -> Thinking:
    """Servers give it as a text, as signed blocks, or as both."""
    blocks = [each for thought in thoughts if isinstance(thought, list) for each in thought]
    signatures = (
        str(block.get("signature") or block.get("data") or "") for block in blocks if isinstance(block, dict)
    )
    return Thinking(thoughts[0] if isinstance(thoughts[0], str) else "", "".join(signatures))


def _call(call: Json) -> ToolCall:
    call_id = call.get("id") or ""  # some local servers give none
    if custom := call.get("custom"):
        return ToolCall(call_id, custom["name"], custom.get("input") or "")
    function = call["function"]
    return ToolCall(call_id, function["name"], content.read_arguments(function.get("arguments")))


def _legacy_id(name: str) -> str:
    return f"function:{name}"


def essence(message: Json) -> Any:
    role = message["role"]
    if role != "assistant":
        label = message.get("tool_call_id") or message.get("name")
        return [role, label, content.content_essence(message.get("content"))]
    parts = _reply_parts({**message, "audio": None})  # only the audio's id is echoed
    calls = [[p.id, p.name, content.arguments_essence(p.input)] for p in parts if isinstance(p, ToolCall)]
    return [*content.reply_essence(parts), calls, (message.get("audio") or {}).get("id")]


def without_thinking(message: Json) -> Json | None:
    kept = {key: value for key, value in message.items() if key not in THINKING}
    if "reasoning_content" in message and message.get("tool_calls"):
        kept["reasoning_content"] = ""  # DeepSeek refuses a call without the field
    if isinstance(copies := kept.get(_GATEWAY_COPIES), dict):
        kept[_GATEWAY_COPIES] = {key: value for key, value in copies.items() if key not in THINKING}
    return kept if read(kept).parts or kept.get("audio") else None


def rewrite(message: Json, change: Change, attachments: bool) -> Json:
    changed = dict(message)
    for name in ("content", "refusal", "reasoning_content", "reasoning"):
        if isinstance(message.get(name), str | list):
            changed[name] = content.rewrite_content(message[name], change, attachments, "text")
    if message.get("tool_calls"):
        changed["tool_calls"] = [_rewrite_call(call, change) for call in message["tool_calls"]]
    if message.get("function_call"):
        changed["function_call"] = content.rewrite_arguments(message["function_call"], change)
    if transcript := (message.get("audio") or {}).get("transcript"):
        kept = attachments and change(transcript) == transcript
        changed["audio"] = message["audio"] if kept else {"id": message["audio"]["id"]}
    if changed.get("content") != message.get("content"):
        changed = {key: value for key, value in changed.items() if key not in ("parsed", "annotations")}
    return changed


def _rewrite_call(call: Json, change: Change) -> Json:
    if custom := call.get("custom"):
        return {**call, "custom": {**custom, "input": change(custom.get("input") or "")}}
    return {**call, "function": content.rewrite_arguments(call["function"], change)}
