"""The receipt's saving, against the same real client doing the same work bare. The model is the stand-in."""

import json
import re
from itertools import pairwise

import pytest

from refold import cost
from refold.hosts.authorship import asks_for_summary
from refold.replay.standin.memory import Expiring
from tests.clients.test_long_task import CLIENTS, write_reports

SUMMARY = "<summary>" + "and so on " * 1_000 + "</summary>"


def bill_and_receipt(desk, standin, client, reports, prefix, options):
    left = list(range(1, reports + 1))

    def script(call):
        if asks_for_summary(call.content.decode()):
            return SUMMARY
        return client.shell(f"cat {left.pop()}.txt") if left else "All are read."

    standin.script = script
    standin.calls.clear()
    standin.cache = Expiring(limit=100_000)
    done = desk.run(*prefix, client.start[0], *options, *client.start[1:], "Read all the reports.")
    assert "All are read." in done.stdout
    answered = [call for call in standin.calls if call.usage]
    summaries = sum(after.prompt_tokens < before.prompt_tokens / 2 for before, after in pairwise(answered))
    return sum(cost(call.usage, call.body["model"]).total for call in answered), summaries, done.stderr


def saving_in(receipt):
    outcome, amount = re.search(r"estimated (saving|extra cost) \$([\d.]+\d)", receipt).groups()
    return float(amount) if outcome == "saving" else -float(amount)


@pytest.mark.parametrize(
    ("name", "options", "variables", "reports"),
    [
        ("claude", [], {}, 60),
        ("claude", ["--model", "claude-sonnet-4-6"], {}, 45),
        ("claude", ["--model", "claude-haiku-4-5"], {}, 45),
        ("claude", [], {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "120000"}, 30),
        ("codex", [], {}, 45),
    ],
)
def test_the_saving_allows_for_the_hosts_own_compaction(desk, standin, name, options, variables, reports):
    desk.environment |= variables
    for number in range(1, reports + 1):
        lines = (f"reading {line} of station {number} was steady at {line % 97} units" for line in range(500))
        (desk.project / f"{number}.txt").write_text("\n".join(lines))

    def run(*prefix):
        return bill_and_receipt(desk, standin, CLIENTS[name], reports, prefix, options)

    bare, summaries, _ = run()
    managed, _, live = run("refold", "run", "--")
    _, _, shadow = run("refold", "run", "--shadow", "--")
    print(f"\n{name} {options} {variables}: bare ${bare:.2f}, true saving ${bare - managed:.2f},", end=" ")
    print(f"live ${saving_in(live):.2f}, shadow ${saving_in(shadow):.2f}")
    assert summaries
    assert saving_in(live) == pytest.approx(bare - managed, abs=0.05 * bare)
    assert saving_in(shadow) == pytest.approx(bare - managed, abs=0.05 * bare)


def test_the_audit_finds_refolds_folds_and_saving_in_the_hosts_log(desk, standin):
    write_reports(desk.project)
    paid, _, receipt = bill_and_receipt(desk, standin, CLIENTS["claude"], 40, ["refold", "run", "--"], [])
    found = json.loads(desk.run("refold", "audit", "--json").stdout)
    (session,) = found["sessions"]
    assert (session["prompt"], session["project"]) == ("Read all the reports.", str(desk.project))
    assert f", {sum(each['is_fold'] for each in session['compactions'])} fold" in receipt
    assert (session["dollars"], session["saving"]) == pytest.approx((paid, saving_in(receipt)), abs=0.005)
    assert not any(each["calls"] for each in found["total"]["cache"].values())
