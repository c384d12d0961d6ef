"""What refold makes of a request, going by the host that sent it."""

import json
from pathlib import Path

import pytest

from refold import Policy
from refold.adapters.hosts.archiving import archive_unless_proxied
from refold.hosts.logs.transcript import ModelCall, Transcript
from refold.hosts.requests import sender_of
from tests.exchange.support import TASK, Agent, blocks

CLAUDE = {"x-claude-code-session-id": "one", "x-app": "cli"}
SUBAGENT = CLAUDE | {"x-claude-code-agent-id": "a1"}


def metadata(source):
    return {"session-id": "one", "x-codex-turn-metadata": f'{{"thread_source":"{source}"}}'}


@pytest.mark.parametrize(
    ("headers", "has_tools", "label"),
    [
        (CLAUDE, True, "one"),
        (CLAUDE, False, "one (helper)"),
        (SUBAGENT, True, "one (subagent)"),
        (metadata("user"), True, "one"),
        (metadata("thread_title"), True, "one (helper)"),
        (metadata("subagent"), True, "one (subagent)"),
    ],
)
def test_a_label_says_what_a_session_is_for(headers, has_tools, label):
    assert sender_of(headers).label(has_tools=has_tools) == label


def test_a_projects_instructions_cannot_name_the_folder(tmp_path):
    (folder := tmp_path / "R&D größer").mkdir()
    context = "<environment_context>\n  <cwd>{}</cwd>"
    texts = [f'# AGENTS.md\n"text":"{context.format("/")}', context.format(str(folder).replace("&", "&amp;"))]
    body = json.dumps([{"text": text} for text in texts]).encode()

    assert sender_of(metadata("user")).folder(body) == folder


@pytest.mark.parametrize("login", [{"anthropic-beta": "oauth-2025-04-20"}, {"chatgpt-account-id": "a"}])
def test_with_a_subscription_refold_adds_no_tool_and_no_call_and_says_how_to_recall(store, login):
    agent = Agent(store, Policy(ceiling=16_000), scope="team")
    agent.refold.remember("We deploy on Tuesdays.", pin=True)

    while len(agent.folds) < 2:
        agent.work(extra_headers=CLAUDE | login)

    assert not agent.standin.refused
    for call in agent.standin.calls:
        parts = [*call.body["tools"], *(part for each in call.body["messages"] for part in blocks(each))]
        assert not any(part.get("name", "").startswith("refold") for part in parts)
    assert all(text.encode() in call.content for text in ("refold_recall", "Tuesdays", TASK))


def test_a_handover_is_never_a_subagents(store, command):
    for headers in (CLAUDE, SUBAGENT):
        agent = Agent(store, scope="team")
        agent.history[0] = {"role": "user", "content": f"The task of {len(headers)} headers."}
        agent.work(3, extra_headers=headers)

    for name in ([], ["one"]):
        assert "The task of 2 headers." in command("handover", "--scope", "team", *name)


def test_a_handover_is_this_checkouts(command, project, tmp_path, monkeypatch):
    (worktree := tmp_path / "worktree").mkdir()
    (worktree / ".git").write_text(f"gitdir: {project / '.git'}")
    sessions = {"a": (project, False), "b": (project, True), "c": (worktree, False)}
    for name, (folder, is_sidechain) in sessions.items():
        turns = [("user", f"The task of session {name}."), ("assistant", "Done.")] * 2
        lines = [
            {"type": role, "uuid": f"{name}{n}", "parentUuid": f"{name}{n - 1}" if n else None}
            | {"sessionId": name, "cwd": str(folder), "isSidechain": is_sidechain}
            | {"message": {"id": f"msg_{n}", "role": role, "content": text}}
            for n, (role, text) in enumerate(turns)
        ]
        (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, lines)))
        command("import", str(tmp_path / "log.jsonl"))

    assert "session a." in command("handover")
    monkeypatch.chdir(worktree)
    assert "session c." in command("handover")


def test_a_hook_archives_only_what_a_proxy_has_not(store):
    agent = Agent(store, scope="team")
    agent.work(extra_headers=CLAUDE)
    messages = [
        {"role": role, "content": [{"type": "text", "text": "Words."}]} for role in ("user", "assistant") * 2
    ]

    def archived(first_reply_at):
        calls = [ModelCall(1, first_reply_at, []), ModelCall(3, first_reply_at + 60, [])]
        transcript = Transcript(Path("log"), "claude-code", messages, calls)
        return archive_unless_proxied(agent.refold.engine.memory, "team", "one", transcript)

    assert not archived(agent.clock.now - 30)
    assert archived(agent.clock.now + 30), "it was resumed without the proxy"
