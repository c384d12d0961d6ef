"""`refold install`, then the bare client through its own compaction. No proxy is involved."""

import json
import time

from refold.replay.standin import Reply, tool_call

RULE = "Never touch the billing folder."
PINNED = "We deploy on Tuesdays."
FAILING = "ls missing-ledger"
NEEDLE = "the deploy key is kept in vault zebra-4417"
PASTE = " ".join(["Check the size of the export."] * 250)
SUMMARY = "<summary>Some work was done.</summary>"
SPAWN = Reply(
    [
        {
            "type": "function_call",
            "call_id": "call_spawn",
            "namespace": "multi_agent_v1",
            "name": "spawn_agent",
        }
        | {"arguments": json.dumps({"message": "Read the notes."})}
    ],
    native=True,
)


def prepare(desk, host):
    lines = [f"note {number} says nothing much" for number in range(200)]
    lines[100] = NEEDLE
    (desk.project / "notes.txt").write_text("\n".join(lines))
    desk.run("refold", "remember", PINNED, "--pin")
    desk.run("refold", "install", host)
    del desk.environment["REFOLD_STORE"]  # the settings name the store now


def handover_in(call):
    """The one text in a request that holds a handover."""

    def texts(value):
        if isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                yield from texts(item)
        elif isinstance(value, str):
            yield value

    (text,) = [text for text in texts(call.body) if "<refold-data" in text]
    return text


def check_handover(text):
    words, _, quoted = text.partition("<refold-data")
    assert RULE in words
    assert all(fact in quoted for fact in (FAILING, "No such file or directory", PINNED, "</refold-data>"))


def test_claude_code_through_a_real_compact(desk, standin):
    def claude(prompt, *options):
        allowed = "Bash(ls:*),Bash(cat:*),mcp__refold__refold_recall"
        done = desk.run(
            "claude", "-p", prompt, "--output-format", "json", "--allowedTools", allowed, *options
        )
        return json.loads(done.stdout)

    prepare(desk, "claude-code")
    standin.thinking = False  # the host keeps old thinking behind its summary, which the stand-in refuses
    standin.script = [tool_call("Bash", {"command": command}) for command in (FAILING, "cat notes.txt")]
    session = claude(f"Tidy the notes. {RULE}")["session_id"]
    assert PINNED in standin.calls[0].content.decode()
    # Enough text to nearly fill the hook's allowance, and to push the first turn out of the host's view.
    claude(PASTE, "--resume", session)
    claude("Thanks.", "--resume", session)

    standin.script = [SUMMARY]
    claude("/compact", "--resume", session)

    first = len(standin.calls)
    standin.script = [
        tool_call("ToolSearch", {"query": "select:mcp__refold__refold_recall"}),
        tool_call("mcp__refold__refold_recall", {"query": "deploy key vault"}),
        "Found it.",
    ]
    assert claude("Where is the deploy key?", "--resume", session)["result"] == "Found it."

    after, handover = standin.calls[first].content.decode(), handover_in(standin.calls[first])
    check_handover(handover)
    assert PASTE in handover
    assert "Some work was done." in after
    assert after.count(RULE) == handover.count(RULE) > 0
    assert NEEDLE not in after
    assert NEEDLE in standin.calls[-1].content.decode()
    assert not standin.refused

    desk.run("refold", "install", "claude-code", "--undo")
    desk.run("sh", "-c", 'refold handover --store "$0" | claude -p', str(desk.store))
    check_handover(handover := handover_in(standin.calls[-1]))
    assert standin.calls[-1].content.decode().count(PINNED) == handover.count(PINNED)  # no hook has briefed


def test_codex_starts_the_server_and_its_transcript_makes_a_handover(desk, standin):
    """Codex skips hooks until a person trusts them, so this test gives the hook its event."""
    prepare(desk, "codex")
    assert json.loads(desk.run("codex", "mcp", "get", "refold", "--json").stdout)["enabled"]
    standin.script = [tool_call("exec_command", {"cmd": FAILING}), "It is not there."]
    # Otherwise Codex begins without a server that is still starting.
    wait = "mcp_servers.refold.required=true"
    desk.run("codex", "exec", "-c", wait, "--model", "unknown-model", f"Tidy the notes. {RULE}")
    assert "refold" in json.dumps(standin.calls[-1].body["tools"])

    (rollout,) = (desk.home / ".codex" / "sessions").rglob("*.jsonl")
    event = {"hook_event_name": "SessionStart", "source": "compact", "transcript_path": str(rollout)}
    (desk.project / "event.json").write_text(json.dumps(event))
    (group,) = json.loads((desk.home / ".codex" / "hooks.json").read_text())["hooks"]["SessionStart"]
    output = desk.run("sh", "-c", f"{group['hooks'][0]['command']} < event.json").stdout

    check_handover(json.loads(output)["hookSpecificOutput"]["additionalContext"])


def archived(desk, text):
    """By the hook's background job."""
    for _ in range(60):
        if text in desk.run("refold", "recall", f'"{text}"', "--store", str(desk.store)).stdout:
            return True
        time.sleep(0.5)
    return False


def test_claude_codes_subagents_are_archived_when_the_session_ends(desk, standin):
    prepare(desk, "claude-code")
    errand = {"description": "Look", "prompt": "Read the notes.", "run_in_background": False}
    main, sub = iter([tool_call("Agent", errand)]), iter([tool_call("Bash", {"command": "cat notes.txt"})])
    standin.script = lambda call: next(sub if "x-claude-code-agent-id" in call.headers else main, "Done.")
    desk.run("claude", "-p", f"Send someone. {RULE}", "--allowedTools", "Bash(cat:*),Agent")

    assert NEEDLE.encode() not in standin.calls[-1].content
    assert archived(desk, NEEDLE)
    assert RULE in desk.run("refold", "handover", "--store", str(desk.store)).stdout


def test_codexs_subagents_are_archived_with_their_parent(desk, standin):
    prepare(desk, "codex")
    sub = iter([tool_call("exec_command", {"cmd": "cat notes.txt"})])
    main = iter([SPAWN, tool_call("exec_command", {"cmd": "sleep 5"})])
    standin.script = lambda call: next(sub if "x-openai-subagent" in call.headers else main, "Done.")
    desk.run("codex", "exec", "--model", "unknown-model", f"Send someone. {RULE}")

    parent, _ = sorted((desk.home / ".codex" / "sessions").rglob("*.jsonl"))
    event = {"hook_event_name": "SessionEnd", "transcript_path": str(parent)}
    (desk.project / "event.json").write_text(json.dumps(event))
    desk.run("sh", "-c", 'refold hook --store "$0" < event.json', str(desk.store))

    assert NEEDLE not in parent.read_text()
    assert archived(desk, NEEDLE)
