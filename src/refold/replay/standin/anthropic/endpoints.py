"""`POST /v1/messages` and `/v1/messages/count_tokens`, from request to reply."""

from refold.replay.standin.anthropic.blocks import THINKING
from refold.replay.standin.anthropic.caching import bill_input, find_markers
from refold.replay.standin.anthropic.pairing import check_pairing
from refold.replay.standin.anthropic.request import Request, read_request
from refold.replay.standin.anthropic.rules import check_order, check_parameters, check_size, merge_turns
from refold.replay.standin.anthropic.stream import message_events
from refold.replay.standin.anthropic.thinking import BINDING_BETA, Binding, check_thinking, sign_thinking
from refold.replay.standin.anthropic.threads import join_thread, save_thread
from refold.replay.standin.errors import Refusal
from refold.replay.standin.script import Call, Json, Reply
from refold.replay.standin.simulation import Outcome, Simulation
from refold.replay.standin.tokens import count_tokens


def create(simulation: Simulation, call: Call) -> Outcome:
    request = read_request(call)
    body = request.body
    if body.max_tokens is None:
        raise Refusal("max_tokens: Field required")
    thread = join_thread(simulation, call, request)
    binding = _admit(call, request)
    blocks = request.blocks()
    find_markers(request, blocks)
    max_images = request.model.max_images if simulation.max_images is None else simulation.max_images
    call.prompt_tokens = sum([block.tokens for block in blocks])
    check_size(blocks, simulation.window or request.model.window, max_images)

    message = {
        "id": call.make_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": body.model,
        "stop_sequence": None,
        "stop_details": None,
        **_sample(simulation, call, request, binding),
    }
    message["usage"]["service_tier"] = "standard"
    if BINDING_BETA in request.betas:
        message["input_transformations"] = binding.dropped
    if body.thread is not None:
        save_thread(simulation, call, request, message)
    if thread:
        thread.continued = True
    return Outcome(message, message_events(message) if body.stream else None)


def count(simulation: Simulation, call: Call) -> Outcome:
    request = read_request(call)
    if request.body.thread is not None:
        raise Refusal("thread: cannot be used when counting tokens")
    _admit(call, request)
    call.prompt_tokens = request.tokens()
    return Outcome({"input_tokens": call.prompt_tokens})


def _admit(call: Call, request: Request) -> Binding:
    check_parameters(request, call.headers.get("anthropic-version", ""))
    turns = merge_turns(request.messages)
    check_pairing(turns, request.tools)
    check_order(request, turns)
    return check_thinking(request)


def _sample(simulation: Simulation, call: Call, request: Request, binding: Binding) -> Json:
    """The script's turn, as a message's content, stop reason and usage."""
    warms_cache = request.body.max_tokens == 0
    reply = Reply([], "max_tokens", native=True) if warms_cache else simulation.answer(call)
    content = reply.blocks(call, "toolu")
    if not reply.native:
        thinks = simulation.thinking and (request.body.thinking or {}).get("type") != "disabled"
        if thinks and not (content and content[0].get("type") in THINKING):
            content.insert(0, {"type": "thinking", "thinking": "Scripted."})
        content = sign_thinking(content, binding)
    calls_tool = any(block.get("type") == "tool_use" for block in content)
    output_tokens = count_tokens(content) if reply.output_tokens is None else reply.output_tokens
    return {
        "content": content,
        "stop_reason": reply.stop_reason or ("tool_use" if calls_tool else "end_turn"),
        "usage": {**bill_input(request, simulation.cache, call.at), "output_tokens": output_tokens},
    }
