"""The two things that a session is made of: something said, and a call with what came back."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from msgspec.structs import replace

from refold.window.activity.calls import Intent, strings_in
from refold.window.activity.names import names_in
from refold.window.activity.outcomes import Outcome
from refold.wire.dialect import map_strings
from refold.wire.message import ToolCall

# The agent makes a "remark" between calls, and gives an "answer" when it stops. A "report" is another
# agent's, a "notice" the host's, and a "summary" the host's of still earlier turns. "relayed" is
# what a host says, inside a tool's result, that the user typed.
UtteranceKind = Literal["user", "answer", "remark", "report", "notice", "summary", "relayed"]

_KEPT_OF_OLD = 600  # characters


@dataclass
class Utterance:
    number: int  # how many replies had been given by then
    position: int
    ref: str
    kind: UtteranceKind
    text: str
    speaker: str = ""
    attached: str = ""

    @cached_property
    def names(self) -> list[str]:
        return names_in(self.text)


@dataclass(eq=False)
class Step:
    """`position` and `ref` are the result's."""

    number: int
    position: int
    ref: str
    call: ToolCall
    intent: Intent
    output: str
    outcome: Outcome
    lines: int  # that the output had

    @cached_property
    def input_names(self) -> list[str]:
        return names_in("\n".join(strings_in(self.call.input)))

    @cached_property
    def output_names(self) -> list[str]:
        return names_in(self.output)

    @cached_property
    def size(self) -> int:
        """In characters, before it shrank."""
        return len(self.output) + sum(map(len, strings_in(self.call.input)))

    def shrink(self) -> None:
        """Once it is old, to what its line in the conversation needs."""
        self.__dict__.pop("output_names", None)
        commands = tuple(command._replace(document=None) for command in self.intent.commands)
        self.intent = replace(self.intent, changes=(), commands=commands)
        if self.intent.kind not in ("question", "delegate", "proposal") and not self.outcome.failed:
            self.output = self.output[:_KEPT_OF_OLD]
            self.intent = replace(self.intent, headline=self.intent.headline[:_KEPT_OF_OLD])
            self.call = replace(
                self.call, input=map_strings(self.call.input, lambda text: text[:_KEPT_OF_OLD])
            )
