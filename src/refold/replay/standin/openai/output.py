"""The items of a Responses reply."""

import base64

from refold.replay.standin.openai.items import REPLACES_HISTORY, InputItem
from refold.replay.standin.openai.rules import id_after_reasoning
from refold.replay.standin.script import Call, Json, Reply
from refold.replay.standin.tokens import as_json_text

_ID_PREFIXES = {"message": "msg", "function_call": "fc", "custom_tool_call": "ctc"}


def output_items(reply: Reply, call: Call, history: list[InputItem], thinking: bool) -> list[Json]:
    blocks = reply.blocks(call, "call")
    if reply.native:
        return blocks
    declared = {tool["name"]: tool for item in history for tool in item.tools}
    items = [
        _message(block["text"]) if block["type"] == "text" else _call(block, declared.get(block["name"], {}))
        for block in blocks
        if block["type"] in ("text", "tool_use")
    ]
    reasoning_id = call.make_id("rs")
    for index, item in enumerate(items):
        prefix = _ID_PREFIXES[item["type"]]
        item["id"] = (
            id_after_reasoning(prefix, reasoning_id, index) if thinking else call.make_id(prefix, index)
        )
    if thinking and items:
        encrypted = _encrypt(reasoning_id)
        items.insert(
            0, {"id": reasoning_id, "type": "reasoning", "summary": [], "encrypted_content": encrypted}
        )
    return items


def compaction_item(call: Call, summary: str, *, replaces_history: bool) -> Json:
    encrypted = (REPLACES_HISTORY if replaces_history else "") + _encrypt(summary)
    return {"id": call.make_id("cmp"), "type": "compaction", "encrypted_content": encrypted}


def user_messages(call: Call, history: list[InputItem]) -> list[Json]:
    """What an explicit compaction keeps beside its summary."""
    return [
        {
            "id": call.make_id("msg", index),
            "type": "message",
            "status": "completed",
            "role": "user",
            "content": [{"type": "input_text", "text": item.user_text}],
        }
        for index, item in enumerate(history)
        if item.user_text
    ]


def _encrypt(text: str) -> str:
    return base64.urlsafe_b64encode(text.encode()).decode()


def _message(text: str) -> Json:
    part = {"type": "output_text", "annotations": [], "logprobs": [], "text": text}
    return {"type": "message", "status": "completed", "role": "assistant", "content": [part]}


def _call(block: Json, tool: Json) -> Json:
    item = {"status": "completed", "call_id": block["id"], "name": block["name"]}
    if tool.get("namespace"):
        item["namespace"] = tool["namespace"]
    given = block["input"]
    if tool.get("type") != "custom":
        return {"type": "function_call", **item, "arguments": as_json_text(given)}
    free_text = given["input"] if isinstance(given, dict) and list(given) == ["input"] else given
    return {"type": "custom_tool_call", **item, "input": as_json_text(free_text)}
