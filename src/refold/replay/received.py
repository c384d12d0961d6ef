"""The text of the requests that a provider receives, one after another.

This reads the wire for itself. Sharing code with the window that it measures would hide that code's mistakes.
"""

import re
from collections.abc import Iterable, Iterator

import msgspec

_RUN = re.compile(rb"[A-Za-z0-9_.-]{6,}")
_LOOKS_LIKE_CODE = re.compile(rb"_|[a-z][A-Z]|[A-Za-z]\.[A-Za-z]|[A-Za-z][0-9]|[0-9][A-Za-z]")
_LONGEST_LITERAL = 80
# Fields that the model does not read as text.
_IDENTIFIERS = frozenset({"type", "role", "id", "tool_use_id", "tool_call_id", "call_id", "status", "phase"})
_UNREAD = _IDENTIFIERS | {"cache_control", "signature", "encrypted_content", "data", "image_url"}
_NULL = msgspec.Raw(b"null")


class _Fields(msgspec.Struct):
    system: msgspec.Raw = _NULL
    instructions: msgspec.Raw = _NULL
    messages: list[msgspec.Raw] = []
    input: list[msgspec.Raw] = []


_decode_fields = msgspec.json.Decoder(_Fields).decode


class Request:
    """A request of any dialect, cut into its system prompt and its messages but not decoded."""

    def __init__(self, body: bytes) -> None:
        fields = _decode_fields(body)
        self.body = body
        self.parts = [fields.system, fields.instructions, *fields.messages, *fields.input]

    def closing_text(self) -> str:
        """The user's text that the request ends with, if it does."""
        last = msgspec.json.decode(self.parts[-1])
        content = last.get("content") if last.get("role") == "user" else ""
        return content if isinstance(content, str) else str(content[-1].get("text", ""))


def strings(value: object) -> Iterator[str]:
    """Every string in a tool's input."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from strings(inner)


def readable_text(message: object) -> bytes:
    """What the model reads in a message of any dialect, without JSON's escapes."""
    return "".join(f"{text}\n" for text in _readable(message)).encode()


def _readable(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for inner in value:
            yield from _readable(inner)
    elif isinstance(value, dict):
        for key, inner in value.items():
            if key == "input":
                yield from strings(inner)
            elif key == "arguments" and isinstance(inner, str):
                yield from _arguments(inner)
            elif key not in _UNREAD:
                yield from _readable(inner)


def _arguments(text: str) -> Iterable[str]:
    try:
        return strings(msgspec.json.decode(text))
    except msgspec.DecodeError:
        return [text]


def literals(text: bytes) -> set[bytes]:
    """The runs of 6 to 80 of `A-Za-z0-9_.-` that look like code."""
    runs = set(_RUN.findall(text))
    return {run for run in runs if len(run) <= _LONGEST_LITERAL and _LOOKS_LIKE_CODE.search(run)}


class Window:
    """The latest request's text. Moving on to the next one costs only what differs."""

    def __init__(self) -> None:
        self.text = bytearray()
        self.unchanged = 0  # how much of the text the request before began with too
        self._messages: list[msgspec.Raw] = []
        self._starts: list[int] = []
        self._texts: dict[bytes, bytes] = {}

    def receive(self, request: Request) -> None:
        messages = request.parts
        shared = 0
        for old, new in zip(self._messages, messages, strict=False):
            if old != new:
                break
            shared += 1
        if shared < len(self._starts):
            del self.text[self._starts[shared] :], self._starts[shared:]
        self.unchanged = len(self.text)
        for message in map(bytes, messages[shared:]):
            if message not in self._texts:
                self._texts[message] = readable_text(msgspec.json.decode(message))
            self._starts.append(len(self.text))
            self.text += self._texts[message]
        self._messages = messages

    def holds(self, text: bytes) -> bool:
        # What a call uses was most often seen last.
        return self.text.rfind(text) >= 0


class Watch:
    """Whether any of some texts is in a window. Ask after every request: it searches only what changed."""

    __slots__ = ("_end", "_searched", "_texts")

    def __init__(self, *texts: bytes) -> None:
        self._texts = texts
        self._end: int | None = None
        self._searched = False

    def is_in(self, window: Window) -> bool:
        if self._end is not None and self._end <= window.unchanged:
            return True
        absent_before = self._searched and self._end is None
        self._searched, self._end = True, None
        for text in self._texts:
            start = max(window.unchanged - len(text), 0) if absent_before else 0
            if (found := window.text.find(text, start)) >= 0:
                self._end = found + len(text)
                return True
        return False
