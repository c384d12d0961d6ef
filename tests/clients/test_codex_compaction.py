"""Codex under `refold run`, told to compact long before it would by itself."""

import re

from refold.replay.standin import tool_call
from tests.clients.test_long_task import BURIED, CLIENTS, USER_RULE, write_reports

REPORTS = 14


def test_rules_and_recall_reach_across_its_own_compaction(desk, standin):
    write_reports(desk.project)
    reads = [CLIENTS["codex"].shell(f"cat {number}.txt") for number in range(1, REPORTS + 1)]
    standin.script = [*reads, tool_call("refold_recall", {"query": "calibration constant"}), "Found it."]
    log = desk.home / "calls.log"
    codex = ["codex", "exec", "-c", "model_auto_compact_token_limit=30000"]

    done = desk.run("refold", "run", "--log", str(log), "--", *codex, f"Read the reports. {USER_RULE}")

    assert "Found it." in done.stdout
    assert not standin.refused
    after, answered = standin.calls[-2:]
    assert any(item.get("type") == "compaction" for item in after.body["input"])
    assert USER_RULE.encode() in after.content
    assert BURIED.encode() not in after.content
    assert BURIED.encode() in answered.content
    assert len(set(re.findall(r"session (\w+)", log.read_text()))) == 1
