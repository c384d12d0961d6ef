"""The promises, against servers that refuse a random set of what refold adds. See EXAMPLES."""

import json
import re
from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from refold import Refold
from tests.exchange.histories import SPEAKERS, sessions
from tests.exchange.test_promises import EXAMPLES, POLICY, Run
from tests.servers.support import PINNED, Gate, has_made_up_calls, has_own_tools, refusal

FENCED = re.compile(r"<refold-data .*?</refold-data>")


def has_added_turn(body):
    messages = body.get("messages") or body["input"]
    return any(
        before.get("role") in ("user", "tool")
        and re.search(r'"content": (\[\{"type": "\w+", "text": )?"<refold-data', json.dumps(after))
        for before, after in pairwise(messages)
        if after.get("role") == "user"
    )


RULES = {
    "made-up calls": has_made_up_calls,
    "added turns": has_added_turn,
    "tools": has_own_tools,
    **{
        name: lambda body, name=name: name in json.dumps(body)
        for name in ('"stream_options"', '"cache_control"', '"block_binding"')
    },
}


class PickyRun(Run):
    def __init__(self, store, speaker, stream, rules, error):
        self.gate = Gate(None, lambda body: any(RULES[name](body) for name in rules) and refusal(*error))
        super().__init__(store, speaker, stream)
        self.refold.remember(PINNED, pin=True)

    def restart(self):
        if self.refold:
            self.refold.close()
        self.refold, self.gate.standin = (
            Refold(self.store, policy=POLICY, clock=self.clock, scope="a"),
            self.standin,
        )
        self.refold.engine.listeners.append(self.reports.append)
        self.speaker.connect(self.refold, self.gate)

    def play(self, number, step):
        self._wasted = len(self.gate.refused)
        super().play(number, step)

    def check_authority(self, window):
        super().check_authority(json.loads(FENCED.sub("", json.dumps(window))))

    def check_appended(self, calls):
        if len(self.gate.refused) == self._wasted:
            super().check_appended(calls)


@pytest.mark.parametrize("speaker", SPEAKERS)
@settings(max_examples=EXAMPLES, phases=[Phase.generate])
@given(
    session=sessions,
    stream=st.booleans(),
    rules=st.sets(st.sampled_from(sorted(RULES)), min_size=1),
    error=st.tuples(st.text(max_size=30), st.sampled_from([400, 422])),
)
def test_what_passes_bare_passes_through_refold(tmp_path_factory, speaker, session, stream, rules, error):
    run = PickyRun(tmp_path_factory.mktemp("run") / "store.db", speaker, stream, rules, error)
    for number, step in enumerate(session, 1):
        run.play(number, replace(step, own_call="none") if "tools" in rules else step)
        assert not run.gate.rule({run.speaker.field: run.speaker.history}), "it must pass bare"
        assert PINNED in json.dumps(run.gate.sent[-1])
    for number in range(len(session) + 1, len(session) + 9):
        run.play(
            number,
            replace(step, before="nothing", own_call="none", results=("long", "long"), extras=frozenset()),
        )
    assert any(report.decision.fold for report in run.reports), run.reports[-1].decision
    assert run.standin.calls[-1].prompt_tokens < 1.2 * POLICY.ceiling
    assert len(run.gate.refused) <= 5
    assert has_own_tools(run.gate.sent[-1]) is ("tools" not in rules)
    run.refold.close()
