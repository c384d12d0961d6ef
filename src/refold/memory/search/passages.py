"""Cutting a message into the short spans that are indexed and returned."""

import re
from collections.abc import Container, Iterator
from typing import Literal

import msgspec

from refold.hosts.authorship import Author, split_message
from refold.wire.message import (
    Attachment,
    Json,
    Message,
    Other,
    Part,
    Result,
    Summary,
    Text,
    ToolCall,
    part_text,
)

Source = Literal["user", "assistant", "tool", "system", "host"]  # a host also writes in the user's role
Kind = Source | Literal["call"]

PROSE = ("user", "assistant")
PASSAGE_LENGTH = 400

# From the best place to cut to the worst.
_BREAKS = (("\n\n",), ("\n",), (". ", "? ", "! ", "。"), (" ", "\t"), tuple(',;)]}>"、，'))
_SPEAKER_PREFIX = re.compile(r"(?:\[[^\]\n]{1,40}\] )?(\w[\w.'-]{0,30}(?: \w[\w.'-]{0,30}){0,2}): ")
_LONGEST_NAME = 64
_SOURCES: dict[Author, Source] = {"person": "user", "tool": "tool", "report": "tool"}


class PassageSpan(msgspec.Struct, frozen=True, gc=False):
    start: int
    stop: int
    kind: Kind
    call: str | None  # the id of the call that this opens or answers


def is_own_tool(name: str) -> bool:
    return "refold_" in name


def source_of(author: Author) -> Source:
    return _SOURCES.get(author, "host")


def spans(message: Message, own_calls: Container[str]) -> Iterator[PassageSpan]:
    """Spans of `message.text`, without refold's own calls or the results of `own_calls`."""
    offset = 0
    for part in message.parts:
        if text := part_text(part):
            for first, piece, kind in _pieces(message, part, text) if _is_searchable(part, own_calls) else ():
                at = offset + first
                for start, stop in split(piece):
                    yield PassageSpan(at + start, at + stop, kind, _call_id(part, start))
            offset += len(text) + 1


def split(text: str) -> Iterator[tuple[int, int]]:
    """Consecutive ranges of at most `PASSAGE_LENGTH` characters."""
    start = 0
    while start < len(text):
        stop = _next_cut(text, start)
        yield start, stop
        start = stop


def speaker(original: Json, message: Message) -> str:
    """The message's `name`, or else a name that it opens with, as in "Ann: hello"."""
    if message.of(Result):
        return ""
    if isinstance(name := original.get("name"), str):
        return name[:_LONGEST_NAME]
    match = _SPEAKER_PREFIX.match(message.text)
    return match[1] if match and not any(word[0].islower() for word in match[1].split()) else ""


def _pieces(message: Message, part: Part, text: str) -> Iterator[tuple[int, str, Kind]]:
    """A part's text, cut where its author changes, each piece with its start."""
    if message.role != "user" or not isinstance(part, Text):
        yield 0, text, _kind(message, part)
        return
    start = 0
    for author, piece in split_message([part]):
        start = text.index(piece, start)
        yield start, piece, source_of(author)
        start += len(piece)


def _next_cut(text: str, start: int) -> int:
    remaining = len(text) - start
    if remaining <= PASSAGE_LENGTH:
        return len(text)
    shortest = PASSAGE_LENGTH // 4
    earliest, latest = start + shortest, start + min(PASSAGE_LENGTH, remaining - shortest)
    for marks in _BREAKS:
        cuts = [found + len(mark) for mark in marks if (found := text.rfind(mark, earliest, latest)) >= 0]
        if cuts:
            return max(cuts)
    return latest


def _is_searchable(part: Part, own_calls: Container[str]) -> bool:
    match part:
        case ToolCall():
            return not is_own_tool(part.name)
        case Result():
            return part.call_id not in own_calls
        case Attachment():
            return bool(part.text)
        case Other():
            return "encrypted_content" not in part.block
        case _:
            return True


def _call_id(part: Part, start: int) -> str | None:
    if isinstance(part, Result):
        return part.call_id
    return part.id if isinstance(part, ToolCall) and start == 0 else None


def _kind(message: Message, part: Part) -> Kind:
    if isinstance(part, ToolCall):
        return "call"
    if isinstance(part, Result):
        return "tool"
    return "assistant" if isinstance(part, Summary) else message.role
