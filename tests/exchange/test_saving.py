"""The reported saving, against the truth: the same client run bare and through refold, on the stand-in."""

import itertools
from dataclasses import dataclass

import httpx2
import pytest

from refold import Policy, Refold, cost
from refold.replay.standin import StandIn, tool_call
from tests.exchange.support import Clock, file_text

SHORT, LONG = {"type": "ephemeral"}, {"type": "ephemeral", "ttl": "1h"}
RULES = "You are support. " * 400
SUMMARY_REQUEST = "Your task is to create a detailed summary of the conversation so far."
CLAUDE_CODE = {"x-claude-code-session-id": "one"}


def text(words, marker=None):
    return {"type": "text", "text": words, **({"cache_control": marker} if marker else {})}


@dataclass
class Client:
    """Makes a tool call a turn. With `compacts_at` it summarises as Claude Code does."""

    markers: str = "none"
    tells_time: bool = False
    pause: int = 0  # before every seventh call
    model: str = "claude-sonnet-5"
    compacts_at: int = 0
    calls: int = 30
    lines: int = 70

    def run(self, store=None, **policy):
        """The true bill, and the saving that refold reports."""
        clock, numbers = Clock(), itertools.count()

        def script(call):
            if SUMMARY_REQUEST.encode() in call.content:
                return "<summary>" + "and so on " * 1_000 + "</summary>"
            return tool_call("lookup", {"id": str(next(numbers))})

        standin = StandIn(script, clock=clock, thinking=False, keep_bodies=False)
        with Refold(store, policy=Policy(**policy), clock=clock) as refold:
            refold.engine.host_settings = {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": str(self.compacts_at + 33_000)}
            self._converse(httpx2.Client(transport=refold.transport(standin) if store else standin), clock)
            saving = sum(session.saving for session in refold.sessions()) if store else None
        return sum(cost(call.usage, self.model).total for call in standin.calls), saving

    def _converse(self, http, clock):
        history, size = [{"role": "user", "content": [text("Check all orders.")]}], 0
        for number in range(self.calls):
            clock.now += self.pause if self.pause and number % 7 == 6 else 15
            if self.compacts_at and size > self.compacts_at:
                asking = [*history, {"role": "user", "content": [text(SUMMARY_REQUEST)]}]
                summary = self._ask(http, asking, clock)["content"][0]["text"]
                summary = summary.removeprefix("<summary>").removesuffix("</summary>")
                opening = f"This session is being continued from a previous conversation.\n{summary}"
                history = [{"role": "user", "content": [text(opening)]}, *history[-2:]]
            reply, output = self._ask(http, history, clock), file_text(number, self.lines)
            if "choices" in reply:
                said = reply["choices"][0]["message"]
                history += [
                    said,
                    {"role": "tool", "tool_call_id": said["tool_calls"][0]["id"], "content": output},
                ]
                continue
            result = {"type": "tool_result", "tool_use_id": reply["content"][-1]["id"], "content": output}
            history += [
                {"role": "assistant", "content": reply["content"]},
                {"role": "user", "content": [result]},
            ]
            size = cost(reply["usage"], self.model).tokens.prompt + len(output) // 3

    def _ask(self, http, history, clock):
        now = f"Now: {clock.now}. " * self.tells_time
        tool = {"name": "lookup", "description": "Look up an order. " * 200}
        if self.model.startswith("gpt"):
            messages = [{"role": "system", "content": now + RULES}, *history]
            body = {
                "model": self.model,
                "messages": messages,
                "tools": [{"type": "function", "function": tool}],
            }
            return (
                http.post("http://stand-in.invalid/v1/chat/completions", json=body).raise_for_status().json()
            )
        marker = LONG if self.markers == "hour" else SHORT
        system = [text(now + RULES, marker if self.markers in ("system", "both", "hour") else None)]
        if self.markers == "static":
            system = [text(RULES, marker), text(now or "No time.")]
        tool |= {
            "input_schema": {"type": "object"},
            **({"cache_control": marker} if self.markers == "tools" else {}),
        }
        messages = list(history)
        if self.markers in ("both", "hour", "static", "first"):
            at = 0 if self.markers == "first" else -1
            messages[at] = {
                "role": "user",
                "content": [{**history[at]["content"][0], "cache_control": marker}],
            }
        body = {
            "model": self.model,
            "max_tokens": 9_000,
            "system": system,
            "tools": [tool],
            "messages": messages,
        }
        body |= {"cache_control": marker} if self.markers == "automatic" else {}
        headers = {"anthropic-version": "2023-06-01", **(CLAUDE_CODE if self.compacts_at else {})}
        return (
            http.post("http://stand-in.invalid/v1/messages", json=body, headers=headers)
            .raise_for_status()
            .json()
        )


MARKERS = ("none", "automatic", "system", "tools", "first", "static", "both", "hour")
HABITS = ((False, 0), (True, 0), (False, 900), (True, 5_000))
CLIENTS = [
    *(Client(markers, *habits) for markers in MARKERS for habits in HABITS),
    *(Client("none", *habits, model) for model in ("gpt-6.2-sol", "gpt-5.4-mini") for habits in HABITS),
    *(
        Client(markers, *habits, compacts_at=67_000, calls=45, lines=200)
        for markers in ("none", "both")
        for habits in HABITS[:3]
    ),
]


def reported_and_true(client, folder):
    bare, _ = client.run()
    managed, live = client.run(folder / "live.db")
    _, shadow = client.run(folder / "shadow.db", shadow=True)
    return live / bare, shadow / bare, (bare - managed) / bare


@pytest.mark.parametrize("client", CLIENTS, ids=lambda client: "-".join(map(str, vars(client).values())))
def test_the_saving_is_within_a_twentieth_of_the_bare_bill_of_the_truth(client, tmp_path):
    live, shadow, truth = reported_and_true(client, tmp_path)
    print(f"true saving {truth:.1%} of the bare bill; live {live - truth:+.1%}, shadow {shadow - truth:+.1%}")
    assert live == pytest.approx(truth, abs=0.02)
    assert shadow == pytest.approx(truth, abs=0.05)


def test_sessions_of_a_client_that_marks_only_its_messages_share_the_preambles_cache(agent):
    for task in ("One.", "Two."):
        agent.history = [{"role": "user", "content": task}]
        agent.ask("Done.", cache_control=SHORT)
    assert agent.standin.calls[-1].usage["cache_creation_input_tokens"] < 10
    first, second = (report.saving for report in agent.reports)
    assert first < 0 < -first < second
