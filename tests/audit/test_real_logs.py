import csv
import json
import os
import shutil
import subprocess

import pytest

from tests.audit.logs import audited

CCUSAGE = os.environ.get("TEST_CCUSAGE")  # the path of its executable
KINDS = {
    "input": "inputTokens",
    "cache_read": "cacheReadTokens",
    "cache_write": "cacheCreationTokens",
    "output": "outputTokens",
}


def test_every_file_is_read_and_every_listed_compaction_found(shared_data):
    with (shared_data / "manifest.tsv").open() as manifest:
        rows = [row for row in csv.DictReader(manifest, delimiter="\t") if row["model_calls"]]
    found = audited(shared_data / "transcripts", "--jobs", "1")
    counts = {session["source"]: len(session["compactions"]) for session in found["sessions"]}
    assert counts == {str(shared_data / row["file"]): int(row["compactions"]) for row in rows}
    assert (found["skipped"], found["total"]["unpriced_tokens"]) == ([], 0)
    assert all(
        each["mid_step"] is not None for session in found["sessions"] for each in session["compactions"]
    )


@pytest.mark.skipif(not CCUSAGE, reason="TEST_CCUSAGE does not name ccusage's executable")
@pytest.mark.parametrize(
    ("host", "source", "folder"),
    [
        ("claude", "claude-code", ".claude/projects/app"),
        ("codex", "codex", ".codex/sessions"),
        ("pi", "pi", ".pi/agent/sessions/app"),
    ],
)
def test_token_totals_agree_with_ccusage(shared_data, scratch_home, host, source, folder):
    def totals(view):
        environment = {"HOME": str(scratch_home), "PATH": os.environ["PATH"]}
        output = subprocess.check_output([CCUSAGE, host, view, "--offline", "--json"], env=environment)
        return {kind: json.loads(output)["totals"][name] for kind, name in KINDS.items()}

    shutil.copytree(shared_data / "transcripts" / source, scratch_home / folder)
    found = audited("--totals", "--jobs", "1")
    assert found["total"]["usage"] == totals("daily")
    # Its view by session leaves out the subagents' calls that Claude Code relays in a parent's file.
    parents = [session["parts"] for session in found["sessions"] if not session["subagent"]]
    relayed = [parts["subagents"]["usage"] for parts in parents if "subagents" in parts]
    unrelayed = {kind: found["total"]["usage"][kind] - sum(each[kind] for each in relayed) for kind in KINDS}
    assert unrelayed == totals("session")
