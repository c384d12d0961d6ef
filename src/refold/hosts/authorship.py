"""Who really wrote a piece of user-role text. Hosts put their own notes, summaries and tool output there."""

import re
from typing import Literal

Author = Literal["person", "standing", "tool", "summary"]

_NOTE_TAGS = "system-reminder|local-command-caveat|ide_[a-z_]+|user-prompt-submit-hook|refold-[a-z]+"
_OUTPUT_TAGS = (
    "local-command-std(?:out|err)|bash-std(?:out|err)|task-notification|turn_aborted|subagent_notification"
    "|teammate-message|user_shell_command|returncode|output|observation|function_results?"
    "|tool_(?:result|response|output|use_error)"
)
_NOTE = re.compile(rf"^<({_NOTE_TAGS})(?: [^>\n]*)?>(?:.*?</\1>|.*)", re.DOTALL | re.MULTILINE)
_OUTPUT = re.compile(
    rf"<({_OUTPUT_TAGS})(?: [^>\n]*)?>(?:\n|.*?</\1>)|\[Request interrupted by user|\[Tool result"
    r"|\[[^\]\n]{1,200}\] Result:|(?:OBSERVATION|EXECUTION RESULT[^\n]{0,40}|Tool (?:result|output)):"
    r"|(?:Exit code|exitcode):? -?\d+(?: \(|\n|$)",
    re.DOTALL,
)
_OBSERVATION = "Observation:"
_SUMMARY = re.compile(
    r"This session is being continued from a previous conversation"
    r"|Another language model started to solve this problem"
    r"|The conversation history before this point was compacted"
    r"|Here is a summary of the conversation to date:"
    r"|<summary>"
)
_SUMMARY_REQUEST = re.compile(
    r"Your task is to create a detailed summary of (?:the|this) "
    r"|You are performing a CONTEXT CHECKPOINT COMPACTION"
    r"|Write a continuation summary that will |Create a structured context checkpoint summary"
)
_STANDING = re.compile(
    r"# AGENTS\.md instructions|Base directory for this skill:"
    r"|<(?:environment_context|user_instructions|skill)>"
)
_STANDING_REMINDER = re.compile(
    r"claudeMd|CLAUDE\.md|AGENTS\.md|\b(?:plan|auto) mode\b|skills? (?:are|is|were) (?:available|invoked)"
    r"|deferred tools|MCP Server Instructions|output style|hook additional context|# Environment",
    re.IGNORECASE,
)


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
