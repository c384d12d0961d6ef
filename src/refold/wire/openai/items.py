"""Responses items: what each kind means, and what identifies one.

There are more than forty kinds and the list grows, so calls and outputs are known by their shape.
"""

from typing import Any

import msgspec

from refold.wire.message import (
    Attachment,
    Json,
    Message,
    Other,
    Part,
    Result,
    Role,
    Summary,
    Thinking,
    ToolCall,
    input_text,
    part_text,
)
from refold.wire.openai import content
from refold.wire.openai.preamble import SYSTEM_ITEMS, SYSTEM_ROLES

COMPACTIONS = ("compaction", "compaction_summary", "context_compaction")
CONTENT_OUTPUTS = ("function_call_output", "custom_tool_call_output")

_RUN_BY_SERVER = ("program", "program_output", "clock_call", "clock_call_output")
_OUTCOME_FIELDS = ("output", "outputs", "result", "results", "error")
# What the provider adds to an item, and clients keep or drop as they like.
_BOOKKEEPING = (
    "id",
    "status",
    "created_by",
    "phase",
    "sources",
    "internal_chat_message_metadata_passthrough",
)
_ENVELOPE = (*_BOOKKEEPING, "type", "call_id", "name", "caller", "execution", "fingerprint", "container_id")


class AsyncCall(ToolCall, frozen=True, kw_only=True):
    """Its output may come many turns later, so a fold has to put the item itself back in view."""

    item: Json


def kind_of(item: Json) -> str:
    kind: str = item.get("type") or ("message" if "role" in item else "item_reference")
    return kind


def read(item: Json) -> Message:
    kind = kind_of(item)
    if kind == "message":
        return Message(_role(item["role"]), tuple(content.read_content(item.get("content"))))
    if kind == "reasoning":
        thoughts = content.read_content(item.get("content")) or content.read_content(item.get("summary"))
        signature = item.get("encrypted_content") or item.get("id") or ""
        return Message("assistant", (Thinking("\n".join(map(part_text, thoughts)), signature),))
    if kind in COMPACTIONS:
        return Message("assistant", (Summary("", item),))
    if _is_output(kind):
        result = _result(kind, item)
        return Message("assistant" if result.by_server else "user", (result,))
    if _is_call(kind):
        return Message("assistant", _call_parts(kind, item))
    return Message(_other_role(kind, item), (Other(item),))


def _role(role: str) -> Role:
    if role in SYSTEM_ROLES:
        return "system"
    if role not in ("user", "assistant"):
        raise ValueError(f"unknown role {role!r}")
    return "user" if role == "user" else "assistant"


def _other_role(kind: str, item: Json) -> Role:
    if kind in SYSTEM_ITEMS or item.get("role") in SYSTEM_ROLES:
        return "system"
    if item.get("role") == "user" or kind == "compaction_trigger" or kind.endswith("_message"):
        return "user"
    return "assistant"  # which keeps it together with the reasoning and the items around it


def _is_output(kind: str) -> bool:
    return kind.endswith("_output") or kind == "mcp_approval_response"


def _is_call(kind: str) -> bool:
    return kind.endswith("_call") or kind in ("program", "mcp_approval_request")


def _by_server(kind: str, item: Json) -> bool:
    hosted_shell = kind == "shell_call" and "container_id" in (item.get("environment") or {})
    return hosted_shell or kind in _RUN_BY_SERVER or item.get("execution") == "server"


def _call_parts(kind: str, item: Json) -> tuple[Part, ...]:
    name, arguments = item.get("name") or kind.removesuffix("_call"), _input(item)
    call_id = item["id"] if kind == "mcp_approval_request" else item.get("call_id")
    if call_id is None:  # a hosted tool's item holds its own outcome
        result = _hosted_result(kind, item)
        return ToolCall(result.call_id, name, arguments, by_server=True), result
    if item.get("async"):
        return AsyncCall(call_id, name, arguments, item=item), Result(call_id, "", running=True)
    return (ToolCall(call_id, name, arguments, by_server=_by_server(kind, item)),)


