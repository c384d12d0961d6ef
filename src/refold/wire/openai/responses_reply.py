"""A Responses reply, and what the client is shown of several."""

from collections.abc import Collection, Sequence

from refold.wire.charges import NO_CHARGES, Charges
from refold.wire.dialect import ModelReply
from refold.wire.message import Json, Result, ToolCall
from refold.wire.openai import items
from refold.wire.openai.content import parts_of

# Billed by a container's time, or by an image model that the reply does not name.
_UNPRICED_TOOLS = ("code_interpreter_call", "shell_call_output", "image_generation_call")
_BILLED_TOOLS = ("web_search_call", "file_search_call", *_UNPRICED_TOOLS)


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


def charges(reply: ModelReply) -> Charges:
    hosted = [item for item in reply.messages if item.get("type") in _BILLED_TOOLS]
    if not hosted:
        return NO_CHARGES
    kinds = [item["type"] for item in hosted]
    match reply.body.get("tool_usage"):
        case {"web_search": {"num_requests": int(searches)}}:
            pass
        case _:  # opening a page, or looking in one, is free
            actions = (item.get("action") for item in hosted if item["type"] == "web_search_call")
            searches = sum(
                not isinstance(action, dict) or action.get("type") == "search" for action in actions
            )
    return Charges(
        web_searches=searches,
        file_searches=kinds.count("file_search_call"),
        unpriced_tool=any(kind in _UNPRICED_TOOLS for kind in kinds),
    )
