"""The rules on a request's parameters, its size and the order of its turns."""

from refold.replay.standin.anthropic.blocks import SentBlock, SentMessage
from refold.replay.standin.anthropic.pairing import SERVER_CALLS, is_server_result
from refold.replay.standin.anthropic.request import MessagesRequest
from refold.replay.standin.errors import BrokenRule
from refold.replay.standin.script import Call
from refold.replay.standin.simulation import Simulation

MAX_MESSAGES = 100_000
STRICT_VERSION = "2026-10-21"

Turn = tuple[str, tuple[SentBlock, ...]]


def check_parameters(request: MessagesRequest, version: str) -> None:
    body, model = request.body, request.model
    if not 0 < len(request.messages) <= MAX_MESSAGES:
        raise BrokenRule(f"messages: at least one and at most {MAX_MESSAGES} messages are required")
    if model.max_output and not 0 <= (body.max_tokens or 0) <= model.max_output:
        raise BrokenRule(f"max_tokens: {body.max_tokens} is outside 0 to {model.max_output} for {body.model}")
    thinking = (body.thinking or {}).get("type")
    if (thinking == "enabled" and not model.takes_thinking_budget) or (
        thinking == "disabled" and not model.takes_thinking_off
    ):
        raise BrokenRule(f'"thinking.type.{thinking}" is not supported for this model')
    if (body.tool_choice or {}).get("type") in ("any", "tool") and not model.takes_forced_tool:
        raise BrokenRule("tool_choice: a forced tool is not supported for this model")
    if version >= STRICT_VERSION:
        dated = [f"`{name}`" for name in ("temperature", "top_p", "top_k") if getattr(body, name) is not None]
        dated += [block.dated for message in request.messages for block in message.blocks if block.dated]
        if dated:
            raise BrokenRule(f"{dated[0]} is not supported with anthropic-version {version}")


def merge_turns(messages: list[SentMessage]) -> list[Turn]:
    """Join consecutive messages of one role, as the provider does before it checks or numbers them."""
    turns: list[Turn] = []
    role = ""
    for index, message in enumerate(messages):
        is_last = index == len(messages) - 1
        if not message.blocks and (message.role == "user" or (message.role == "assistant" and not is_last)):
            raise BrokenRule(
                f"messages.{index}: all messages must have non-empty content"
                " except for the optional final assistant message"
            )
        if message.role == role:
            turns[-1] = (role, turns[-1][1] + message.blocks)
        else:
            role = message.role
            turns.append((role, message.blocks))
    return turns


def check_order(request: MessagesRequest, turns: list[Turn]) -> None:
    role, blocks = turns[0]
    if role != "user" and not (blocks and blocks[0].kind == "compaction"):
        raise BrokenRule('messages.0: the first message must use the "user" role')
    for index in [index for index, turn in enumerate(turns) if turn[0] == "system"]:
        if not request.model.takes_system_messages:
            raise BrokenRule(f'messages.{index}: role "system" is not supported on this model')
        role, blocks = turns[index - 1]
        if role != "user" and not (blocks and is_server_result(blocks[-1].kind)):
            raise BrokenRule(f'messages.{index}: a "system" message must follow a "user" message')
        if index + 1 < len(turns) and turns[index + 1][0] != "assistant":
            raise BrokenRule(
                f'messages.{index}: a "system" message must be last or precede an "assistant" message'
            )
    role, blocks = turns[-1]
    may_end_on_assistant = request.model.takes_prefill or request.body.compaction is not None
    if role == "assistant" and not may_end_on_assistant and not _resumes(blocks):
        raise BrokenRule(
            "This model does not support assistant message prefill."
            " The conversation must end with a user message."
        )


def check_size(simulation: Simulation, call: Call, request: MessagesRequest) -> None:
    blocks = request.blocks()
    call.prompt_tokens = sum([block.tokens for block in blocks])
    max_images = request.model.max_images if simulation.max_images is None else simulation.max_images
    if (pages := sum([block.pages for block in blocks])) > max_images:
        raise BrokenRule(f"too many images or PDF pages: {pages} > {max_images} maximum")
    if call.prompt_tokens > (window := simulation.window or request.model.window):
        raise BrokenRule(f"prompt is too long: {call.prompt_tokens} tokens > {window} maximum")


def _resumes(blocks: tuple[SentBlock, ...]) -> bool:
    """Whether this is a turn that the server paused, sent back to be continued."""
    last = blocks[-1].kind if blocks else ""
    return last == "compaction" or last in SERVER_CALLS or is_server_result(last)
