"""What a reader returns. Nothing here knows any one file format."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from refold.errors import InvalidInput

Json = dict[str, Any]


class NoReply(InvalidInput):
    """A session that ended before a model had answered."""


@dataclass(frozen=True, slots=True)
class ModelCall:
    """One call on the main branch: it was sent `messages[:position]` and answered `messages[position]`."""

    position: int
    time: float
    inputs: list[Json]  # of its tool calls, or of the action that an agent without tools wrote as text


@dataclass(frozen=True, slots=True)
class TypedText:
    """Text in `messages[position]` that a person typed, as opposed to what the host put there."""

    position: int
    text: str


@dataclass(frozen=True, slots=True)
class FailedCall:
    """A failed tool call, flagged or not, whose output is in `messages[position]`."""

    position: int
    tool: str
    input: Json
    output: str


@dataclass(frozen=True, slots=True)
class HostCompaction:
    """The host replaced `messages[:position]` by a summary."""

    position: int
    time: float | None
    summary: str | None
    tokens_before: int | None
    id: str | None = None
    mid_step: bool = False  # the agent had called a tool and had yet to act on the result
    typed_before: int = 0  # how many of the typed texts came before it; one message can span it
    kept_from: int | None = None  # the position from which the host kept the messages beside the summary
    retained: str = ""  # other earlier text that it kept


@dataclass(slots=True)
class Transcript:
    """A session's main branch, across the host's compactions. Times are seconds since the epoch.

    `messages` is a valid Anthropic history without thinking. Roles alternate, starting with the user,
    and every tool call has its result, except those of a final reply.
    """

    path: Path
    format: str
    messages: list[Json] = field(default_factory=list)
    calls: list[ModelCall] = field(default_factory=list)
    typed: list[TypedText] = field(default_factory=list)
    failures: list[FailedCall] = field(default_factory=list)
    compactions: list[HostCompaction] = field(default_factory=list)
    items: list[list[Json]] | None = None  # for each message, the Responses items that it was made from
    model: str | None = None
    system: str | None = None
    preamble_tokens: int | None = None  # of the system prompt and the tools, if both were recorded
    folder: str | None = None  # where the agent worked
    is_subagent: bool = False
    broken_lines: int = 0
