"""Claude Code."""

from pathlib import Path

from refold.hosts.host import Hooks, Host, Logs, Markers, folders_in

HOME_VARIABLE = "CLAUDE_CONFIG_DIR"


def _log_folders() -> list[Path]:
    config = folders_in("XDG_CONFIG_HOME") or [Path.home() / ".config"]
    homes = folders_in(HOME_VARIABLE) or [Path.home() / ".claude", config[0] / "claude"]
    return [home / "projects" for home in homes]


HOST = Host(
    __name__,
    "claude-code",
    "Claude Code",
    Markers(
        note_tags="system-reminder|local-command-caveat|ide_[a-z_]+|user-prompt-submit-hook",
        output_tags="(?:local-command|bash)-std(?:out|err)|task-notification|teammate-message|tool_use_error",
        output=r"\[Request interrupted by user",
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
    session_headers=("x-claude-code-session-id",),
    kept_features={"ENABLE_TOOL_SEARCH": "true", "CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING": "1"},
    bypass_variables=("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"),
)
