"""What a history must satisfy: calls paired with outputs, and reasoning with what it led to."""

import re
from itertools import pairwise

from refold.replay.standin.errors import BrokenRule
from refold.replay.standin.models import find_model
from refold.replay.standin.openai.items import InputItem
from refold.replay.standin.simulation import Simulation

_CHAT_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_ITEM_ROLES = ("system", "developer", "user", "assistant")
_CALLS = ("function", "custom_tool", "computer", "shell", "local_shell", "apply_patch", "clock")
_CALL_OF_OUTPUT = {f"{name}_call_output": f"{name}_call" for name in _CALLS} | {
    "tool_search_output": "tool_search_call",
    "program_output": "program",
}
UPDATE = "configuration_update"
CALL_KINDS = frozenset(_CALL_OF_OUTPUT.values())
# An item that follows reasoning names it in its own id, so no state is needed to miss it.
_AFTER_REASONING = re.compile(r"[a-z]+_([0-9a-f]{24})r\d+")


def id_after_reasoning(prefix: str, reasoning_id: str, index: int) -> str:
    return f"{prefix}_{reasoning_id.removeprefix('rs_')}r{index}"


def window_of(simulation: Simulation, model: str) -> int:
    return simulation.window or find_model(model).window


def check_images(simulation: Simulation, items: list[InputItem]) -> None:
    limit = simulation.max_images
    if limit is not None and (pages := sum([item.pages for item in items])) > limit:
        raise BrokenRule(f"Too many images in the request: {pages} > {limit} maximum.")


def check_chat_messages(messages: list[InputItem]) -> None:
    if not messages:
        raise BrokenRule("Invalid 'messages': empty array.", param="messages", code="empty_array")
    waiting: set[str] = set()
    for index, message in enumerate(messages):
        if message.role not in _CHAT_ROLES:
            raise BrokenRule(
                f"Invalid value: '{message.role}'.", param=f"messages[{index}].role", code="invalid_value"
            )
        if message.role == "tool":
            if message.call_id not in waiting:
                raise BrokenRule(
                    "Invalid parameter: messages with role 'tool' must be a response to a preceding message"
                    f" with 'tool_calls'. Nothing is waiting for '{message.call_id}'.",
                    param=f"messages.[{index}].role",
                )
            waiting.remove(message.call_id)
        elif waiting:
            break
        else:
            waiting.update(message.calls)
    if waiting:
        raise BrokenRule(
            "An assistant message with 'tool_calls' must be followed by tool messages responding to each"
            f" 'tool_call_id'. These had no response: {', '.join(sorted(waiting))}",
            param="messages",
        )


def check_items(items: list[InputItem]) -> None:
    _check_calls(items)
    _check_reasoning(items)
    if any(before.kind == after.kind == UPDATE for before, after in pairwise(items)):
        raise BrokenRule(f"Adjacent '{UPDATE}' items are not allowed.", param="input")
    for index, item in enumerate(items):
        if item.kind == "message" and item.role not in _ITEM_ROLES and not item.id:
            raise BrokenRule(
                f"Invalid value: '{item.role}'.", param=f"input[{index}].role", code="invalid_value"
            )


def _check_calls(items: list[InputItem]) -> None:
    called: set[str] = set()
    waiting: dict[str, str] = {}
    for item in items:
        if not item.call_id:
            if item.kind in _CALL_OF_OUTPUT and waiting:  # an output need not name its call
                del waiting[next(iter(waiting))]
        elif item.kind in CALL_KINDS:
            called.add(item.call_id)
            if not item.is_async:
                waiting[item.call_id] = item.kind
        elif item.kind in _CALL_OF_OUTPUT:
            if item.call_id not in called:
                what = item.kind.replace("_", " ")
                raise BrokenRule(f"No tool call found for {what} with call_id {item.call_id}.", param="input")
            waiting.pop(item.call_id, None)
    if waiting:
        call_id, kind = next(iter(waiting.items()))
        raise BrokenRule(f"No tool output found for {kind.replace('_', ' ')} {call_id}.", param="input")


def _check_reasoning(items: list[InputItem]) -> None:
    seen: set[str] = set()
    for index, item in enumerate(items):
        if not item.id:
            continue
        if item.id in seen:
            raise BrokenRule(f"Duplicate item found with id {item.id}.", param="input")
        seen.add(item.id)
        if item.kind == "reasoning":
            if index + 1 == len(items) or not _is_from_model(items[index + 1]):
                raise _without(item, "following item")
        elif (follower := _AFTER_REASONING.fullmatch(item.id)) and f"rs_{follower[1]}" not in seen:
            raise _without(item, f"'reasoning' item: 'rs_{follower[1]}'")


def _is_from_model(item: InputItem) -> bool:
    return item.role in ("assistant", "") and item.kind not in _CALL_OF_OUTPUT


def _without(item: InputItem, missing: str) -> BrokenRule:
    return BrokenRule(
        f"Item '{item.id}' of type '{item.kind}' was provided without its required {missing}.", param="input"
    )
