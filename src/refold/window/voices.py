"""Who really wrote a piece of user-role text. Hosts put their own notes, summaries and tool output there."""

import re
from typing import Literal

Voice = Literal["person", "standing", "tool", "summary"]

_HOST_TAGS = (
    "system-reminder|local-command-[a-z]+|bash-std(?:out|err)|task-notification|turn_aborted|ide_[a-z_]+"
    "|user-prompt-submit-hook|subagent_notification|teammate-message|user_shell_command|refold-[a-z]+"
    "|returncode|output|observation|tool_(?:result|response|output|use_error)|function_results?"
    "|environment_context|user_instructions|skill|documents?|search_results?"
)
_HOST_SPAN = re.compile(rf"^<({_HOST_TAGS})(?: [^>\n]*)?>(?:.*?</\1>|.*)", re.DOTALL | re.MULTILINE)
_SUMMARY = re.compile(
    r"This session is being continued from a previous conversation"
    r"|Another language model started to solve this problem"
    r"|The conversation history before this point was compacted"
    r"|Here is a summary of the conversation to date"
    r"|<summary>"
)
_STANDING = re.compile(
    r"# AGENTS\.md instructions|Base directory for this skill:|<(?:environment_context|user_instructions|skill)>"
)
_STANDING_REMINDER = re.compile(
    r"claudeMd|CLAUDE\.md|AGENTS\.md|\b(?:plan|auto) mode\b|skills? (?:are|is|were) (?:available|invoked)"
    r"|deferred tools|MCP Server Instructions|output style|hook additional context|# Environment",
    re.IGNORECASE,
)
_TOOL = re.compile(
    rf"<(?:{_HOST_TAGS})[ >]|\[Request interrupted by user|\[Tool result|\[[\w. -]+\] Result:"
    r"|(?:Observation|OBSERVATION|EXECUTION RESULT|Tool (?:result|output)|Exit code|exitcode)\b[^\n]{0,30}?(?::|\d)"
)


def voice_of(text: str) -> Voice:
    text = text.lstrip()
    if _SUMMARY.match(text):
        return "summary"
    if _STANDING.match(text):
        return "standing"
    if text.startswith("<system-reminder>") and _STANDING_REMINDER.search(text, 0, 400):
        return "standing"
    return "tool" if _TOOL.match(text) else "person"


def split_voices(text: str) -> list[tuple[Voice, str]]:
    """Hosts also join their notes to what a person typed, in one text."""
    voice = voice_of(text)
    if "<" not in text or voice == "summary" or (voice != "person" and not text.lstrip().startswith("<")):
        return [(voice, text)]
    spans, start = [], 0
    for found in _HOST_SPAN.finditer(text):
        spans += [text[start : found.start()], found[0]]
        start = found.end()
    if not spans:
        return [(voice, text)]
    if voice == "tool" and not text.lstrip().startswith(_NOTES_BESIDE_A_PERSON):
        return [(voice, text)]  # output can close its own tag, and what follows is still output
    return [(voice_of(span), span.strip()) for span in [*spans, text[start:]] if span.strip()]


_NOTES_BESIDE_A_PERSON = ("<system-reminder>", "<ide_", "<local-command-caveat>", "<document")
