"""On a live API: answers about early facts after each way of folding, and whether thinking and caching go on.

ANTHROPIC_API_KEY=... python -m benchmarks.live --base-url https://api.anthropic.com --model MODEL --cap 5

It spends real money, never more than --cap dollars at the model's listed prices.

An agent reads generated reports through a tool, and is then asked for eight six-digit numbers from the
first six: three said by the user, three from the middle of a result, and two from a failed call's error.
The session runs once without refold and once for each way. refold is told to fold twice: in an open tool
round near the end, and at the first question. The model may recall, but cannot read a report again. Eight
questions show only large differences, so repeat with other values of --seed.

- Folds: the way that each really went. `model` and `provider` fall back to `verbatim` when their call
  fails. Anthropic's threshold compaction needs over 55,000 tokens before a fold.
- Facts: the answers that held the right number.
- Look-ups: the passes in which the model called only refold's tools.
- Thought before, after: the replies with thinking, before the first fold and from it on. OpenAI's Chat
  Completions shows none.
- Cached after: for each fold, the share of its window that the next call read from the cache.
- Dollars: all that the way cost. The folds are forced, so this says nothing about refold's saving.

The exit status is 1 if a way was unfinished or never used, the provider refused a request, thinking ended
at a fold, or a call after a fold read under 0.85 of its window from the cache.

The cap covers refold's own calls too. A request is sent only if the most that it could cost still fits: a
token for each byte at the dearest input price, and the longest reply allowed. A run can therefore stop
well short of the cap. A call that times out or has no usage counts at that worst case.

To try it for nothing, use the server and the cut-down model that scripts/test-local-model builds:

.cache/local-model/llama/bin/llama-server --model .cache/local-model/2-layers.gguf --port 8080 \\
  --jinja --ctx-size 8192 --parallel 1 &
ANTHROPIC_API_KEY=dummy python -m benchmarks.live --base-url http://127.0.0.1:8080 --model smol \\
  --price 1 5 --cap 2 --window 8192 --reports 9 --report-tokens 400 --reply-tokens 16 --no-thinking \\
  --ways none verbatim clear
"""

import argparse
import math
import os
import secrets
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast, get_args

import httpx2

from benchmarks.live_cap import CapReached, Refused, SpendingCap
from benchmarks.live_story import FEWEST_REPORTS, KINDS, SYSTEM, Step, Story, write_story
from refold import Policy, Refold, cost
from refold.billing.prices import Catalog, Price
from refold.billing.usage import Tokens
from refold.errors import InvalidInput
from refold.replay.clients import CLIENTS
from refold.window.policy import Way
from refold.wire.dialect import MALFORMED
from refold.wire.dialects import DIALECTS
from refold.wire.message import Json, Result, Text, Thinking, ToolCall

