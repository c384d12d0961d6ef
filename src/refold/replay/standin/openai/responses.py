"""`POST /v1/responses`, `/v1/responses/compact` and `/v1/responses/input_tokens`, from request to reply."""

from dataclasses import dataclass
from typing import Any

import httpx2
import msgspec
from msgspec import Raw

from refold.replay.standin.errors import BrokenRule, ScriptedResponse
from refold.replay.standin.openai.caching import CacheOptions, bill_input
from refold.replay.standin.openai.items import InputItem, decode_body, read_head, read_items, to_item
from refold.replay.standin.openai.output import compaction_item, output_items, user_messages
from refold.replay.standin.openai.rules import CALL_KINDS, UPDATE, check_images, check_items, window_of
from refold.replay.standin.openai.stream import response_events
from refold.replay.standin.script import Call, Json, Reply
from refold.replay.standin.simulation import SimulatedResponse, Simulation
from refold.replay.standin.tokens import count_tokens

STORED_SECONDS = 30 * 24 * 3600
_INCOMPLETE = {
    "max_tokens": "max_output_tokens",
    "max_output_tokens": "max_output_tokens",
    "refusal": "content_filter",
    "content_filter": "content_filter",
}


class _Edit(msgspec.Struct):
    type: str
    compact_threshold: int | None = None


class _ResponsesBody(msgspec.Struct):
    model: str
    input: list[Raw] | str | None = None
    instructions: str | None = None
    tools: Raw = Raw(b"null")
    tool_choice: Any = "auto"
    stream: bool | None = None
    store: bool | None = None
    previous_response_id: str | None = None
    conversation: str | Json | None = None
    truncation: str | None = None
    context_management: list[_Edit] | None = None
    prompt_cache_options: CacheOptions | None = None


@dataclass
class _Request:
    body: _ResponsesBody
    head: list[InputItem]
    history: list[InputItem]

    @property
    def items(self) -> list[InputItem]:
        return self.head + self.history


def create(simulation: Simulation, call: Call) -> SimulatedResponse:
    request = _read_request(simulation, call)
    _fit_window(simulation, call, request)
    body = request.body
    if request.history[-1].kind == "compaction_trigger":
        reply = Reply([_explicit_compaction(simulation, call)], native=True)
    else:
        reply = simulation.answer(call)
    output = output_items(reply, call, request.items, simulation.thinking)
    output_tokens = count_tokens(output) if reply.output_tokens is None else reply.output_tokens
    if compaction := _threshold_compaction(simulation, call, body):
        # A call must stay after the cut, or its output would be an orphan.
        has_calls = any(item.get("type") in CALL_KINDS for item in output)
        output = [compaction, *output] if has_calls else [*output, compaction]
        output_tokens += count_tokens(compaction)
    response = _response(call, body, output, _INCOMPLETE.get(reply.stop_reason or ""))
    response["usage"] = _usage(simulation, call, request, output_tokens)
    if key := _conversation_id(body) or (response["store"] and response["id"]):
        history = [*request.history, *map(to_item, output)]
        simulation.conversations.put(key, history, until=call.at + STORED_SECONDS)
    return SimulatedResponse(response, response_events(response) if body.stream else None)


def compact(simulation: Simulation, call: Call) -> SimulatedResponse:
    request = _read_request(simulation, call)
    _fit_window(simulation, call, request)
    if any(item.kind == UPDATE for item in request.history):
        raise BrokenRule(f"'{UPDATE}' items cannot be compacted.", param="input")
    compaction = _explicit_compaction(simulation, call)
    return SimulatedResponse(
        {
            "id": call.make_id("resp"),
            "object": "response.compaction",
            "created_at": int(call.at),
            "output": [*user_messages(call, request.history), compaction],
            "usage": _usage(simulation, call, request, count_tokens(compaction)),
        }
    )


def count(simulation: Simulation, call: Call) -> SimulatedResponse:
    _read_request(simulation, call)
    return SimulatedResponse({"object": "response.input_tokens", "input_tokens": call.prompt_tokens})


