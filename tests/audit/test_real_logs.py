import csv
import json
import os
import re
import shutil
import subprocess

import pytest

from tests.audit.logs import audited

CCUSAGE = os.environ.get("TEST_CCUSAGE")  # the path of its executable
needs_ccusage = pytest.mark.skipif(not CCUSAGE, reason="TEST_CCUSAGE does not name ccusage's executable")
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


def ccusage(home, *arguments):
    environment = {"HOME": str(home), "PATH": os.environ["PATH"]}
    return json.loads(subprocess.check_output([CCUSAGE, *arguments, "--offline", "--json"], env=environment))


def counts(*entries):
    return {kind: sum(entry[name] for entry in entries) for kind, name in KINDS.items()}


@needs_ccusage
def test_totals_by_project_agree_with_ccusage(shared_data, scratch_home):
    def folder_name(project):
        return re.sub(r"\W", "-", project)

    for path in (shared_data / "transcripts" / "claude-code").iterdir():
        project = re.search(r'"cwd":"(.*?)"', path.read_text())[1]
        folder = scratch_home / ".claude" / "projects" / folder_name(project)
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder)
    theirs = ccusage(scratch_home, "claude", "daily", "--instances")["projects"]
    ours = audited("--totals", "--jobs", "1", "--by", "project")["groups"]
    assert len(ours) > 5
    assert {folder_name(group["project"]): group["usage"] for group in ours} == {
        name: counts(*days) for name, days in theirs.items()
    }


@needs_ccusage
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
        return counts(ccusage(scratch_home, host, view)["totals"])

    shutil.copytree(shared_data / "transcripts" / source, scratch_home / folder)
    found = audited("--totals", "--jobs", "1", "--by", "day")
    days = {group["day"]: group["usage"] for group in found["groups"] if any(group["usage"].values())}
    assert days == {day["date"]: counts(day) for day in ccusage(scratch_home, host, "daily")["daily"]}
    assert found["total"]["usage"] == totals("daily")
    # Its view by session leaves out the subagents' calls that Claude Code relays in a parent's file.
    parents = [session["parts"] for session in found["sessions"] if not session["subagent"]]
    relayed = [parts["subagents"]["usage"] for parts in parents if "subagents" in parts]
    unrelayed = {kind: found["total"]["usage"][kind] - sum(each[kind] for each in relayed) for kind in KINDS}
    assert unrelayed == totals("session")
