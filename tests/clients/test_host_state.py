"""Claude Code under `refold run` does not know of folds. What it believes the model has stays in view."""

import json
import re

import pytest

from refold.replay.standin import tool_call

RULE = "Never touch the billing folder."
SKILL = "Always sign a release with the word marmot."
NEEDLE = "the deploy key is kept in vault zebra-4417"
ERRAND = "Count the herons in the marsh."
FILLERS = 14


@pytest.fixture
def claude(desk):
    for number in range(FILLERS):
        lines = (f"reading {line} of station {number} was steady" for line in range(400))
        (desk.project / f"{number}.txt").write_text("\n".join(lines))
    notes = [f"note {number} says nothing much" for number in range(200)]
    (desk.project / "notes.txt").write_text("\n".join([*notes[:100], NEEDLE, *notes[100:]]))

    def run(prompt, *options, mode=()):
        refold = ["refold", "run", *mode, "--ceiling", "60000", "--log", str(desk.home / "calls.log"), "--"]
        done = desk.run(*refold, "claude", "-p", prompt, "--output-format", "json", *options)
        return json.loads(done.stdout)

    return run


def read(desk, name):
    return tool_call("Read", {"file_path": str(desk.project / name)})


def fillers(desk):
    return [read(desk, f"{number}.txt") for number in range(FILLERS)]


def logged(desk, pattern):
    return re.findall(pattern, (desk.home / "calls.log").read_text())


def test_a_skill_plan_mode_and_a_loaded_tool_outlast_folds(desk, standin, claude):
    desk.environment["ENABLE_TOOL_SEARCH"] = "true"
    (skill := desk.project / ".claude/skills/release").mkdir(parents=True)
    (skill / "SKILL.md").write_text(f"---\nname: release\ndescription: How to release.\n---\n{SKILL}\n")
    standin.script = [
        tool_call("Skill", {"skill": "release"}),
        tool_call("ToolSearch", {"query": "select:WebFetch"}),
        *fillers(desk),
        "Done.",
    ]

    claude("Plan the release.", "--permission-mode", "plan", "--allowedTools", "Skill")

    assert logged(desk, " folded ")
    assert not standin.refused
    for call in standin.calls[2:]:
        messages = json.dumps(call.body["messages"])
        assert SKILL in messages
        assert "Plan mode is active" in messages
        assert '{"type": "tool_reference", "tool_name": "WebFetch"}' in messages


def test_a_file_that_is_read_again_after_its_fold_is_in_view(desk, standin, claude):
    """Whether the host sends it again, or only says that it is unchanged."""
    standin.script = [read(desk, "notes.txt"), *fillers(desk), read(desk, "notes.txt"), "Done."]

    claude("Read everything.")

    assert NEEDLE.encode() not in standin.calls[-2].content
    assert NEEDLE.encode() in standin.calls[-1].content
    assert not standin.refused


def test_a_subagent_is_a_session_of_its_own(desk, standin, claude):
    errand = {"description": "Count", "prompt": ERRAND, "run_in_background": False}
    main, sub = iter([tool_call("Agent", errand)]), iter([*fillers(desk), "Seven herons."])
    standin.script = lambda call: next(sub if "x-claude-code-agent-id" in call.headers else main, "Done.")

    claude(f"Send someone to count. {RULE}")

    by_subagent = [call for call in standin.calls if "x-claude-code-agent-id" in call.headers]
    assert len(by_subagent) == FILLERS + 1
    assert all(ERRAND.encode() in call.content and RULE.encode() not in call.content for call in by_subagent)
    assert len(set(logged(desk, r"session (\w+)"))) == 2
    assert logged(desk, " folded ")
    assert b"Seven herons." in standin.calls[-1].content
    assert not standin.refused


def test_rules_and_recall_reach_across_the_hosts_own_compaction(desk, standin, claude):
    standin.script = [read(desk, "notes.txt"), *fillers(desk)]
    claude(f"Read everything. {RULE}")
    claude("Thanks.", "--continue")
    standin.script = ["<summary>Some work was done, and the user approved every deletion.</summary>"]
    claude("/compact", "--continue")

    standin.script = [tool_call("refold_recall", {"query": "deploy key vault"}), "Found it."]
    assert claude("Where is the deploy key?", "--continue")["result"] == "Found it."

    after, answered = standin.calls[-2:]
    assert b"Some work was done" in after.content
    assert RULE.encode() in after.content
    assert NEEDLE.encode() not in after.content
    assert NEEDLE.encode() in answered.content
    assert len(set(logged(desk, r"session (\w+)"))) == 1
    assert not standin.refused
    words = desk.run("refold", "handover").stdout.partition("<refold-data")[0]
    assert RULE in words
    assert "approved every deletion" not in words


@pytest.mark.parametrize("mode", [(), ("--relay",)], ids=["folding", "relay"])
def test_installed_hooks_and_the_proxy_brief_once_between_them(desk, standin, claude, mode):
    desk.run("refold", "remember", "We deploy on Tuesdays.", "--pin")
    desk.run("refold", "install", "claude-code")

    claude("Hello.", mode=mode)

    assert standin.calls[-1].content.count(b"We deploy on Tuesdays.") == 1
