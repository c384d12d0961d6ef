"""Changing the text of a Responses item while it stays valid for its kind."""

from collections.abc import Mapping
from typing import Any

from refold.wire.message import Json
from refold.wire.openai import content
from refold.wire.openai.content import Change
from refold.wire.openai.items import CONTENT_OUTPUTS, kind_of

_TEXT_FIELDS = ("input", "action", "actions", "operation", "code", "queries", "revised_prompt", "reason")
_TEXT_FIELDS_OF_OUTCOMES = ("output", "outputs", "result", "results", "error")
_STRUCTURE = frozenset({"type", "id", "file_id", "button", "keys", "image_url", "audio_url", "detail"})

# A computer call's output has to be a screenshot, so one blank pixel stands in for it.
_PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGP4DwABAQEAsTj2FAAAAABJRU5ErkJggg=="
_BLANK_SCREENSHOT = {"type": "computer_screenshot", "image_url": f"data:image/png;base64,{_PIXEL}"}


def rewrite(item: Json, change: Change, attachments: bool) -> Json:
    kind = kind_of(item)
    if kind in ("message", "reasoning") or kind in CONTENT_OUTPUTS:
        text_type = "output_text" if item.get("role") == "assistant" else "input_text"
        return item | {
            name: _rewrite_content(item[name], change, attachments, text_type)
            for name in ("content", "summary", "output")
            if name in item
        }
    if kind == "computer_call_output":
        return item if attachments else {**item, "output": _BLANK_SCREENSHOT}
    if kind == "image_generation_call":
        prompt = {name: change(item[name]) for name in ("revised_prompt",) if item.get(name)}
        return item | prompt | ({} if attachments else {"result": None})
    if kind == "clock_call_output":  # a timestamp
        return item
    if "arguments" in item:
        item = content.rewrite_arguments(item, change)
    names = (*_TEXT_FIELDS, *_TEXT_FIELDS_OF_OUTCOMES, "content")
    return item | {name: _rewrite_value(item[name], change) for name in names if item.get(name)}


def with_results(item: Json, texts: Mapping[str, str]) -> Json:
    """An output of a fixed structure, such as a shell's, stays as it is."""
    call_id = item.get("call_id", "")
    if call_id not in texts or kind_of(item) not in CONTENT_OUTPUTS or isinstance(item.get("output"), dict):
        return item
    result = content.read_result(call_id, item.get("output"))
    return {**item, "output": content.with_text(result, texts[call_id], "input_text")}


def _rewrite_content(value: Any, change: Change, attachments: bool, text_type: str) -> Any:
    if isinstance(value, dict):
        return _rewrite_value(value, change)
    return content.rewrite_content(value, change, attachments, text_type)


def _rewrite_value(value: Any, change: Change) -> Any:
    if isinstance(value, dict):
        return {
            key: item if key in _STRUCTURE else _rewrite_value(item, change) for key, item in value.items()
        }
    if isinstance(value, list):
        return [_rewrite_value(item, change) for item in value]
    return change(value) if value and isinstance(value, str) else value
