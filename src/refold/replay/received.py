"""The text of the requests that a provider receives, one after another.

This reads the wire for itself. Sharing code with the window that it measures would hide that code's mistakes.
"""

import msgspec

from refold.reports.readable import readable_text

_NULL = msgspec.Raw(b"null")


class _Fields(msgspec.Struct):
    system: msgspec.Raw = _NULL
    instructions: msgspec.Raw = _NULL
    messages: list[msgspec.Raw] = []
    input: list[msgspec.Raw] = []


_decode_fields = msgspec.json.Decoder(_Fields).decode


class ReceivedRequest:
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


class ReceivedText:
    """The latest request's text. Moving on to the next one costs only what differs."""

    def __init__(self) -> None:
        self.text = bytearray()
        self.unchanged = 0  # how much of the text the request before began with too
        self._messages: list[msgspec.Raw] = []
        self._starts: list[int] = []
        self._texts: dict[bytes, bytes] = {}

    def receive(self, request: ReceivedRequest) -> None:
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

    def is_in(self, window: ReceivedText) -> bool:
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
