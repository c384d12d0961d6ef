"""`POST /v1/messages` and `/v1/messages/count_tokens`, from request to reply."""

from dataclasses import replace

from refold.replay.standin.anthropic.blocks import THINKING, read_message
from refold.replay.standin.anthropic.caching import bill_input, find_markers, input_usage
from refold.replay.standin.anthropic.compaction import (
    check_on_demand,
    run_summary_pass,
    start_at_summary,
    summarize_on_demand,
)
from refold.replay.standin.anthropic.edits import Compact, Edit, apply_clearing, read_edits
from refold.replay.standin.anthropic.pairing import check_pairing
from refold.replay.standin.anthropic.request import MessagesRequest, read_request
from refold.replay.standin.anthropic.rules import check_order, check_parameters, check_size, merge_turns
from refold.replay.standin.anthropic.stream import message_events
from refold.replay.standin.anthropic.thinking import (
    BINDING_BETA,
    Binding,
    check_thinking,
    may_think,
    sign_thinking,
)
from refold.replay.standin.anthropic.threads import join_thread, save_thread
from refold.replay.standin.errors import BrokenRule
from refold.replay.standin.script import Call, Json, Reply
from refold.replay.standin.simulation import SimulatedResponse, Simulation
from refold.replay.standin.tokens import count_tokens


def create(simulation: Simulation, call: Call) -> SimulatedResponse:
    request = read_request(call)
    body = request.body
    if body.max_tokens is None:
        raise BrokenRule("max_tokens: Field required")
    edits = read_edits(request)
    thread = join_thread(simulation, call, request, edits)
    find_markers(request, request.blocks())
    check_on_demand(request)
    binding = _admit(call, request, edits)
    applied = apply_clearing(request, edits)
    check_size(simulation, call, request)

    compact = next((edit for edit in edits if isinstance(edit, Compact)), None)
    if body.compaction is not None:
        turn = summarize_on_demand(simulation, call, request, binding)
    elif compact and call.prompt_tokens > compact.threshold:
        turn = _compact_and_sample(simulation, call, request, binding, compact)
    else:
        turn = _sample(simulation, call, request, binding)

    message = _message(call, request, turn, itemised=bool(compact) or body.compaction is not None)
    if body.context_management is not None:
        message["context_management"] = {"applied_edits": applied}
    if request.tools.run_code:
        asked = body.container.get("id") if isinstance(body.container, dict) else body.container
        message["container"] = {
            "id": asked or call.make_id("container"),
            "expires_at": "2099-01-01T00:00:00Z",
        }
    if BINDING_BETA in request.betas:
        message["input_transformations"] = binding.dropped
    if body.thread is not None:
        save_thread(simulation, call, request, message, thread)
    return SimulatedResponse(message, message_events(message) if body.stream else None)


def count(simulation: Simulation, call: Call) -> SimulatedResponse:
    request = read_request(call)
    if request.body.thread is not None:
        raise BrokenRule("thread: cannot be used when counting tokens")
    edits = read_edits(request)
    original = request.tokens()
    _admit(call, request, edits)
    apply_clearing(request, edits)
    call.prompt_tokens = request.tokens()
    edited = {"context_management": {"original_input_tokens": original}} if edits else {}
    return SimulatedResponse({"input_tokens": call.prompt_tokens, **edited})


def _admit(call: Call, request: MessagesRequest, edits: list[Edit]) -> Binding:
    skipped = start_at_summary(request, edits)
    check_parameters(request, call.headers.get("anthropic-version", ""))
    turns = merge_turns(request.messages)
    check_pairing(turns, request.tools)
    check_order(request, turns)
    return check_thinking(request, skipped)


def _sample(simulation: Simulation, call: Call, request: MessagesRequest, binding: Binding) -> Json:
    """The script's turn: its content, its stop reason and the passes that it took."""
    warms_cache = request.body.max_tokens == 0
    reply = Reply([], "max_tokens", native=True) if warms_cache else simulation.answer(call)
    content = reply.blocks(call, "toolu")
    if not reply.native:
        thinks = simulation.thinking and may_think(request)
        if thinks and not (content and content[0].get("type") in THINKING):
            content.insert(0, {"type": "thinking", "thinking": "Scripted."})
        content = sign_thinking(content, binding)
    calls_tool = any(block.get("type") == "tool_use" for block in content)
    output_tokens = count_tokens(content) if reply.output_tokens is None else reply.output_tokens
    usage = bill_input(request, simulation.cache, call.at)
    return {
        "content": content,
        "stop_reason": reply.stop_reason or ("tool_use" if calls_tool else "end_turn"),
        "passes": [{"type": "message", **usage, "output_tokens": output_tokens}],
    }


def _compact_and_sample(
    simulation: Simulation, call: Call, request: MessagesRequest, binding: Binding, edit: Compact
) -> Json:
    summary, usage = run_summary_pass(simulation, call, request)
    block = {"type": "compaction", "content": summary}
    if edit.pause_after_compaction:
        return {"content": [block], "stop_reason": "compaction", "passes": [usage]}
    if summary:
        request = replace(request, messages=[read_message({"role": "assistant", "content": [block]})])
        binding = check_thinking(request)
    turn = _sample(simulation, call, request, binding)
    return {**turn, "content": [block, *turn["content"]], "passes": [usage, *turn["passes"]]}


def _message(call: Call, request: MessagesRequest, turn: Json, *, itemised: bool) -> Json:
    # The top level leaves compaction out: its cost shows only in `iterations`.
    last = turn["passes"][-1]
    usage = dict(last) if last["type"] == "message" else {**input_usage(), "output_tokens": 0}
    usage.pop("type", None)
    return {
        "id": call.make_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": request.body.model,
        "content": turn["content"],
        "stop_reason": turn["stop_reason"],
        "stop_sequence": None,
        "stop_details": None,
        "usage": {
            **usage,
            "service_tier": "standard",
            **({"iterations": turn["passes"]} if itemised else {}),
        },
    }
