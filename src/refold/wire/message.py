"""A message as the rest of refold reads it, whatever dialect it came in. It is never sent."""

from typing import Any, Literal, TypeVar

import msgspec

Json = dict[str, Any]
Role = Literal["user", "assistant", "system"]
# A field of an imported text block. It is no part of the message's identity.
NOT_TYPED = "refold_not_typed"


class Text(msgspec.Struct, frozen=True):
    text: str
    typed: bool = True  # false where a host's log says that no person typed it


class Thinking(msgspec.Struct, frozen=True):
    text: str
    signature: str


class Attachment(msgspec.Struct, frozen=True):
    """An image or a document, in its dialect's own form."""

    kind: Literal["image", "document"]
    block: Json
    text: str = ""


class ToolCall(msgspec.Struct, frozen=True):
    id: str
    name: str
    input: Any
    by_server: bool = False


class Result(msgspec.Struct, frozen=True):
    call_id: str
    text: str
    failed: bool = False
    running: bool = False
    by_server: bool = False
    attachments: tuple[Attachment, ...] = ()
    loaded_tools: tuple[Json, ...] = ()


class Summary(msgspec.Struct, frozen=True):
    """A provider's own compaction. `text` is empty where it is opaque."""

    text: str
    block: Json


class Other(msgspec.Struct, frozen=True):
    block: Json


Part = Text | Thinking | Attachment | ToolCall | Result | Summary | Other
P = TypeVar("P", bound=Part)


class Message(msgspec.Struct, frozen=True):
    """Tool results have the role `user`, and developer messages the role `system`."""

    role: Role
    parts: tuple[Part, ...]
    expires: bool = False
    speaker: str = ""  # where several people share the role

    def of(self, kind: type[P]) -> list[P]:
        return [part for part in self.parts if isinstance(part, kind)]

    @property
    def attachments(self) -> list[Attachment]:
        return self.of(Attachment) + [item for result in self.of(Result) for item in result.attachments]

    @property
    def text(self) -> str:
        """Everything readable but the thinking."""
        return "\n".join(filter(None, map(part_text, self.parts)))


class ToolSpec(msgspec.Struct, frozen=True):
    name: str
    description: str
    schema: Json


def part_text(part: Part) -> str:
    match part:
        case Text() | Summary():
            return part.text
        case Result():
            return "\n".join(filter(None, [part.text, *map(part_text, part.attachments)]))
        case Attachment():
            return part.text or f"[{part.kind}]"
        case ToolCall():
            return f"{part.name}({input_text(part.input)})"
        case Thinking():
            return ""
        case Other():
            return msgspec.json.encode(part.block).decode()


def input_text(value: Any) -> str:
    """A call's input with its strings unescaped, so that they can be read and searched as they are."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        return ", ".join(f"{key}={_nested_text(item)}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(_nested_text, value))
    return msgspec.json.encode(value).decode()


def _nested_text(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{input_text(value)}}}"
    if isinstance(value, list):
        return f"[{input_text(value)}]"
    return input_text(value)