NO_FOLDING = "none"
WAYS = (NO_FOLDING, *get_args(Way))
_TOOL = {"name": "read_report", "description": "Gives a depot report. Each can be read only once."}
_SCHEMA = {"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]}
_GONE = "That report cannot be read now."
_MOST_STRAY_ROUNDS = 3
_LEAST_CACHED = 0.85  # of the folded window; providers cache in blocks
_SECONDS = 600


class Stopped(Exception):
    """The provider gave no usable reply."""


@dataclass(frozen=True)
class Exchange:
    """One call by the client. `first` and `last` are the counts of the passes that wrote its reply."""

    fold: str  # the way that was really used, or "" if there was no fold
    thought: bool
    look_ups: int
    first: Tokens
    last: Tokens


@dataclass
class Outcome:
    way: str
    exchanges: list[Exchange] = field(default_factory=list)
    right: list[tuple[str, bool]] = field(default_factory=list)  # a question's kind, and the verdict
    refused: list[Refused] = field(default_factory=list)
    dollars: float = 0.0
    stopped: str = ""

    @property
    def thinking(self) -> tuple[Sequence[Exchange], Sequence[Exchange]]:
        """The exchanges before the first fold, and those from it on."""
        first = next((index for index, each in enumerate(self.exchanges) if each.fold), len(self.exchanges))
        return self.exchanges[:first], self.exchanges[first:]

    @property
    def cached(self) -> list[float]:
        """For each fold, how much of its window the next call read from the cache."""
        return [
            min(after.first.cache_read / max(fold.last.prompt, 1), 1)
            for fold, after in pairwise(self.exchanges)
            if fold.fold and not after.fold
        ]

    @property
    def faults(self) -> list[str]:
        before, after = ([each.thought for each in part] for part in self.thinking)
        found = [self.stopped] if self.stopped else []
        found += [f"the provider refused a request: {each.status} {each.message!a}" for each in self.refused]
        if any(before) and after and not any(after) and not self.stopped:
            found.append("the model thought before the first fold, and never after it")
        if any(share < _LEAST_CACHED for share in self.cached):
            found.append("the call after a fold did not read that window from the cache")
        used = {each.fold for each in self.exchanges}
        if self.way not in (NO_FOLDING, *used) and not self.stopped:
            found.append("no fold went this way, so the row does not measure it")
        return found


class Agent:
    """A plain tool loop, which says when refold is to fold and holds it off otherwise."""

    def __init__(
        self, options: argparse.Namespace, http: httpx2.Client, refold: Refold | None, outcome: Outcome
    ) -> None:
        self._dialect, self._client = DIALECTS[options.api], CLIENTS[options.api]
        self._http, self._refold, self._outcome = http, refold, outcome
        # A system prompt of its own, so that no way reads what another has cached.
        self._settings = _settings(options, f"Desk {secrets.token_urlsafe(6)}. {SYSTEM}")
        self._history: list[Json] = self._settings.pop(self._client.history_field, [])

    def work(self, step: Step, *, fold: bool) -> None:
        """With `fold`, the fold comes while the tool round is open, where thinking is hardest to keep."""
        self._history.append(self._dialect.user_turn([Text(step.request)]))
        before = len(self._history)
        _, calls = self._call(fold=False)
        if not calls:  # every way must see the same reports, whatever the model does
            calls = [ToolCall(f"call_report_{step.number}", _TOOL["name"], {"number": step.number})]
            self._history[before:] = self._dialect.calls(calls)
        self._give([Result(calls[0].id, step.result, failed=step.failed)], calls[1:])
        self._finish(fold=fold)

    def ask(self, question: str, *, fold: bool) -> str:
        self._history.append(self._dialect.user_turn([Text(question)]))
        return self._finish(fold=fold)

    def _finish(self, *, fold: bool) -> str:
        text = ""
        for round_ in range(_MOST_STRAY_ROUNDS):
            text, calls = self._call(fold=fold and not round_)
            if not calls:
                break
            self._give([], calls)
        return text

    def _give(self, results: list[Result], stray: Sequence[ToolCall]) -> None:
        self._history += self._dialect.results([*results, *(Result(call.id, _GONE) for call in stray)])

    def _call(self, *, fold: bool) -> tuple[str, list[ToolCall]]:
        headers = {"x-refold-fold": "now" if fold else "hold"} if self._refold else {}
        body = {**self._settings, self._client.history_field: self._history}
        response = self._http.post(self._client.path, json=body, headers=headers)
        if response.status_code != 200:
            raise Stopped(f"stopped by {response.status_code} {response.text[:300]!a}")
        try:
            reply = self._dialect.reply(response.content)
            tokens = cost(reply.usage, body["model"]).tokens
        except (*MALFORMED, InvalidInput) as error:
            raise Stopped(f"stopped by an unreadable reply: {response.text[:300]!a}") from error
        messages = [self._dialect.read(message) for message in reply.messages]
        text = "\n".join(part.text for message in messages for part in message.of(Text))
        calls = [call for message in messages for call in message.of(ToolCall)]
        if text.strip() or calls:  # an empty reply cannot be sent back
            self._history += reply.messages
        thought = any(message.of(Thinking) for message in messages)
        self._outcome.exchanges.append(
            _from_ledger(self._refold, thought) if self._refold else Exchange("", thought, 0, tokens, tokens)
        )
        return text, calls


def _from_ledger(refold: Refold, thought: bool) -> Exchange:
    call = refold.calls(refold.sessions(1)[0])[-1]
    rows = [row for row in call.passes if row.kind in ("hidden", "message")]
    first, last = (
        Tokens(row.input, row.cache_read, row.cache_write, row.cache_write_long)
        for row in (rows[0], rows[-1])
    )
    look_ups = sum(row.kind == "hidden" for row in rows)
    return Exchange(call.decision.way if call.decision.fold else "", thought, look_ups, first, last)


def _settings(options: argparse.Namespace, system: str) -> Json:
    function = {**_TOOL, "parameters": _SCHEMA}
    settings: dict[str, Json] = {
        "anthropic": {
            "system": system,
            "tools": [{**_TOOL, "input_schema": _SCHEMA}],
            "max_tokens": options.reply_tokens,
            "cache_control": {"type": "ephemeral"},
        },
        "responses": {
            "instructions": system,
            "tools": [{"type": "function", **function}],
            "max_output_tokens": options.reply_tokens,
            "store": False,
        },
        "chat": {
            "messages": [{"role": "system", "content": system}],
            "tools": [{"type": "function", "function": function}],
            "max_completion_tokens": options.reply_tokens,
        },
    }
    thinking: dict[str, Json] = {
        "anthropic": {"thinking": {"type": "adaptive"}},
        "responses": {"reasoning": {"effort": "medium"}, "include": ["reasoning.encrypted_content"]},
    }
    wanted = {} if options.no_thinking else thinking.get(options.api, {})
    return {"model": options.model, **settings[options.api], **wanted}


def play(way: str, story: Story, cap: SpendingCap, options: argparse.Namespace) -> Outcome:
    """One fold comes in a tool round two reports from the end, and one at the first question."""
    outcome, spent, refused = Outcome(way), cap.spent, len(cap.refused)
    with ExitStack() as opened:
        refold = None
        if way != NO_FOLDING:
            store = Path(opened.enter_context(TemporaryDirectory(prefix="refold-live-"))) / "refold.db"
            policy = Policy(checkpoint=cast(Way, way))
            refold = opened.enter_context(Refold(store, policy=policy, prices=_prices(options)))
        http = httpx2.Client(
            transport=refold.transport(cap) if refold else cap,
            base_url=options.base_url.rstrip("/").removesuffix("/v1"),
            headers=_credentials(options.api),
            timeout=_SECONDS,
        )
        agent = Agent(options, http, refold, outcome)
        try:
            for step in story.steps:
                agent.work(step, fold=step.number == len(story.steps) - 2)
            for index, question in enumerate(story.questions):
                answer = agent.ask(question.text, fold=index == 0)
                outcome.right.append((question.kind, question.answer in answer.replace(",", "")))
        except (CapReached, Stopped) as error:
            outcome.stopped = str(error)
        except httpx2.TransportError as error:
            outcome.stopped = f"stopped by {type(error).__name__}"
    outcome.dollars, outcome.refused = cap.spent - spent, cap.refused[refused:]
    return outcome


def _prices(options: argparse.Namespace) -> dict[str, Price]:
    given: dict[str, Any] = dict(zip(("input", "output"), options.price or (), strict=False))
    return {options.model: Price(**given, window=options.window)} if given or options.window else {}


def _credentials(api: str) -> dict[str, str]:
    name = "ANTHROPIC_API_KEY" if api == "anthropic" else "OPENAI_API_KEY"
    if not (key := os.environ.get(name, "").strip()):
        raise InvalidInput(f"set {name}; for a local server any value will do")
    if api == "anthropic":
        return {"x-api-key": key, "anthropic-version": "2026-10-21"}
    return {"authorization": f"Bearer {key}"}


def table(outcomes: Sequence[Outcome]) -> str:
    headings = ["Way", "Folds", "User's facts", "Results' facts", "Failures' facts", "Look-ups"]
    headings += ["Thought before", "Thought after", "Cached after", "Dollars"]
    rows = [headings, ["---"] * len(headings)]
    for outcome in outcomes:
        folds = Counter(each.fold for each in outcome.exchanges if each.fold)
        rows.append(
            [
                outcome.way + " (unfinished)" * bool(outcome.stopped),
                ", ".join(f"{count} {way}" for way, count in folds.items()) or "0",
                *(_count([right for of, right in outcome.right if of == kind]) for kind in KINDS),
                str(sum(each.look_ups for each in outcome.exchanges)),
                *(_count([each.thought for each in part]) for part in outcome.thinking),
                ", ".join(f"{share:.0%}" for share in outcome.cached) or "-",
                f"{outcome.dollars:.4f}",
            ]
        )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _count(verdicts: Sequence[bool]) -> str:
    return f"{sum(verdicts)} of {len(verdicts)}" if verdicts else "-"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("--base-url", required=True, help="where the key and the requests go, with or without /v1")
    add("--model", required=True)
    add("--cap", required=True, type=float, metavar="DOLLARS", help="the most that the whole run may cost")
    add("--api", choices=list(CLIENTS), default="anthropic", help="responses and chat are OpenAI's")
    add("--ways", nargs="+", choices=WAYS, default=WAYS)
    add("--price", nargs=2, type=float, metavar=("IN", "OUT"), help="dollars for a million tokens")
    add("--window", type=int, help="the model's input limit in tokens, if it is not listed")
    add("--reports", type=int, default=12, help="how many reports the agent reads (default: 12)")
    add("--report-tokens", type=int, default=3_000, help="the size of each (default: 3000)")
    add("--reply-tokens", type=int, default=4_000, help="the limit on each reply (default: 4000)")
    add("--seed", type=int, default=0, help="another gives other reports and answers")
    add("--no-thinking", action="store_true", help="for a model that refuses the setting")
    return parser


def main(arguments: Sequence[str] | None = None, inner: httpx2.BaseTransport | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    if not 0 < options.cap < math.inf:
        parser.error("--cap is a number of dollars above 0")
    if options.reports < FEWEST_REPORTS or min(options.report_tokens, options.reply_tokens) < 1:
        parser.error(f"--reports is at least {FEWEST_REPORTS}, and a number of tokens is at least 1")
    story = write_story(options.reports, options.report_tokens, options.seed)
    outcomes = []
    with inner or httpx2.HTTPTransport() as transport:
        try:
            _credentials(options.api)
            cap = SpendingCap(transport, options.cap, options.model, Catalog(_prices(options)))
        except InvalidInput as error:
            parser.error(str(error))
        for way in options.ways:
            print(f"Playing {way}; ${cap.spent:.4f} spent so far.", file=sys.stderr)
            outcomes.append(play(way, story, cap, options))
            if cap.reached:
                break
    faults = [f"{outcome.way}: {fault}" for outcome in outcomes for fault in outcome.faults]
    print(table(outcomes), "", *faults, f"Spent ${cap.spent:.4f} of ${cap.dollars:g}.", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
