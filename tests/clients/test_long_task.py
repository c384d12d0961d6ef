"""Each real client works through a long scripted task under `refold run`. The model is the stand-in."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import pytest

from refold.billing.usage import passes
from refold.replay.standin import tool_call

CALLS = 100
RESUME_AT = 60
RECALL_AT = 85
PROJECT_RULE = "Never touch the folder named vendor-heron."
USER_RULE = "Keep every report under the name osprey."
BURIED = "The calibration constant of gauge three is 7741-kestrel."


@dataclass
class Client:
    instructions: str
    start: list[str]
    resume: list[str]
    shell: Callable[[str], dict]


CLAUDE = ["claude", "--output-format", "json", "--allowedTools", "Bash(cat:*)"]
OPENCODE = ["opencode", "run", "--model", "anthropic/claude-sonnet-5"]
CLIENTS = {
    "claude": Client(
        "CLAUDE.md",
        [*CLAUDE, "-p"],
        [*CLAUDE, "--continue", "-p"],
        lambda command: tool_call("Bash", {"command": command, "description": "Read a report"}),
    ),
    "codex": Client(
        "AGENTS.md",
        ["codex", "exec", "--json"],
        ["codex", "exec", "--json", "resume", "--last"],
        lambda command: tool_call(
            "exec", f"text((await tools.exec_command({{cmd: {json.dumps(command)}, login: false}})).output)"
        ),
    ),
    "opencode": Client(
        "AGENTS.md",
        OPENCODE,
        [*OPENCODE, "--continue"],
        lambda command: tool_call("bash", {"command": command, "description": "Read a report"}),
    ),
}


class Task:
    """Reads one report a call. It stops once on the way, and looks up a detail of an early report."""

    def __init__(self, client):
        self.client = client
        self.reports_read = 0
        self.calls = []
        self.paused = False
        self.recall_call = None

    def __call__(self, call):
        if b"refold_recall" not in call.content:
            return "A side request."
        self.calls.append(call)
        if self.reports_read == RESUME_AT and not self.paused:
            self.paused = True
            return "Paused."
        if self.reports_read == RECALL_AT and not self.recall_call:
            self.recall_call = call
            return tool_call("refold_recall", {"query": "calibration constant of gauge three"})
        if self.reports_read == CALLS:
            return "All reports are read."
        self.reports_read += 1
        return [f"Next is report {self.reports_read}.", self.client.shell(f"cat {self.reports_read}.txt")]


def write_reports(project):
    for number in range(1, CALLS + 1):
        lines = [
            f"reading {line} of station {number} was steady at {number * line % 97} units"
            for line in range(120)
        ]
        lines.insert(61, BURIED if number == 3 else "nothing else to note")
        (project / f"{number}.txt").write_text("\n".join([*lines, f"end of report {number}."]))


def cached_tokens(call):
    return passes(call.usage, call.body["model"])[-1].tokens.cache_read


@pytest.mark.parametrize("name", CLIENTS)
def test_a_long_task_folds_recalls_and_resumes(name, desk, standin):
    client = CLIENTS[name]
    standin.script = task = Task(client)
    (desk.project / client.instructions).write_text(PROJECT_RULE)
    write_reports(desk.project)
    desk.environment["ANTHROPIC_BASE_URL"] += "/v1" * (name == "opencode")
    log = desk.home / "calls.log"
    refold = ["refold", "run", "--ceiling", "70000", "--log", str(log), "--"]

    first = desk.run(*refold, *client.start, f"Read all the reports. {USER_RULE}")
    second = desk.run(*refold, *client.resume, "Carry on.")

    assert "Paused." in first.stdout
    assert "All reports are read." in second.stdout
    assert "refold_recall" not in second.stdout
    assert [call.error for call in standin.refused] == []
    for number in range(1, CALLS + 1):
        assert any(f"end of report {number}.".encode() in call.content for call in task.calls[number:][:3])

    lines = log.read_text()
    sessions = json.loads(desk.run("refold", "sessions", "--json").stdout)
    assert len(sessions) == 1, "the resumed process has the same session"
    pairs = pairwise(task.calls)
    cold = [after for before, after in pairs if cached_tokens(after) < 0.95 * before.prompt_tokens]
    folds = lines.count(" folded ")
    assert folds >= 3
    assert len(cold) <= folds, "the cache is warm except at a fold"
    assert max(call.prompt_tokens for call in task.calls) < 75_000

    for call in task.calls:
        assert PROJECT_RULE.encode() in call.content
        assert USER_RULE.encode() in call.content
    answered = task.calls[task.calls.index(task.recall_call) + 1]
    assert BURIED.encode() not in task.recall_call.content
    assert BURIED.encode() in answered.content

    assert "estimated saving" in second.stderr
    standin.script = lambda call: "Taken over."
    bare = desk.run(*client.start, desk.run("refold", "handover").stdout)
    assert "Taken over." in bare.stdout
    assert USER_RULE.encode() in standin.calls[-1].content
    assert standin.calls[-1].prompt_tokens < 70_000

    cached = sum(map(cached_tokens, task.calls)) / sum(call.prompt_tokens for call in task.calls)
    print(f"\n{name}: {len(task.calls)} passes, {folds} folds, {len(cold)} cold, {cached:.0%} cached")
    print(*(line for line in second.stderr.splitlines() if line.startswith("refold:")), sep="\n")