def _read_request(simulation: Simulation, call: Call) -> _Request:
    body = decode_body(call, _ResponsesBody)
    given = body.input or []
    new = [to_item({"role": "user", "content": given})] if isinstance(given, str) else read_items(given)
    history = _stored_history(simulation, call, body) + new
    if not history:
        raise BrokenRule(
            "Missing required parameter: 'input'.", param="input", code="missing_required_parameter"
        )
    cut = max([index for index, item in enumerate(history) if item.replaces_history], default=0)
    history = [item for item in history[:cut] if item.role in ("system", "developer")] + history[cut:]
    check_items(history)
    request = _Request(body, read_head(body.tools, body.instructions), history)
    call.prompt_tokens = sum([item.tokens for item in request.items])
    return request


def _stored_history(simulation: Simulation, call: Call, body: _ResponsesBody) -> list[InputItem]:
    conversation, previous = _conversation_id(body), body.previous_response_id
    if conversation and previous:
        raise BrokenRule(
            "'conversation' and 'previous_response_id' are mutually exclusive.", param="conversation"
        )
    stored = simulation.conversations.get(conversation or previous, call.at)
    if previous and not isinstance(stored, list):
        raise BrokenRule(
            f"Previous response with id '{previous}' not found.",
            param="previous_response_id",
            code="previous_response_not_found",
        )
    return stored or []


def _conversation_id(body: _ResponsesBody) -> str | None:
    return str(body.conversation.get("id")) if isinstance(body.conversation, dict) else body.conversation


def _fit_window(simulation: Simulation, call: Call, request: _Request) -> None:
    check_images(simulation, request.history)
    window = window_of(simulation, request.body.model)
    while call.prompt_tokens > window and request.body.truncation == "auto" and len(request.history) > 1:
        call.prompt_tokens -= request.history.pop(0).tokens
    if call.prompt_tokens > window:
        raise BrokenRule(
            "Your input exceeds the context window of this model.",
            code="context_length_exceeded",
            param="input",
        )


def _explicit_compaction(simulation: Simulation, call: Call) -> Json:
    if not (summary := simulation.summary(call)):
        error = {"type": "server_error", "message": "The compaction failed.", "param": None, "code": None}
        raise ScriptedResponse(httpx2.Response(500, json={"error": error}))
    return compaction_item(call, summary, replaces_history=False)


def _threshold_compaction(simulation: Simulation, call: Call, body: _ResponsesBody) -> Json | None:
    thresholds = [
        edit.compact_threshold for edit in body.context_management or () if edit.type == "compaction"
    ]
    if any(threshold and call.prompt_tokens > threshold for threshold in thresholds):
        summary = simulation.summary(call)
        return compaction_item(call, summary, replaces_history=True) if summary else None
    return None


def _response(call: Call, body: _ResponsesBody, output: list[Json], incomplete_reason: str | None) -> Json:
    return {
        "id": call.make_id("resp"),
        "object": "response",
        "created_at": int(call.at),
        "completed_at": int(call.at),
        "status": "incomplete" if incomplete_reason else "completed",
        "error": None,
        "incomplete_details": {"reason": incomplete_reason} if incomplete_reason else None,
        "model": body.model,
        "instructions": body.instructions,
        "output": output,
        "parallel_tool_calls": True,
        "previous_response_id": body.previous_response_id,
        "store": body.store is not False,
        "tool_choice": body.tool_choice,
        "tools": msgspec.json.decode(body.tools) or [],
        "truncation": body.truncation or "disabled",
    }


def _usage(simulation: Simulation, call: Call, request: _Request, output_tokens: int) -> Json:
    options = request.body.prompt_cache_options or CacheOptions()
    used = bill_input(request.items, request.body.model, options, simulation.cache, call.at)
    by_lifetime = {f"ttl_{ttl}_tokens": used.written * (ttl == options.ttl) for ttl in ("30m", "12h")}
    return {
        "input_tokens": used.total,
        "input_tokens_details": {
            "cached_tokens": used.cached,
            "cache_write_tokens": used.written,
            "cache_write_tokens_details": by_lifetime,
        },
        "output_tokens": output_tokens,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": used.total + output_tokens,
    }
