"""Codex.

It is why the proxy takes compressed requests, which it sends when signed in with ChatGPT, and answers a
WebSocket with 426, on which it falls back to HTTP at once.
"""

import re
from collections.abc import Mapping
from pathlib import Path

from refold.hosts.host import Hooks, Host, HostCall, Logs, Markers, Requests, Role, folders_in

HOME_VARIABLE = "CODEX_HOME"


def _log_folders() -> list[Path]:
    homes = folders_in(HOME_VARIABLE) or [Path.home() / ".codex"]
    return [home / name for home in homes for name in ("sessions", "archived_sessions")]


def _compacts_at(call: HostCall) -> int | None:
    """As seen of version 0.177.4."""
    if "x-codex-turn-metadata" not in call.headers:
        return None
    usual = (call.number("model_context_window") or 272_000) * 9 // 10
    return min(call.number("model_auto_compact_token_limit") or usual, usual)


def _role(headers: Mapping[str, str], _: bool) -> Role:
    source = re.search(r'"thread_source":"(\w+)"', headers.get("x-codex-turn-metadata", ""))
    if source and any(word in source[1] for word in ("title", "memory", "guardian", "summar", "recap")):
        return "helper"
    return "subagent" if "x-openai-subagent" in headers or (source and source[1] == "subagent") else "main"


HOST = Host(
    __name__,
    "codex",
    "Codex",
    Markers(
        output_tags="turn_aborted|user_shell_command",
        report_tags="subagent_notification",
        rejection="(?:exec command|patch) rejected by user",
        summary="Another language model started to solve this problem",
        summary_request="You are performing a CONTEXT CHECKPOINT COMPACTION",
        standing=r"# AGENTS\.md instructions|<(?:environment_context|user_instructions|skill)>",
    ),
    Logs(_log_folders),
    Hooks("Restart Codex and trust the hooks with /hooks. Until then it skips them without a word."),
    program="codex",
    memory_files=lambda checkout: [checkout / "AGENTS.md"],
    tested_version="0.177.4",
    requests=Requests(
        _role,
        lambda headers: "chatgpt-account-id" in headers,
        rb'"text": ?"<environment_context>\\n *<cwd>([^<]{1,999})</cwd>',
    ),
    session_headers=("session-id", "session_id"),
    compacts_at=_compacts_at,
    openai_backends={"chatgpt-account-id": "https://chatgpt.com/backend-api/codex"},
)
