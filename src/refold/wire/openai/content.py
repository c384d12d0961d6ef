"""Content parts and call arguments, which both APIs spell almost alike."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import msgspec

from refold.wire.dialect import map_strings
from refold.wire.message import Attachment, Json, Other, Part, Result, Text, part_text

Change = Callable[[str], str]

_TEXTS = frozenset({"text", "input_text", "output_text", "summary_text", "reasoning_text", "refusal"})
_IMAGES = frozenset({"image_url", "input_image"})
_DOCUMENTS = frozenset({"file", "input_file", "input_audio", "input_video", "video_url"})
_CACHE_MARKERS = frozenset({"prompt_cache_breakpoint", "cache_control"})


def parts_of(content: Any) -> list[Json]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    if content is not None and not isinstance(content, list):
        raise TypeError("content must be a string or a list of parts")
    return content or []


def _text_field(part: Json) -> str:
    return "refusal" if part["type"] == "refusal" else "text"


def read_part(part: Json) -> Part:
    kind = part["type"]
    if kind in _TEXTS:
        return Text(part[_text_field(part)] or "")
    if kind in _IMAGES or kind in _DOCUMENTS:
        return Attachment("image" if kind in _IMAGES else "document", plain(part))
    return Other(part)


def read_content(content: Any) -> list[Part]:
    return [read_part(part) for part in parts_of(content)]


def read_result(call_id: str, content: Any) -> Result:
    parts = read_content(content)
    text = "\n".join(part_text(part) for part in parts if not isinstance(part, Attachment))
    return Result(call_id, text, attachments=tuple(part for part in parts if isinstance(part, Attachment)))


def with_text(result: Result, text: str, text_type: str) -> Any:
    """A result's content, with this text and its attachments."""
    blocks = [attachment.block for attachment in result.attachments]
    return [{"type": text_type, "text": text}, *blocks] if blocks else text


def read_arguments(arguments: Any) -> Any:
    """An object where the model wrote one, and otherwise the text as it is."""
    if not isinstance(arguments, str):
        return {} if arguments is None else arguments
    try:
        return msgspec.json.decode(arguments.strip() or "{}", type=dict)
    except (ValueError, RecursionError):
        return arguments


def write_arguments(arguments: Any) -> str:
    return arguments if isinstance(arguments, str) else msgspec.json.encode(arguments).decode()


def write_content(parts: Sequence[Text | Attachment], text_type: str, attachments: Collection[str]) -> Any:
    """Texts alone make a string, which every server takes. Another API's attachment is only named."""
    if all(isinstance(part, Text) for part in parts):
        return "\n\n".join(map(part_text, parts))
    return [
        part.block
        if isinstance(part, Attachment) and part.block.get("type") in attachments
        else {"type": text_type, "text": part_text(part)}
        for part in parts
    ]


def appended(content: Any, text: str, text_type: str) -> Any:
    """The same whether a text came as a string or as a part: clients change that as their marker moves."""
    if isinstance(content, str):
        return f"{content}\n\n{text}"
    parts = parts_of(content)
    if parts and parts[-1]["type"] == text_type:
        return [*parts[:-1], {**parts[-1], "text": appended(parts[-1]["text"] or "", text, text_type)}]
    return [*parts, {"type": text_type, "text": text}]


def plain(value: Any, without: Collection[str] = ()) -> Any:
    """Without nulls and cache markers, at any depth."""
    if isinstance(value, list):
        return [plain(item, without) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: plain(item, without)
        for key, item in value.items()
        if item is not None and key not in _CACHE_MARKERS and key not in without
    }


def content_essence(content: Any) -> list[Any]:
    return [part[_text_field(part)] if part["type"] in _TEXTS else plain(part) for part in parts_of(content)]


def reply_essence(parts: Sequence[Part]) -> list[Any]:
    """Clients echo a reply's text loosely: they join its parts, trim it and drop its annotations."""
    text = "".join(part.text for part in parts if isinstance(part, Text))
    blocks = [plain(part.block) for part in parts if isinstance(part, Attachment | Other)]
    return [
        "assistant",
        "".join(text.split()),
        [block for block in blocks if "thinking" not in block["type"]],
    ]


def arguments_essence(value: Any) -> Any:
    """A client written in JavaScript gives 1.0 back as 1."""
    if isinstance(value, dict):
        return {key: arguments_essence(item) for key, item in value.items()}
    if isinstance(value, list):
        return [arguments_essence(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def rewrite_content(content: Any, change: Change, attachments: bool, text_type: str) -> Any:
    if not content:
        return content
    if isinstance(content, str):
        return change(content)
    return [_rewrite_part(part, change, attachments, text_type) for part in content]


def _rewrite_part(block: Json, change: Change, attachments: bool, text_type: str) -> Json:
    part = read_part(block)
    if isinstance(part, Attachment) and not attachments:
        return {"type": text_type, "text": change(f"[{part.kind} left out]")}
    if isinstance(part, Text) and (text := change(part.text)) != part.text:
        # These point into the old text, and spell it out.
        emptied: Json = {name: [] for name in ("annotations", "logprobs") if name in block}
        kept = {key: value for key, value in block.items() if key != "parsed"}
        return {**kept, **emptied, _text_field(block): text}
    return block


def rewrite_arguments(holder: Json, change: Change) -> Json:
    """Arguments stay valid JSON, and keep their bytes unless a string in them changes."""
    before = read_arguments(holder.get("arguments"))
    after = map_strings(before, change)
    if after == before:
        return holder
    kept = {key: value for key, value in holder.items() if key != "parsed_arguments"}
    return {**kept, "arguments": write_arguments(after) if isinstance(holder["arguments"], str) else after}
