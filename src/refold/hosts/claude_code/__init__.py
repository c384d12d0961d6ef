"""Claude Code."""

import re
from collections.abc import Mapping
from pathlib import Path

from refold.hosts.host import Hooks, Host, HostCall, Logs, Markers, Requests, Role, folders_in

HOME_VARIABLE = "CLAUDE_CONFIG_DIR"
WINDOW_VARIABLE = "CLAUDE_CODE_AUTO_COMPACT_WINDOW"
_SESSION_HEADER = "x-claude-code-session-id"


def _log_folders() -> list[Path]:
    config = folders_in("XDG_CONFIG_HOME") or [Path.home() / ".config"]
    homes = folders_in(HOME_VARIABLE) or [Path.home() / ".claude", config[0] / "claude"]
    return [home / "projects" for home in homes]


def _compacts_at(call: HostCall) -> int | None:
    """As seen of version 2.1.358. With other models it waits until the provider refuses a prompt."""
    turned_on = {name for name, value in call.settings.items() if value.lower() in ("1", "true")}
    if _SESSION_HEADER not in call.headers or turned_on & {"DISABLE_COMPACT", "DISABLE_AUTO_COMPACT"}:
        return None
    is_small = "CLAUDE_CODE_DISABLE_1M_CONTEXT" in turned_on or (
        "-4-6" in call.model and "context-1m" not in call.headers.get("anthropic-beta", "")
    )
    window = 200_000 if is_small or not call.window else call.window
    chosen, percent = call.number(WINDOW_VARIABLE), call.number("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE")
    if not (chosen or percent or is_small):
        return 367_000 if window > 400_000 and "-4-6" not in call.model else None
    usable = min(max(chosen, 100_000) if chosen else window, window) - 20_000
    return min(usable - 13_000, usable * (percent or 100) // 100)


def _memory_files(checkout: Path) -> list[Path]:
    """Its instructions, and the notes that it keeps by itself."""
    project = re.sub("[^A-Za-z0-9]", "-", str(checkout))
    notes = [path for folder in _log_folders() for path in sorted((folder / project).glob("memory/*.md"))]
    return [checkout / "CLAUDE.md", checkout / ".claude/CLAUDE.md", *notes]


def _role(headers: Mapping[str, str], has_tools: bool) -> Role:
    if "x-claude-code-agent-id" in headers:
        return "subagent"
    return "helper" if "x-app" in headers and not has_tools else "main"


def _is_subscription(headers: Mapping[str, str]) -> bool:
    return "oauth-" in headers.get("anthropic-beta", "") or " sk-ant-oat" in headers.get("authorization", "")


HOST = Host(
    __name__,
    "claude-code",
    "Claude Code",
    Markers(
        note_tags="system-reminder|local-command-caveat|ide_[a-z_]+|user-prompt-submit-hook",
        output_tags="bash-(?:input|stdout|stderr)|tool_use_error",
        report_tags="task-notification|teammate-message",
        output=r"\[Request interrupted by user|\w{1,30}(?::\S{1,80})? hook (?:feedback|blocking error)",
        chatter=r"<local-command-std(?:out|err)>|<command-name>/(?![^<]{0,99}:)|## Context Usage\n",
        rejection="The user doesn't want to (?:proceed with this tool use|take this action)",
        relaying_note="The user sent (?:a new|the following) message",
        quoting_note=r"(?:Result of calling|Called) the \w{1,99} tool|Note: |<ide_",
        summary="This session is being continued from a previous conversation",
        summary_request="Your task is to create a detailed summary of (?:the|this) ",
        standing="Base directory for this skill:",
        standing_note=r"claudeMd|CLAUDE\.md|\b(?:plan|auto) mode\b|deferred tools|MCP Server Instructions"
        "|skills? (?:are|is|were) (?:available|invoked)|output style|hook additional context|# Environment",
    ),
    Logs(_log_folders, subagents_folder="subagents", subagent_prefix="agent-", output_folder="tool-results"),
    # An event's `cwd` follows the agent's `cd`, but the project stays the same.
    Hooks("Restart Claude Code to use them.", project_variable="CLAUDE_PROJECT_DIR"),
    program="claude",
    memory_files=_memory_files,
    tested_version="2.1.358",
    requests=Requests(
        _role,
        _is_subscription,
        rb'": ?"(?:<system-reminder>\\n)?# Environment\\n[^"\\]{0,99}'
        rb"\\n - Primary working directory: (.{1,999}?)\\n - ",
        {f"anthropic-ratelimit-unified-{period}-utilization": period for period in ("5h", "7d")},
    ),
    session_headers=(_SESSION_HEADER,),
    compacts_at=_compacts_at,
    kept_features={"ENABLE_TOOL_SEARCH": "true", "CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING": "1"},
    bypass_variables=("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"),
)
