"""The settings and state that every dialect's endpoint works with. It knows nothing of HTTP."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import httpx2

from refold.replay.standin.errors import ScriptedResponse
from refold.replay.standin.memory import Expiring
from refold.replay.standin.script import Call, Json, Reply, Script, Summarizer
from refold.replay.standin.tokens import CHARACTERS_PER_TOKEN

Likeness = Literal["gemini", "deepseek", "mistral", "cerebras", "groq", "gateway", "chatgpt"]

DEFAULT_ANSWER = "OK"
_FILLER = "[Stand-in summary: filler, not written by a model.] "


class SimulatedResponse(NamedTuple):
    body: Json
    events: Iterable[Json] | None = None  # set when the client asked for a stream


@dataclass(eq=False, repr=False)
class Simulation:
    clock: Callable[[], float]
    window: int | None
    max_images: int | None
    thinking: bool
    summary_tokens: int
    summarize: Summarizer | None
    like: Likeness | None

    def __post_init__(self) -> None:
        self.cache: Expiring[int] = Expiring(limit=100_000)  # a prefix's digest to its lifetime
        self.conversations: Expiring[Any] = Expiring(limit=2_000)

    @property
    def script(self) -> Script | None:
        return self._script

    @script.setter
    def script(self, script: Script | None) -> None:
        if isinstance(script, str | dict):
            raise TypeError("a script is a function or a list of answers: put a single answer in a list")
        self._script = script
        self._answers = iter(()) if script is None or callable(script) else iter(script)

    def answer(self, call: Call) -> Reply:
        answer = self._script(call) if callable(self._script) else next(self._answers, DEFAULT_ANSWER)
        if isinstance(answer, httpx2.Response):
            raise ScriptedResponse(answer)
        return answer if isinstance(answer, Reply) else Reply(answer)

    def summary(self, call: Call) -> str | None:
        if self.summarize:
            summary = self.summarize(call)
            if isinstance(summary, httpx2.Response):
                raise ScriptedResponse(summary)
            return summary
        length = self.summary_tokens * CHARACTERS_PER_TOKEN
        return (_FILLER * (length // len(_FILLER) + 1))[:length]


def in_pieces(text: str) -> Iterator[str]:
    """Cut text for a stream: even a short text arrives in parts, and a long one in few."""
    size = max(8, len(text) // 6)
    return (text[start : start + size] for start in range(0, len(text), size))
