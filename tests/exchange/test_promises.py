"""The design's promises, over generated histories in every dialect. Set EXAMPLES for a longer search."""

import json
import os
import re
from contextlib import closing, nullcontext
from itertools import pairwise

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from refold import Policy, Refold
from refold.replay.standin import StandIn, tool_call
from refold.store.database import Database
from tests.exchange.histories import KEY, SPEAKERS, UNKNOWN, Step, rule, sessions, words
from tests.exchange.support import OWN, Clock, bare, blocks, recall
from tests.memory.support import rows_of
from tests.store.traces import readable_in

EXAMPLES = int(os.environ.get("EXAMPLES", "8"))
POLICY = Policy(ceiling=9_000)
MARK = re.compile(r"(?:userword|sysrule|toolsays|modelsays|notesays)[\dn]+x")


def marks(value, kind=""):
    return {mark for mark in MARK.findall(json.dumps(value)) if mark.startswith(kind)}


def spoken(messages, *roles):
    """The text that has the authority of these roles: not that of tool results."""
    parts = (part for message in messages if message.get("role") in roles for part in blocks(message))
    return "\n".join(part.get("text", "") for part in parts)


class Run:
    """Plays steps, and checks each upstream request at the moment that it arrives."""

    def __init__(self, store, speaker, stream):
        kind, model = SPEAKERS[speaker]
        self.store, self.speaker, self.clock = store, kind(model, stream), Clock()
        self.standin = StandIn(self._answer, clock=self.clock)
        self.reports, self.answers, self.refold = [], [], None
        self.restart()

    def restart(self):
        if self.refold:
            self.refold.close()
        self.refold = Refold(self.store, policy=POLICY, clock=self.clock)
        self.refold.engine.listeners.append(self.reports.append)
        self.speaker.connect(self.refold, self.standin)

    def _answer(self, call):
        window = call.body[self.speaker.field]
        self.check_archived(window)
        self.check_authority(window)
        self.check_verbatim(window)
        return self.answers.pop(0)

    def check_archived(self, window):
        in_view = marks(window)
        omitted = [message for message in self.speaker.history if not marks(message) <= in_view]
        if omitted:
            with closing(Database(self.store)) as other_process:
                logged = [bare(json.loads(row["body"])) for row in rows_of(other_process, "entries")]
            for message in omitted:
                assert any(marks(entry) == marks(message) for entry in logged), message

    def check_authority(self, window):
        assert (
            not marks(spoken(window, "user"))
            - marks(self.speaker.history, "userword")
            - marks(window, "modelsays")
        )
        assert marks(spoken(window, "system", "developer")) == marks(self.speaker.history, "sysrule")

    def check_verbatim(self, window):
        for mark in marks(self.speaker.history):
            number = re.search(r"\d+", mark)[0]
            if mark.startswith("userword"):
                assert words(number) in spoken(window, "user")
            elif mark.startswith("sysrule"):
                assert rule(number) in spoken(window, "system", "developer")

    def play(self, number, step, *, restarts=True):
        self.clock.now += 900 if step.before == "pause" else 5
        if step.before == "restart" and restarts:
            self.restart()
        look = recall(query=f"toolsays{number // 2}n0x")
        hidden = {"recall": [look], "fold": [tool_call("refold_fold", {"note": f"notesays{number}x"})]}
        own_calls = [look] if step.own_call == "mixed" and step.results else []
        first, reported = len(self.standin.calls), len(self.reports)
        for _ in range(1 + (step.before == "retry")):
            attempt = len(self.standin.calls)
            self.answers = [*hidden.get(step.own_call, ()), self.speaker.reply(number, step, own_calls)]
            with self.refold.steer("now") if step.before == "fold" else nullcontext():
                reply = self.speaker.ask()
            assert not self.answers
            assert not OWN.search(json.dumps(reply))
        assert not self.standin.refused
        if not any(report.decision.fold or report.decision.forced for report in self.reports[reported:]):
            self.check_appended([*self.standin.calls[:first][-1:], *self.standin.calls[attempt:]])
        self.check_untouched(self.speaker.history[-1])
        self.speaker.history += [*reply, *self.speaker.answer(number, step, reply)]

    def check_appended(self, calls):
        for earlier, later in pairwise(calls):
            before, after = (bare(call.body[self.speaker.field]) for call in (earlier, later))
            assert after[: len(before)] == before
            assert bare(later.body["tools"]) == bare(earlier.body["tools"])

    def check_untouched(self, newest):
        if json.dumps(UNKNOWN) in json.dumps(newest):
            assert json.dumps(UNKNOWN) in json.dumps(bare(self.standin.calls[-1].body))


@pytest.mark.parametrize("speaker", SPEAKERS)
@settings(max_examples=EXAMPLES, phases=[Phase.generate])  # shrinking a session takes minutes
@given(session=sessions, stream=st.booleans())
def test_the_promises_hold(tmp_path_factory, speaker, session, stream):
    restarted, steady = (Run(tmp_path_factory.mktemp("run") / "store.db", speaker, stream) for _ in range(2))
    for number, step in enumerate(session, 1):
        restarted.play(number, step)
        steady.play(number, step, restarts=False)
        assert restarted.standin.calls[-1].content == steady.standin.calls[-1].content

    stranger = Run(restarted.store, speaker, stream)
    refs = sorted(set(re.findall(r"\b[0-9a-f]{12}\b", restarted.standin.calls[-1].content.decode())))
    stranger.answers = [[recall(query="toolsays plain line output"), *(recall(ref=ref) for ref in refs[:5])]]
    stranger.answers.append(stranger.speaker.reply(1, Step("nothing", "none", (), frozenset()), []))
    stranger.speaker.ask()
    assert marks(stranger.standin.calls[-1].body) == {"userword0x"}

    for run in (restarted, steady, stranger):
        run.refold.close()
    assert KEY.encode() not in readable_in(restarted.store.parent.iterdir())
