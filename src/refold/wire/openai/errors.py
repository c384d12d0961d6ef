"""Error bodies: recognising an overflow in the many ways that servers report one, and writing our own."""

import re
from typing import Any

import msgspec

from refold.wire.dialect import Refusal
from refold.wire.message import Json

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_TOO_LONG = re.compile(
    r"context_length_exceeded|exceed_context_size_error|ContextWindowExceeded|prompt is too long"
    r"|maximum (?:context|model|prompt) length|context length is only"
    r"|exceeds? the (?:available |model's )?context|(?:longer|greater) than the (?:model's )?context length"
    r"|input tokens exceed the configured limit|prompt too long|input is too long"
    r"|reduce the length of the messages"
    r"|exceeds the maximum (?:number of tokens|allowed input)|token count of \d+ exceeds|exceed context limit"
    r"|context window exceeds limit|exceeded model token limit|range of input length",
    re.IGNORECASE,
)
_TOO_LARGE = re.compile(
    r"string_above_max_length|array_above_max_length|too many images|maximum number of images"
    r"|at most \d+ image",
    re.IGNORECASE,
)
_TOO_MANY_LARGE_IMAGES = "many-image requests"
_MOST_LARGE_IMAGES = 20
_STALE_THINKING = ("bound to a different conversation", "block_binding")
# In order of preference: the count of the input alone comes before one that includes the output.
_TOKENS = (
    r"(\d{1,12}) (?:tokens )?(?:in|from) (?:the|your) (?:input )?(?:messages|prompt)",
    r"(\d{1,12}) input tokens",
    r"(?:resulted in|you requested(?: about)?|request contains|too long:) (\d+) tokens",
    r"(?:prompt|input|request) \((?:length )?(\d+)",
    r"(?:token count (?:of |\()|Input length |Prompt contains )(\d+)",
)
_LIMITS = (
    r"(?:configured limit|(?:context|model|prompt) length) (?:of|is)(?: only)? (\d+)",
    r"context (?:length|size) \((\d+)",
    r"tokens > (\d+)",
    r"(?:tokens allowed \(|input length of |exceeds the limit of |token limit: |should be \[1, )(\d+)",
    r"model with (\d+) maximum",
)


def refusal(status: int, content: bytes) -> Refusal | None:
    if status == 413:
        return Refusal("too_large")
    if status not in (200, 400, 422, 500):
        return None
    error = error_in(status, content)
    text = " ".join(str(error.get(name) or "") for name in ("code", "type", "message"))
    if _TOO_LONG.search(text):
        text = re.sub(r"(?<=\d),(?=\d{3})", "", text)
        tokens = _number(error.get("n_prompt_tokens"), _TOKENS, text)
        return Refusal("too_long", tokens, _number(error.get("n_ctx"), _LIMITS, text))
    if _TOO_MANY_LARGE_IMAGES in text:
        return Refusal("too_many_images", limit=_MOST_LARGE_IMAGES)
    if any(words in text for words in _STALE_THINKING):
        return Refusal("stale_thinking")
    return Refusal("too_large") if _TOO_LARGE.search(text) else None


def error_in(status: int, content: bytes) -> Json:
    """A success quotes the prompt and the reply, so only its error field counts."""
    return _stream_error(_decode(content)) if status == 200 else read_error(content)


def error_body(status: int, message: str) -> bytes:
    kind = _TYPES.get(status, "invalid_request_error" if status < 500 else "server_error")
    return msgspec.json.encode({"error": {"message": message, "type": kind, "param": None, "code": None}})


def read_error(content: bytes) -> Json:
    """The error object of a failed response, which always has a message, whatever the body was."""
    body = _decode(content)
    error = _as_object(body.get("error")) or body
    if isinstance(error.get("message"), str):
        return error
    return {"type": "server_error", "message": content[:2000].decode(errors="replace")}


def _stream_error(event: Json) -> Json:
    response = event.get("response")
    error = _as_object((response if isinstance(response, dict) else event).get("error"))
    return error or (event if event.get("type") == "error" else {})


def _as_object(error: Any) -> Json:
    return {"message": error} if isinstance(error, str) else error if isinstance(error, dict) else {}


def _decode(content: bytes) -> Json:
    try:
        body = msgspec.json.decode(content, type=Json | tuple[Json])  # Gemini wraps an error in an array
    except (ValueError, RecursionError):
        return {}
    return body if isinstance(body, dict) else dict(body[0])


def _number(stated: Any, patterns: tuple[str, ...], text: str) -> int | None:
    if isinstance(stated, int):
        return stated
    return next((int(found[1]) for pattern in patterns if (found := re.search(pattern, text))), None)
