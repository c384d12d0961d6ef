"""`POST /v1/chat/completions`, from request to reply."""

from collections.abc import Iterator

import msgspec
from msgspec import Raw

from refold.replay.standin.errors import BrokenRule
from refold.replay.standin.openai.caching import CacheOptions, bill_input
from refold.replay.standin.openai.compatible import QUIRKS
from refold.replay.standin.openai.items import InputItem, decode_body, read_head, read_items
from refold.replay.standin.openai.rules import check_chat_messages, check_images, window_of
from refold.replay.standin.script import Call, Json, Reply
from refold.replay.standin.simulation import SimulatedResponse, Simulation, in_pieces
from refold.replay.standin.tokens import as_json_text, count_tokens

_FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "refusal": "content_filter",
}


class _ChatBody(msgspec.Struct):
    model: str
    messages: list[Raw]
    tools: Raw = Raw(b"null")
    stream: bool | None = None
    stream_options: Json | None = None
    prompt_cache_options: CacheOptions | None = None


def create(simulation: Simulation, call: Call) -> SimulatedResponse:
    body = decode_body(call, _ChatBody)
    messages = read_items(body.messages)
    check_chat_messages(messages)
    if quirks := QUIRKS.get(simulation.like):
        quirks.check(call.body)
    if body.stream_options and not body.stream:
        raise BrokenRule("'stream_options' is only allowed when 'stream' is enabled.", param="stream_options")
    items = read_head(body.tools) + messages
    _check_size(simulation, call, body.model, items)

    reply = simulation.answer(call)
    message = quirks.finish(call.body, _message(reply, call)) if quirks else _message(reply, call)
    reason = reply.stop_reason or ("tool_calls" if message.get("tool_calls") else "stop")
    options = body.prompt_cache_options or CacheOptions()
    used = bill_input(
        items, body.model, options, simulation.cache, call.at, only_at_markers=simulation.like == "gateway"
    )
    output_tokens = count_tokens(message) if reply.output_tokens is None else reply.output_tokens
    choice = {
        "index": 0,
        "message": message,
        "logprobs": None,
        "finish_reason": _FINISH_REASONS.get(reason, reason),
    }
    completion = {
        "id": call.make_id("chatcmpl").replace("_", "-"),
        "object": "chat.completion",
        "created": int(call.at),
        "model": body.model,
        "choices": [choice],
        "usage": {
            "prompt_tokens": used.total,
            "completion_tokens": output_tokens,
            "total_tokens": used.total + output_tokens,
            "prompt_tokens_details": {"cached_tokens": used.cached, "cache_write_tokens": used.written},
            "completion_tokens_details": {"reasoning_tokens": 0},
        },
    }
    with_usage = bool((body.stream_options or {}).get("include_usage"))
    chunks = _chunks(completion, with_usage, quirks.in_every_delta if quirks else {})
    return SimulatedResponse(completion, chunks if body.stream else None)


def _check_size(simulation: Simulation, call: Call, model: str, items: list[InputItem]) -> None:
    check_images(simulation, items)
    call.prompt_tokens = sum([item.tokens for item in items])
    if call.prompt_tokens > (window := window_of(simulation, model)):
        raise BrokenRule(
            f"Input tokens exceed the configured limit of {window} tokens."
            f" Your messages resulted in {call.prompt_tokens} tokens.",
            code="context_length_exceeded",
            param="messages",
        )


def _message(reply: Reply, call: Call) -> Json:
    blocks = reply.blocks(call, "call")
    if reply.native:
        return blocks[0]
    text = "\n\n".join(block["text"] for block in blocks if block["type"] == "text")
    calls = [
        {
            "id": block["id"],
            "type": "function",
            "function": {"name": block["name"], "arguments": as_json_text(block["input"])},
        }
        for block in blocks
        if block["type"] == "tool_use"
    ]
    message = {"role": "assistant", "content": text, "refusal": None}
    return {**message, "content": text or None, "tool_calls": calls} if calls else message


def _chunks(completion: Json, with_usage: bool, repeated: Json) -> Iterator[Json]:
    envelope = {name: completion[name] for name in ("id", "created", "model")}
    envelope |= {"object": "chat.completion.chunk", **({"usage": None} if with_usage else {})}
    choice = completion["choices"][0]
    for delta in _deltas(choice["message"]):
        yield {**envelope, "choices": [{"index": 0, "delta": delta | repeated, "finish_reason": None}]}
    yield {**envelope, "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if with_usage:
        yield {**envelope, "choices": [], "usage": completion["usage"]}


def _deltas(message: Json) -> Iterator[Json]:
    text = message.get("content")
    opening = {name: value for name, value in message.items() if name != "tool_calls"}
    if blocks := opening.get("thinking_blocks"):  # the SDK joins only list entries that have an index
        opening["thinking_blocks"] = [{"index": index, **block} for index, block in enumerate(blocks)]
    yield {**opening, "content": None if text is None else ""}
    yield from ({"content": piece} for piece in in_pieces(text or ""))
    for index, call in enumerate(message.get("tool_calls") or ()):
        if "function" not in call:
            yield {"tool_calls": [{"index": index, **call}]}
            continue
        yield {"tool_calls": [{"index": index, **call, "function": {**call["function"], "arguments": ""}}]}
        for piece in in_pieces(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
