"""A Responses reply, and what the client is shown of several."""

from collections.abc import Collection, Sequence

from refold.wire.dialect import ModelReply
from refold.wire.message import Json, Result, ToolCall
from refold.wire.openai import items
from refold.wire.openai.content import parts_of


def to_reply(body: Json) -> ModelReply:
    output = body["output"] or []
    messages = [items.read(item) for item in output]
    called = {call.id for message in messages for call in message.of(ToolCall) if not call.by_server}
    answered = {result.call_id for message in messages for result in message.of(Result) if not result.running}
    completed, unanswered = body.get("status") in ("completed", None), called - answered
    said = [item.get("content") for item in output if item.get("type") == "message"]
    refused = any(part["type"] == "refusal" for content in said for part in parts_of(content))
    return ModelReply(
        messages=[{key: value for key, value in item.items() if key != "created_by"} for item in output],
        usage=body.get("usage") or {},
        body=body,
        awaits_results=completed and bool(unanswered),
        finished=completed and not unanswered and not refused,
    )


def is_hidden(item: Json, hidden: Collection[str]) -> bool:
    return item.get("type") == "function_call" and item.get("name") in hidden


def shown(passes: Sequence[ModelReply], hidden: Collection[str]) -> ModelReply:
    """It has the last pass's id, under which the provider has stored the whole turn."""
    body = {**passes[-1].body, "output": [item for reply in passes for item in _visible(reply, hidden)]}
    if body.get("tools"):
        body["tools"] = [tool for tool in body["tools"] if tool.get("name") not in hidden]
    return to_reply(body)


def _visible(reply: ModelReply, hidden: Collection[str]) -> list[Json]:
    output = reply.body["output"] or []
    visible = [item for item in output if not is_hidden(item, hidden)]
    if len(visible) < len(output):
        # The API refuses reasoning that comes back without an item that it led to.
        while visible and visible[-1].get("type") == "reasoning":
            visible.pop()
    return visible
