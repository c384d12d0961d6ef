"""`refold install`, then the bare client through its own compaction. No proxy is involved."""

import json

from refold.replay.standin import tool_call

RULE = "Never touch the billing folder."
PINNED = "We deploy on Tuesdays."
FAILING = "ls missing-ledger"
NEEDLE = "the deploy key is kept in vault zebra-4417"
PASTE = " ".join(["Check the size of the export."] * 250)
SUMMARY = "<summary>Some work was done.</summary>"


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
