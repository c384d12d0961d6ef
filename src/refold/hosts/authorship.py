"""Who really wrote a piece of user-role text. Hosts put their own notes, summaries and tool output there."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal

from refold.hosts.host import Markers
from refold.hosts.registry import HOSTS
from refold.wire.message import Text

# A "report" is another agent's. A "note" is the host's, and matters only when it is made.
Author = Literal["person", "standing", "tool", "report", "summary", "note"]
Span = tuple[Author, str]

_OF_FRAMEWORKS = Markers(
    note_tags="refold-[a-z]{1,20}|environment_details",
    output_tags="output|observation|function_results?|tool_(?:result|response|output)",
    output=r"\[Tool result|\[[^\]\n]{1,200}\] Result:|(?:Exit code|exitcode):? -?\d{1,9}(?: \(|\n|$)"
    r"|(?:OBSERVATION|EXECUTION RESULT[^\n]{0,40}|Tool (?:result|output)):|Call id: \S{1,99}\n",
    summary="Here is a summary of the conversation to date:|<summary>",
    summary_request="Write a continuation summary that will ",
    standing_note=r"AGENTS\.md",
    quoting_note="<refold-",
    rejection="The user denied this operation",
)
_EACH_KIND = zip(_OF_FRAMEWORKS, *(host.markers for host in HOSTS), strict=True)
_ANY = Markers(*("|".join(filter(None, patterns)) for patterns in _EACH_KIND))

_ATTRIBUTES = r"(?: [^>\n]{0,500})?>"
_NOTE = re.compile(rf"^<({_ANY.note_tags}){_ATTRIBUTES}", re.MULTILINE)
_OUTPUT = re.compile(rf"<({_ANY.output_tags}){_ATTRIBUTES}(?:\n|.*?</\1>)|{_ANY.output}", re.DOTALL)
_REPORT = re.compile(rf"<(?:{_ANY.report_tags}){_ATTRIBUTES}")
_OBSERVATION = "Observation:"
_SUMMARY = re.compile(_ANY.summary)
_SUMMARY_REQUEST = re.compile(_ANY.summary_request)
_STANDING = re.compile(_ANY.standing)
_STANDING_NOTE = re.compile(_ANY.standing_note, re.IGNORECASE)
_QUOTING_NOTE = re.compile(_ANY.quoting_note)
_RELAYING_NOTE = re.compile(_ANY.relaying_note)
_LAST_NOTE_ENDS = re.compile(rf"\n</({_ANY.note_tags})>\s{{0,9}}$")
_CHATTER = re.compile(_ANY.chatter)
_REJECTION = re.compile(_ANY.rejection)
# Its heading and the label of its first turn, which may be an earlier handover.
_HANDOVER = re.compile(r"(?:\[refold\] [^\n]{1,300}+\s{1,4}\[[0-9a-f]{8}[^\]\n]{0,300}+\] )++")


def author_of(text: str, *, follows_action: bool = True) -> Author:
    """By how the text begins. People make observations too, but not in answer to an action."""
    text = text.lstrip()
    if _SUMMARY.match(text):
        return "summary"
    if _STANDING.match(text):
        return "standing"
    if _NOTE.match(text):
        stands = _STANDING_NOTE.search(text, 0, 400) and not _QUOTING_NOTE.search(text, 0, 120)
        return "standing" if stands else "note"
    if _CHATTER.match(text) or asks_for_summary(text[:1_000]):
        return "note"
    if _REPORT.match(text):
        return "report"
    return "tool" if (follows_action and text.startswith(_OBSERVATION)) or _OUTPUT.match(text) else "person"


def as_first_prompt(text: str) -> str:
    """A session that began with a handover is known by the words that the earlier one began with."""
    heading = _HANDOVER.match(text)
    return "(handover) " + re.split(r"\s\s[\[<]", text[heading.end() :], maxsplit=1)[0] if heading else text


def asks_for_summary(text: str) -> bool:
    """Whether a host is having the model compact the history."""
    return _SUMMARY_REQUEST.search(text) is not None


def is_rejection(result: str) -> bool:
    """Whether a tool's result is the host saying that the user turned the call down."""
    return _REJECTION.match(result) is not None


def split_result(result: str) -> tuple[str, list[str]]:
    """A tool's own output, and of the host's notes after it those that pass on what the user typed.

    Output can imitate such a note, so it never counts as the user's words.
    """
    end, relayed = len(result), []
    while closer := _LAST_NOTE_ENDS.search(result, max(end - 100, 0), end):
        opener = f"\n<{closer[1]}>\n"
        if (start := result.rfind(opener, 0, closer.start())) < 0:
            break
        if _RELAYING_NOTE.match(result, start + len(opener)):
            relayed.append(result[start + len(opener) : closer.start()])
        end = start - (result[start - 1 : start] == "\n")
    return result[:end], relayed[::-1]


def split_message(parts: Iterable[Text], *, follows_action: bool = True) -> Iterator[Span]:
    """Some hosts put the heading of a tool's output in one text, and the output in the next."""
    is_announced = False
    for part in parts:
        spans: list[Span] = (
            [("tool", part.text)]
            if is_announced
            else split_by_author(part.text, follows_action=follows_action)
        )
        for author, text in spans:
            yield "tool" if author == "person" and not part.typed else author, text
        is_announced = not is_announced and _is_heading(part.text)


def split_by_author(text: str, *, follows_action: bool = True) -> list[Span]:
    """Hosts also join their notes to what a person typed, in one text."""
    spans: list[Span] = []
    start = 0
    while note := _NOTE.search(text, start):
        if before := text[start : note.start()].strip():
            if author_of(before, follows_action=follows_action) != "person":
                break  # output can imitate a note, and all that follows is still output
            spans.append(("person", before))
        start = _end_of(note)
        spans.append((author_of(text[note.start() : start]), text[note.start() : start]))
    rest = text[start:].strip() if start else text
    return [*spans, (author_of(rest, follows_action=follows_action), rest)] if rest.strip() else spans


def _end_of(note: re.Match[str]) -> int:
    """What a note quotes can hold the note's closing tag, so in doubt it runs to the last one."""
    text, opener, closer = note.string, f"<{note[1]}", f"</{note[1]}>"
    end = text.find(closer, note.end())
    if end < 0:
        return len(text)
    following = text.find(closer, end + 1)
    is_stray = following >= 0 and text.find(opener, end, following) < 0
    quotes = not note[1].startswith("refold-") and _QUOTING_NOTE.search(
        text, note.start(), note.start() + 120
    )
    return (text.rfind(closer) if is_stray or quotes else end) + len(closer)


def _is_heading(text: str) -> bool:
    line = text[:300].strip()
    return len(text) < 300 and line.endswith(":") and author_of(line) == "tool"
