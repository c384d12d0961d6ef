"""A Chat Completions reply: building one from deltas, and joining those of several passes."""

from collections.abc import Collection, Sequence
from typing import Any

from refold.wire.dialect import ModelReply
from refold.wire.message import Json

# Stands between the texts of two passes, which the client gets as one message.
PARAGRAPH = "\n\n"

_REPEATED = ("role", "id", "type", "index", "format", "channel")


def to_reply(body: Json) -> ModelReply:
    choice = body["choices"][0] if body["choices"] else {}
    message = choice.get("message") or {}
    echo = {key: value for key, value in message.items() if value and key != "annotations"}
    said = bool(echo.keys() - {"role"})
    if message.get("reasoning_content") == "":  # DeepSeek demands the field back, even if it is empty
        echo["reasoning_content"] = ""
    # A forced call ends with "stop", as does every call on some servers.
    ended_well = choice.get("finish_reason") in ("tool_calls", "function_call", "stop", None)
    has_calls = "tool_calls" in echo or "function_call" in echo
    return ModelReply(
        messages=[{"role": "assistant", "content": message.get("content"), **echo}] if said else [],
        usage=body.get("usage") or {},
        body=body,
        awaits_results=ended_well and has_calls,
        finished=choice.get("finish_reason") == "stop" and not has_calls and "refusal" not in echo,
    )


def name_of(call: Json) -> str:
    return str((call.get("function") or {}).get("name") or "")


def shown(passes: Sequence[ModelReply], hidden: Collection[str]) -> ModelReply:
    last = passes[-1].body
    choices = [choice for reply in passes for choice in reply.body["choices"][:1]]
    if not choices:
        return passes[-1]
    message: Json = {}
    for choice in choices:
        addition = dict(choice["message"])
        if message.get("content") and isinstance(addition.get("content"), str) and addition["content"]:
            addition["content"] = PARAGRAPH + addition["content"]
            addition["annotations"] = _shifted(addition, len(message["content"]) + len(PARAGRAPH))
        message = merged(message, addition)
    calls = [call for call in message.pop("tool_calls", None) or () if name_of(call) not in hidden]
    choice = {**choices[-1], "message": {**message, "tool_calls": calls} if calls else message}
    if not calls:
        message["content"] = message.get("content") or (None if message.get("refusal") else "")
        if choice.get("finish_reason") == "tool_calls":
            choice["finish_reason"] = "stop"
    return to_reply({**last, "choices": [choice]})


def _shifted(message: Json, offset: int) -> list[Json]:
    """The annotations of a text that no longer starts the message."""
    shifted = []
    for annotation in message.get("annotations") or ():
        if citation := annotation.get("url_citation"):
            span = {
                name: citation[name] + offset for name in ("start_index", "end_index") if name in citation
            }
            annotation = {**annotation, "url_citation": {**citation, **span}}
        shifted.append(annotation)
    return shifted


def whole_thinking(fragments: Sequence[Json]) -> list[Json]:
    """A gateway streams each of Claude's thinking blocks in pieces, of which the last has the signature."""
    blocks: list[Json] = []
    texts: list[str] = []
    for fragment in fragments:
        if fragment.get("type") != "thinking":
            blocks.append(fragment)
        elif not fragment.get("signature"):
            texts.append(fragment.get("thinking") or "")
        else:
            before, last, texts = "".join(texts), fragment.get("thinking") or "", []
            blocks.append({**fragment, "thinking": last if last.startswith(before) else before + last})
    return blocks


def merged(before: Json, delta: Json) -> Json:
    return {**before, **{key: _grown(key, before.get(key), value) for key, value in delta.items()}}


def all_merged(deltas: Sequence[Json]) -> Json:
    """By halves: one at a time, the whole text would be copied for each."""
    if len(deltas) == 1:
        return deltas[0]
    half = len(deltas) // 2
    return merged(all_merged(deltas[:half]), all_merged(deltas[half:]))


def _grown(key: str, before: Any, value: Any) -> Any:
    if key in _REPEATED or before is None or value is None:
        return value if before is None or before == "" else before
    if isinstance(before, dict) and isinstance(value, dict):
        return merged(before, value)
    return before + value if type(before) is type(value) and type(value) in (str, list) else value
