"""Changing every text in a message of any dialect, and nothing that gives the message its structure."""

import json
from collections.abc import Callable
from typing import Any

# Given a text and the name of the field that holds it.
Change = Callable[[str, str], str]

_STRUCTURE = frozenset(
    {"type", "role", "name", "namespace", "status", "phase", "detail", "media_type", "ttl", "format"}
    | {"id", "call_id", "tool_use_id", "tool_call_id", "file_id"}
    | {"signature", "thought_signature", "encrypted_content", "encrypted_index"}
)
_ENCODED = frozenset({"base64", "redacted_thinking", "reasoning.encrypted"})  # types whose `data` is no text
_FREE_FORM = frozenset({"input", "arguments", "args", "metadata"})
_SEALED = ("thinking", "reasoning", "reasoning.text", "compaction")
_WORDING = frozenset(
    {"system", "instructions", "content", "text"}
    | {"description", "title", "enum", "const", "default", "examples"}
)
_SHORTEST_NUMBER = 10_000


def changed(value: Any, change: Change, name: str = "", free_form: bool = False) -> Any:
    """Inside a tool's input, keys and long numbers count as text too, whatever the field is called."""
    if isinstance(value, str):
        if value.startswith("data:") and ";base64," in value[:100] and " " not in value:
            return value
        if name == "arguments" and (nested := changed_inside(value, change)) is not None:
            return nested
        return change(value, name)
    if isinstance(value, list):
        return [changed(item, change, name, free_form) for item in value]
    if isinstance(value, dict):
        if free_form:
            return {change(key, ""): changed(item, change, key, True) for key, item in value.items()}
        return {
            key: item if _is_structure(value, key) else changed(item, change, key, key in _FREE_FORM)
            for key, item in value.items()
        }
    if free_form and isinstance(value, int) and abs(value) >= _SHORTEST_NUMBER:
        return value if (text := change(str(value), name)) == str(value) else text
    return value


def unsealed(old: Any, new: Any) -> Any:
    """A changed message without the signatures that no longer fit it, and that hold its old text."""
    if old == new or not isinstance(new, dict | list):
        return new
    if isinstance(new, list):
        return list(map(unsealed, old, new))
    if new.get("type") == "compaction" and new.get("signature"):  # which the provider takes only as it was
        return {"type": "text", "text": new.get("content")}
    if new.get("type") in _SEALED:
        return {key: item for key, item in new.items() if key not in ("signature", "encrypted_content")}
    return {key: unsealed(old.get(key, item), item) for key, item in new.items()}


def changed_instructions(preamble: dict[str, Any], change: Change) -> dict[str, Any]:
    """Of a request's system prompt and tools, only the wording, so that each schema stays valid."""

    def if_worded(text: str, name: str) -> str:
        return change(text, name) if name in _WORDING else text

    # A stored prompt's variables have names of the user's choosing.
    return {
        name: changed(each, change if name == "prompt" else if_worded, name)
        for name, each in preamble.items()
    }


def instructions_in(preamble: bytes) -> bytes:
    """All that `changed_instructions` would change."""
    found: list[str] = []

    def gather(text: str, _: str) -> str:
        found.append(text)
        return text

    changed_instructions(json.loads(preamble), gather)
    return "\0".join(found).encode(errors="replace")


def changed_inside(text: str, change: Change) -> str | None:
    """For a text that is itself a JSON object or array, and stays one. None for any other."""
    if not text.lstrip().startswith(("{", "[")):
        return None
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    new = changed(value, change, free_form=True)
    return text if new == value else json.dumps(new, ensure_ascii=False)


def _is_structure(owner: dict[str, Any], key: str) -> bool:
    if key in _STRUCTURE:
        return isinstance(owner[key], str) and not (key == "name" and owner.get("role") == "user")
    return key == "data" and isinstance(kind := owner.get("type"), str) and kind in _ENCODED
