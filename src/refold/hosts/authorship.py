"""Who really wrote a piece of user-role text. Hosts put their own notes, summaries and tool output there."""

import re
from typing import Literal

from refold.hosts.host import Markers
from refold.hosts.registry import HOSTS

Author = Literal["person", "standing", "tool", "summary"]

_OF_FRAMEWORKS = Markers(
    note_tags="refold-[a-z]+",
    output_tags="output|observation|function_results?|tool_(?:result|response|output)",
    output=r"\[Tool result|\[[^\]\n]{1,200}\] Result:|(?:Exit code|exitcode):? -?\d+(?: \(|\n|$)"
    r"|(?:OBSERVATION|EXECUTION RESULT[^\n]{0,40}|Tool (?:result|output)):",
    summary="Here is a summary of the conversation to date:|<summary>",
    summary_request="Write a continuation summary that will ",
    standing_note=r"AGENTS\.md",
)
_EACH_KIND = zip(_OF_FRAMEWORKS, *(host.markers for host in HOSTS), strict=True)
_ANY = Markers(*("|".join(filter(None, patterns)) for patterns in _EACH_KIND))

_NOTE = re.compile(rf"^<({_ANY.note_tags})(?: [^>\n]*)?>(?:.*?</\1>|.*)", re.DOTALL | re.MULTILINE)
_OUTPUT = re.compile(rf"<({_ANY.output_tags})(?: [^>\n]*)?>(?:\n|.*?</\1>)|{_ANY.output}", re.DOTALL)
_OBSERVATION = "Observation:"
_SUMMARY = re.compile(_ANY.summary)
_SUMMARY_REQUEST = re.compile(_ANY.summary_request)
_STANDING = re.compile(_ANY.standing)
_STANDING_REMINDER = re.compile(_ANY.standing_note, re.IGNORECASE)


def author_of(text: str, *, follows_action: bool = True) -> Author:
    """The author in which a text begins. People make observations too, but not in answer to an action."""
    text = text.lstrip()
    if _SUMMARY.match(text):
        return "summary"
    if _STANDING.match(text):
        return "standing"
    if _NOTE.match(text[:200]):
        return "standing" if _STANDING_REMINDER.search(text, 0, 400) else "tool"
    observed = text.startswith(_OBSERVATION) and follows_action
    return "tool" if observed or _OUTPUT.match(text) or asks_for_summary(text[:1_000]) else "person"


def asks_for_summary(text: str) -> bool:
    """Whether a host is having the model compact the history."""
    return _SUMMARY_REQUEST.search(text) is not None


def split_by_author(text: str, *, follows_action: bool = True) -> list[tuple[Author, str]]:
    """Hosts also join their notes to what a person typed, in one text."""
    spans: list[tuple[Author, str]] = []
    start = 0
    for note in _NOTE.finditer(text) if "<" in text else ():
        if before := text[start : note.start()].strip():
            if author_of(before, follows_action=follows_action) != "person":
                break  # output can imitate a note, and all that follows is still output
            spans.append(("person", before))
        spans.append((author_of(note[0]), note[0]))
        start = note.end()
    rest = text[start:].strip() if start else text
    return [*spans, (author_of(rest, follows_action=follows_action), rest)] if rest.strip() else spans
