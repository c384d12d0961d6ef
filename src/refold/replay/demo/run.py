"""Plays the demo's story through a context manager to the stand-in provider, and sees what was kept."""

import re
import time
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2
import msgspec

from refold.api import Refold
from refold.billing.cost import cost
from refold.replay import baselines
from refold.replay.demo import story
from refold.replay.demo.story import Beat, Story
from refold.replay.player import DEFAULT_MODEL, SYSTEM_TOKENS, answer_with_filler
from refold.replay.received import ReceivedRequest
from refold.replay.standin import Call, StandIn, tool_call
from refold.replay.standin.script import Answer
from refold.window.steering import Fold
from refold.wire.message import Json, input_text

SCOPE = "demo"
REFOLD = "refold"
_HIT = re.compile(r"^\[(\w+)\] tool", re.MULTILINE)
_MARKER = {"type": "ephemeral"}


@dataclass
class Run:
    windows: list[int] = field(default_factory=list)
    dollars: float = 0.0
    refusals: int = 0
    rule_in_view: bool = False
    failure_in_view: bool = False
    detail_in_view: bool = False  # before the question, and so before any look-up or reminder
    recalled: bool = False
    answer: str = ""


@dataclass
class Demo:
    question: str
    query: str
    runs: dict[str, Run]
    folds: int
    checkpoint: str


def run_demo(store: str | None) -> Demo:
    tale = story.write_story()
    folds: list[Fold] = []
    runs = {
        "no manager": _Player(tale).play(baselines.unmanaged),
        "compaction at 150k": _Player(tale).play(baselines.compaction()),
    }
    player = _Player(tale, has_refold=True)
    with (
        TemporaryDirectory(prefix="refold-demo-") as folder,
        Refold(
            store or Path(folder) / "refold.db", SCOPE, clock=player.clock, on_fold=folds.append
        ) as refold,
    ):
        refold.engine.simulated = True
        runs[REFOLD] = player.play(lambda inner, _: refold.transport(inner))
    return Demo(tale.question, tale.query, runs, len(folds), folds[-1].checkpoint if folds else "")


class _Player:
    """Both ends of the conversation: the client's loop, and the script that stands in for the model."""

    def __init__(self, tale: Story, *, has_refold: bool = False) -> None:
        self._tale = tale
        self._has_refold = has_refold
        self._now = time.time() - sum(beat.pause for beat in tale.beats)
        self._run = Run()
        self._beat: Beat | None = None
        self._own_call: Json | None = None  # a call to one of refold's tools, to make before the beat
        self._hits: list[str] | None = None
        self._history: list[msgspec.Raw] = []
        tools = [
            {"name": name, "input_schema": {"type": "object", "properties": {key: {} for key in keys}}}
            for name, keys in story.TOOLS.items()
        ]
        # Real agents carry a long system prompt, and it is a large part of the bill.
        system = [
            {
                "type": "text",
                "text": f"{story.SYSTEM}\n{baselines.filler(SYSTEM_TOKENS)}",
                "cache_control": _MARKER,
            }
        ]
        self._settings = {"model": DEFAULT_MODEL, "max_tokens": 4_000, "tools": tools, "system": system}

    def clock(self) -> float:
        return self._now

    def play(self, manager: baselines.Manager) -> Run:
        standin = StandIn(self._answer, clock=self.clock, keep_bodies=False)
        said: Json = {"type": "text", "text": story.TASK}
        with httpx2.Client(
            transport=manager(standin, self.clock), base_url="http://stand-in.invalid"
        ) as client:
            for beat in self._tale.beats:
                self._beat = beat
                said = self._comes_back(beat, self._ask(client, said))
                self._now += beat.pause
            self._beat = None
            self._run.answer = self._ask(client, said)[-1]["text"]
        self._run.dollars = sum(
            cost(call.usage, DEFAULT_MODEL).total or 0 for call in standin.calls if call.usage
        )
        self._run.refusals = len(standin.refused)
        return self._run

    def _ask(self, client: httpx2.Client, block: Json) -> list[Json]:
        marked = {"role": "user", "content": [{**block, "cache_control": _MARKER}]}
        body = msgspec.json.encode({**self._settings, "messages": [*self._history, marked]})
        response = client.post("/v1/messages", content=body, headers={"anthropic-version": "2023-06-01"})
        content: list[Json] = response.raise_for_status().json()["content"]
        for message in ({"role": "user", "content": [block]}, {"role": "assistant", "content": content}):
            self._history.append(msgspec.Raw(msgspec.json.encode(message)))
        return content

    def _comes_back(self, beat: Beat, reply: list[Json]) -> Json:
        if beat.tool:
            result = {"type": "tool_result", "tool_use_id": reply[-1]["id"], "content": beat.answer}
            return {**result, "is_error": beat.failed}
        if self._has_refold and beat.answer == story.RULE:
            record = {
                "text": "The survey does not count NotImplementedError.",
                "kind": "rule",
                "quote": story.RULE,
            }
            self._own_call = tool_call("refold_remember", record)
        elif self._has_refold:
            self._own_call = tool_call("refold_recall", {"query": self._tale.query})
        return {"type": "text", "text": beat.answer}

    def _answer(self, call: Call) -> Answer:
        if ReceivedRequest(call.content).closing_text() == baselines.SUMMARY_REQUEST:
            return answer_with_filler(call)
        if self._beat is None and len(self._run.windows) == len(self._tale.beats):
            self._look(call)
        if own_call := self._own_call:
            self._own_call = None
            return own_call
        if (beat := self._beat) is None:
            found = self._tale.detail in input_text(call.body["messages"])
            if not found and self._has_refold and (ref := self._next_hit(call)):
                return tool_call("refold_recall", {"ref": ref})
            self._run.recalled = found and not self._run.detail_in_view
            return self._tale.detail if found else "I no longer have that."
        self._run.windows.append(call.prompt_tokens)
        return [*filter(None, [beat.says]), *([tool_call(beat.tool, beat.input)] if beat.tool else [])]

    def _next_hit(self, call: Call) -> str | None:
        """A passage can end just before the line that is wanted, so the agent opens the best hits."""
        if self._hits is None:
            self._hits = _HIT.findall(input_text(call.body["messages"][-1]))[:3]
        return self._hits.pop(0) if self._hits else None

    def _look(self, call: Call) -> None:
        window, run = input_text(call.body["messages"]), self._run
        run.windows.append(call.prompt_tokens)
        run.rule_in_view = story.RULE in window
        run.failure_in_view = story.FAILED_COMMAND in window and story.FAILURE in window
        run.detail_in_view = self._tale.detail in window.rpartition(self._tale.question)[0]
