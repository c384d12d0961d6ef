"""Explicit caching, in which OpenAI writes its cache only up to the breakpoints that a request has."""

import msgspec
from msgspec.structs import replace

from refold.wire.dialect import Piece, Request, Window, field
from refold.wire.message import Json

_BREAKPOINT = "prompt_cache_breakpoint"


def with_breakpoints(request: Request, window: Window, text_type: str) -> Window:
    """The client's were folded away with their turns, so the checkpoint gets one after each of its parts."""
    if not (window.folded_length and window.extras and _caches_its_history(request)):
        return window
    pieces = list(window.pieces)
    for end in {window.checkpoint_length, window.folded_length}:
        for at in reversed(range(min(end, len(pieces)))):
            if marked := _marked(msgspec.json.decode(window.pieces[at].raw), text_type):
                pieces[at] = Piece(msgspec.json.encode(marked), pieces[at].shape)
                break
    return replace(window, pieces=pieces)


def _caches_its_history(request: Request) -> bool:
    is_explicit = field(request.fields, "prompt_cache_options", {}).get("mode") == "explicit"
    return is_explicit and any(f'"{_BREAKPOINT}"'.encode() in bytes(raw) for raw in request.history)


def _marked(message: Json, text_type: str) -> Json | None:
    """None if it has no text of a kind that takes one."""
    name = "output" if message.get("type") == "function_call_output" else "content"
    if not (content := message.get(name)) or (
        name == "content" and message.get("role") not in ("user", "tool")
    ):
        return None
    *others, last = [{"type": text_type, "text": content}] if isinstance(content, str) else content
    return {**message, name: [*others, {**last, _BREAKPOINT: {"mode": "explicit"}}]}
