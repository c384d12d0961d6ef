"""The lines of a Claude Code session, and the tree that they form.

Each reader adds the fields that it alone needs, since what is not declared is not decoded.
"""

import re
from typing import TypeVar

import msgspec

from refold.hosts.logs.history import blocks_of
from refold.hosts.logs.lines import branch_ending_at
from refold.hosts.logs.usage import Count

_LINE_BEFORE = "the line before"  # no line has this id
_SYNTHETIC = "<synthetic>"  # the model of a local error, which was not a call
_HOST_TEXT = re.compile(
    r"\s*(<(command-|local-command-|task-notification|system-reminder|bash-std|ide_|teammate-message)"
    r"|\[Request interrupted|Caveat: The messages below)"
)


class _Segment(msgspec.Struct, rename="camel", gc=False):
    head_uuid: str | None = None


class CompactMetadata(msgspec.Struct, rename="camel", gc=False):
    pre_tokens: Count | None = None
    trigger: str | None = None
    preserved_segment: _Segment | None = None


class ClaudeMessage(msgspec.Struct, gc=False):
    id: str | None = None
    model: str | None = None


class ClaudeLine(msgspec.Struct, rename="camel", gc=False):
    type: str
    subtype: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = _LINE_BEFORE
    logical_parent_uuid: str | None = None
    timestamp: str | float | None = None
    is_sidechain: bool | None = None
    is_compact_summary: bool | None = None
    compact_metadata: CompactMetadata | None = None
    message: ClaudeMessage | None = None

    @property
    def is_response(self) -> bool:
        return self.type == "assistant" and not (self.message and self.message.model == _SYNTHETIC)


Line = TypeVar("Line", bound=ClaudeLine)


def typed_texts(content: object) -> list[str]:
    texts = (block["text"] for block in blocks_of(content) if block["type"] == "text")
    return [text for text in texts if not _HOST_TEXT.match(text)]


def main_branch(lines: list[Line]) -> list[Line]:
    # A subagent's own file holds nothing but its sidechain.
    own = [line for line in lines if not line.is_sidechain] or lines
    last = next((index for index in reversed(range(len(own))) if _is_spoken(own[index])), -1)
    links = [
        (line.uuid, line.parent_uuid)
        if line.subtype != "compact_boundary"
        else (line.uuid, line.logical_parent_uuid or _LINE_BEFORE)
        for line in own
    ]
    return [own[index] for index in branch_ending_at(last, links)]


def _is_spoken(line: ClaudeLine) -> bool:
    return line.type in ("user", "assistant") or line.subtype == "compact_boundary"
