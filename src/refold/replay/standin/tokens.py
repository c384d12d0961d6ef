"""The stand-in's tokenizer: three characters a token, over what a model would read."""

import base64
import math
import re
import struct
from typing import Any

import msgspec

from refold.replay.standin.script import Json

CHARACTERS_PER_TOKEN = 3
IMAGE_PATCH = 28
MAX_IMAGE_TOKENS = 4784
UNMEASURED_PAGE_TOKENS = 1600

_PROMPT_FIELDS = ("tools", "system", "instructions", "messages", "input")
_UNREAD_FIELDS = frozenset(
    """type role id tool_use_id tool_call_id call_id caller status phase media_type signature cache_control
    prompt_cache_breakpoint encrypted_content encrypted_index clear_at output_config annotations
    logprobs""".split()  # noqa: SIM905
)
_IMAGES = ("image", "image_url", "input_image", "computer_screenshot")
_JPEG_FRAME = re.compile(rb"\xff[\xc0-\xc2]\x00[\x0b\x11\x14]\x08(....)", re.DOTALL)
_PDF_PAGE = re.compile(rb"/Type\s*/Page\b")


def count_tokens(value: Any) -> int:
    """The tokens in a string, a block, a message, a list of them or a whole request body, in any dialect."""
    if isinstance(value, str):
        return -(-len(value) // CHARACTERS_PER_TOKEN)
    if isinstance(value, list | tuple):
        return sum(map(count_tokens, value))
    if not isinstance(value, dict):
        return 0
    kind = str(value.get("type", ""))
    if not kind and "role" not in value and ("messages" in value or "model" in value):
        return sum(count_tokens(value.get(name)) for name in _PROMPT_FIELDS)
    if kind in _IMAGES:
        return _image_tokens(value)
    if pages := count_pages(value):
        return pages * UNMEASURED_PAGE_TOKENS
    if kind == "redacted_thinking":
        return 0
    if kind == "compaction" and "content" not in value:
        return count_tokens(_decode(value.get("encrypted_content")).decode(errors="replace"))
    if kind.endswith("tool_use"):
        return count_tokens([value.get("name"), as_json_text(value.get("input"))])
    return sum(
        count_tokens(as_json_text(item) if name in ("input_schema", "parameters") else item)
        for name, item in value.items()
        if name not in _UNREAD_FIELDS
    )


def count_pages(block: Json) -> int:
    """How much of the limit on images and PDF pages one block uses."""
    kind, source = block.get("type"), block.get("source")
    if kind in _IMAGES:
        return 1
    if kind in ("file", "input_file") or (
        kind == "document" and isinstance(source, dict) and source.get("type") not in ("text", "content")
    ):
        return max(1, len(_PDF_PAGE.findall(_attachment(block))))
    return 0


def as_json_text(value: Any) -> str:
    """A tool's input as a model would write it. A string is taken to be written already."""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def image_sides(block: Json) -> tuple[int, ...]:
    """Empty for what is no image, or one that cannot be measured."""
    data = _attachment(block) if block.get("type") in _IMAGES else b""
    if data.startswith(b"\x89PNG") and len(data) >= 24:
        return struct.unpack(">II", data[16:24])
    if data.startswith(b"GIF8") and len(data) >= 10:
        return struct.unpack("<HH", data[6:10])
    if data.startswith(b"\xff\xd8") and (frames := _JPEG_FRAME.findall(data)):
        return struct.unpack(">HH", frames[-1])  # an earlier frame is a thumbnail
    return ()


def _image_tokens(block: Json) -> int:
    if not (sides := image_sides(block)):
        return UNMEASURED_PAGE_TOKENS
    return min(MAX_IMAGE_TOKENS, math.prod(math.ceil(side / IMAGE_PATCH) for side in sides))


def _attachment(block: Json) -> bytes:
    holder = block.get("source") or block.get("image_url") or block.get("file") or block
    if isinstance(holder, dict):
        holder = holder.get("data") or holder.get("url") or holder.get("file_data")
    return _decode(holder.rpartition("base64,")[2] if isinstance(holder, str) else None)


def _decode(text: Any) -> bytes:
    try:
        return base64.urlsafe_b64decode(text)
    except (TypeError, ValueError):
        return b""
