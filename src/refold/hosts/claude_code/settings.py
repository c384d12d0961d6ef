"""Where Claude Code's hooks and MCP servers are set."""

from pathlib import Path

from refold.hosts.claude_code import HOME_VARIABLE
from refold.hosts.settings.file import SettingsFile
from refold.hosts.settings.install import Commands, moved_home, set_hooks, set_json_server


def edited(commands: Commands | None) -> list[SettingsFile]:
    moved = moved_home(HOME_VARIABLE)
    hooks = SettingsFile((moved or Path.home() / ".claude") / "settings.json")
    servers = SettingsFile((moved or Path.home()) / ".claude.json")
    set_json_server(servers, "mcpServers", commands.server if commands else None)
    set_hooks(hooks, commands)
    return [hooks, servers]
