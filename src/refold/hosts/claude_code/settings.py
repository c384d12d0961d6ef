"""Where Claude Code's hooks and MCP servers are set."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from refold.hosts.claude_code import HOME_VARIABLE
from refold.hosts.settings.file import SettingsFile
from refold.hosts.settings.install import (
    SERVER_NAME,
    Commands,
    moved_home,
    set_hooks,
    set_json_server,
    set_listed,
)

BASE_URL = "ANTHROPIC_BASE_URL"
# They only read, so they need no prompt.
ALLOWED_TOOLS = [f"mcp__{SERVER_NAME}__{tool}" for tool in ("refold_recall", "refold_why")]


def folder() -> Path:
    return moved_home(HOME_VARIABLE) or Path.home() / ".claude"


def servers_file() -> Path:
    return (moved_home(HOME_VARIABLE) or Path.home()) / ".claude.json"


def status_command(own: Sequence[str], present: object) -> str:
    """One that shows the user's status line, and then refold's."""
    if not isinstance(present, str) or not present.strip():
        return shlex.join(own)
    return (
        present
        if "refold" in present and " statusline" in present
        else shlex.join([*own, "--after", present])
    )


def edited(commands: Commands | None) -> list[SettingsFile]:
    settings, servers = SettingsFile(folder() / "settings.json"), SettingsFile(servers_file())
    set_json_server(servers, "mcpServers", commands.server if commands else None)
    set_hooks(settings, commands)
    for tool in ALLOWED_TOOLS:
        set_listed(settings, ["permissions", "allow"], tool, wanted=bool(commands))
    return [settings, servers]