def _input(item: Json) -> Any:
    if "arguments" in item:
        return content.read_arguments(item["arguments"])
    for name in ("input", "action", "actions", "operation", "code"):
        if item.get(name) is not None and not (name == "action" and isinstance(item[name], str)):
            return content.plain(item[name], without=("sources",))
    return {k: v for k, v in item.items() if v is not None and k not in (*_ENVELOPE, *_OUTCOME_FIELDS)}


def _hosted_result(kind: str, item: Json) -> Result:
    outcome = {name: item[name] for name in _OUTCOME_FIELDS if item.get(name)}
    images: tuple[Attachment, ...] = ()
    if kind == "image_generation_call" and "result" in outcome:
        url = f"data:image/{item.get('output_format') or 'png'};base64,{outcome.pop('result')}"
        images = (_image({"image_url": url}),)
    text = input_text(content.plain(list(outcome.values())))
    failed = item.get("status") == "failed" or "error" in outcome
    return Result(item.get("id") or kind, text, failed, by_server=True, attachments=images)


def _result(kind: str, item: Json) -> Result:
    if kind == "mcp_approval_response":
        verdict = "Approved." if item["approve"] else "Declined."
        text = f"{verdict} {item.get('reason') or ''}".strip()
        return Result(item["approval_request_id"], text, failed=not item["approve"])
    call_id = item.get("call_id") or item.get("id") or ""
    output: Any = item.get("output", item.get("result"))
    if tools := item.get("tools"):
        result = Result(call_id, input_text(content.plain(tools)), loaded_tools=tuple(tools))
    elif kind == "computer_call_output" and isinstance(output, dict):
        result = Result(call_id, "", attachments=(_image(output),))
    elif kind == "shell_call_output" and isinstance(output, list):
        result = _shell_result(call_id, output)
    elif kind in CONTENT_OUTPUTS and not isinstance(output, dict):
        result = content.read_result(call_id, output)
    else:
        result = Result(call_id, input_text(content.plain(output or "", without=("image_url", "audio_url"))))
    failed = result.failed or item.get("status") == "failed"
    return msgspec.structs.replace(result, failed=failed, by_server=_by_server(kind, item))


def _image(source: Json) -> Attachment:
    found = {name: source[name] for name in ("image_url", "file_id") if source.get(name)}
    return Attachment("image", {"type": "input_image", "detail": "auto", **found})


def _shell_result(call_id: str, commands: list[Json]) -> Result:
    lines: list[str] = []
    failed = False
    for command in commands:
        code = (command.get("outcome") or {}).get("exit_code")
        failed |= code != 0
        ending = "" if code == 0 else "Timed out" if code is None else f"Exit code {code}"
        lines += filter(None, [command.get("stdout"), command.get("stderr"), ending])
    return Result(call_id, "\n".join(lines), failed)


def tie_to_reasoning(item: Json) -> str:
    """The optional id by which the API knows that an item came with reasoning, and demands it back."""
    is_reply = item.get("role") == "assistant" or item.get("type") in ("function_call", "custom_tool_call")
    return str(item.get("id") or "") if is_reply else ""


def essence(item: Json) -> Any:
    kind = kind_of(item)
    if kind == "reasoning":
        return None
    if kind == "message" and item["role"] == "assistant":
        return content.reply_essence(content.read_content(item.get("content")))
    if kind == "message":
        return [item["role"], content.content_essence(item.get("content"))]
    if kind in CONTENT_OUTPUTS and not isinstance(item.get("output"), dict):
        return [kind, item.get("call_id"), content.content_essence(item.get("output"))]
    if kind == "item_reference":
        return [kind, item["id"]]
    if kind in COMPACTIONS:  # encrypted anew for each event of a stream
        return ["compaction", item.get("id") or item.get("encrypted_content")]
    if _is_call(kind) and item.get("call_id"):
        return [kind, item["call_id"], item.get("name"), content.arguments_essence(_input(item))]
    # Where the id is all that an item says, or is what pairs it, it counts.
    said = {key: value for key, value in content.plain(item, without=_BOOKKEEPING).items() if value != []}
    pairs_by_id = kind in ("mcp_approval_request", "local_shell_call_output") or len(said) == 1
    if "arguments" in said:
        said["arguments"] = content.arguments_essence(_input(item))
    return [said, item.get("id") if pairs_by_id else None, item.get("status") == "failed"]
