"""One step of an agent's work: what it said, what it called, and what came back."""

import re
from dataclasses import dataclass
from functools import cached_property

from refold.window.activity.calls import Intent, strings_in
from refold.window.activity.outcomes import Outcome, output_of
from refold.window.activity.prose import rule_strength
from refold.wire.message import ToolCall

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{4,78}[A-Za-z0-9_]")
_LOOKS_LIKE_CODE = re.compile(r"[a-z][A-Z]|[A-Za-z]\.[A-Za-z]|[A-Za-z]-?\d|\d[A-Za-z]")
_SCANNED = 60_000


def words_in(text: str) -> str:
    """Each word that could be a name, once: a much shorter text to look names up in."""
    return " ".join(set(_NAME.findall(text)))


def names_in(text: str) -> list[str]:
    """Identifiers, file names and ids, in order of first appearance: what cannot be guessed back."""
    return list(filter(_looks_like_code, dict.fromkeys(_NAME.findall(text, 0, _SCANNED))))


def _looks_like_code(word: str) -> bool:
    if "_" in word:
        return True
    return not (word.isalpha() and word[1:].islower()) and _LOOKS_LIKE_CODE.search(word) is not None


@dataclass
class Step:
    """`position` and `ref` are the result's. A step without a call is output that came as user-role text."""

    number: int  # how many replies had been given by then
    position: int
    ref: str
    call: ToolCall | None
    call_ref: str
    intent: Intent
    result: str
    outcome: Outcome

    @property
    def file_name(self) -> str:
        return self.intent.path.rpartition("/")[2]

    @cached_property
    def output(self) -> str:
        return output_of(self.result)

    @cached_property
    def input_names(self) -> list[str]:
        return names_in("\n".join(strings_in(self.call.input)) if self.call else self.intent.headline)

    @cached_property
    def output_names(self) -> list[str]:
        return names_in(self.output)


@dataclass
class Remark:
    """Text by the agent or the user."""

    number: int
    position: int
    ref: str
    text: str
    by_user: bool = False
    closes_turn: bool = False  # the agent's last word before the user spoke
    speaker: str = ""
    answering: str = ""  # the end of the remark that a bare "yes" replied to

    @cached_property
    def names(self) -> list[str]:
        return names_in(self.text)

    @cached_property
    def rule_strength(self) -> int:
        return rule_strength(self.text)
