"""Other servers that speak Chat Completions: what each refuses, and what it adds to a reply."""

import re
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from refold.replay.standin.anthropic.seals import fingerprint
from refold.replay.standin.errors import BrokenRule
from refold.replay.standin.openai.items import to_item
from refold.replay.standin.script import Json

_MOST_MARKERS = 4


class Quirks(NamedTuple):
    check: Callable[[Json], None] = lambda body: None
    finish: Callable[[Json, Json], Json] = lambda body, message: message
    in_every_delta: Json = {}  # noqa: RUF012


def _check_gemini(body: Json) -> None:
    for message in reversed(body["messages"]):
        if message["role"] == "user":
            return
        for call in (message.get("tool_calls") or ())[:1]:
            if not (call.get("extra_content") or {}).get("google", {}).get("thought_signature"):
                raise BrokenRule("Function call is missing a thought_signature in functionCall parts.")


def _sign_first_call(body: Json, message: Json) -> Json:
    if not (calls := message.get("tool_calls")):
        return message
    signed = {**calls[0], "extra_content": {"google": {"thought_signature": "c2NyaXB0ZWQ="}}}
    return {**message, "tool_calls": [signed, *calls[1:]]}


def _check_deepseek(body: Json) -> None:
    if any(each.get("tool_calls") and each.get("reasoning_content") is None for each in body["messages"]):
        raise BrokenRule("The `reasoning_content` in the thinking mode must be passed back to the API.")


def _check_mistral(body: Json) -> None:
    for call in (call for message in body["messages"] for call in message.get("tool_calls") or ()):
        if not re.fullmatch("[a-zA-Z0-9]{9}", call["id"]):
            raise BrokenRule(f"Tool call id was {call['id']} but must be a-z, A-Z, 0-9, with a length of 9.")
    if ("tool", "user") in pairwise(message["role"] for message in body["messages"]):
        raise BrokenRule("Unexpected role 'user' after role 'tool'")


def _shorten_ids(body: Json, message: Json) -> Json:
    calls = [
        {**call, "id": f"{fingerprint(call['id']):09x}"[-9:]} for call in message.get("tool_calls") or ()
    ]
    return {**message, "tool_calls": calls} if calls else message


def _check_cerebras(body: Json) -> None:
    if len({bool(tool["function"].get("strict")) for tool in body.get("tools") or ()}) > 1:
        raise BrokenRule("Tools with mixed values for 'strict' are not allowed.", param="tools")


def _check_gateway(body: Json) -> None:
    """Claude's own rules, as a gateway passes them on."""
    if sum(to_item(message).is_marked for message in body["messages"]) > _MOST_MARKERS:
        raise BrokenRule(f"A maximum of {_MOST_MARKERS} blocks with cache_control may be provided.")
    for message, signature in zip(body["messages"], _signatures(body), strict=False):
        if any(block.get("signature") != signature for block in message.get("thinking_blocks") or ()):
            raise BrokenRule(
                "Invalid `signature` in `thinking` block. The block is bound to a different conversation."
            )


def _think(body: Json, message: Json) -> Json:
    block = {"type": "thinking", "thinking": "Scripted.", "signature": _signatures(body)[-1]}
    return {**message, "reasoning_content": "Scripted.", "thinking_blocks": [block]}


def _signatures(body: Json) -> list[str]:
    """For each message, and for the reply: that of thinking written after all that comes before it."""
    prefixes = [fingerprint(body.get("tools"))]
    for message in body["messages"]:
        calls = [call["id"] for call in message.get("tool_calls") or ()]
        said = to_item({"role": message["role"], "content": message.get("content")})
        prefixes.append(fingerprint([prefixes[-1], said.digest, calls]))
    return [f"{prefix:016x}" for prefix in prefixes]


QUIRKS: dict[str | None, Quirks] = {
    "gemini": Quirks(_check_gemini, _sign_first_call),
    "deepseek": Quirks(_check_deepseek, lambda body, message: {"reasoning_content": "Scripted.", **message}),
    "mistral": Quirks(_check_mistral, _shorten_ids),
    "cerebras": Quirks(_check_cerebras),
    "groq": Quirks(in_every_delta={"channel": "final"}),
    "gateway": Quirks(_check_gateway, _think),
}
