"""Where Codex's hooks and MCP servers are set."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

from refold.hosts.codex import HOME_VARIABLE
from refold.hosts.settings.file import SettingsFile
from refold.hosts.settings.install import SERVER_NAME, Commands, moved_home, note_server, set_hooks

BUILT_IN = "openai"  # the provider
# The blank line before it, its header, and every line up to its last setting.
_OWN_TABLE = re.compile(
    rf"(?:^\r?\n)?^\[mcp_servers\.{SERVER_NAME}[.\]].*\n"
    r"(?:(?:[ \t]*(?:#.*|\r)?\n)*[ \t]*[^\s#\[].*(?:\n|\Z))*",
    re.MULTILINE,
)


def folder() -> Path:
    return moved_home(HOME_VARIABLE) or Path.home() / ".codex"


def base_url_key(provider: str) -> list[str]:
    return ["openai_base_url"] if provider == BUILT_IN else ["model_providers", provider, "base_url"]


def edited(commands: Commands | None) -> list[SettingsFile]:
    hooks, servers = SettingsFile(folder() / "hooks.json"), SettingsFile(folder() / "config.toml")
    _set_server(servers, commands.server if commands else None)
    set_hooks(hooks, commands)
    return [hooks, servers]


def _set_server(file: SettingsFile, wanted: dict[str, Any] | None) -> None:
    try:
        document: Any = tomlkit.parse(file.text)
    except TOMLKitError as error:
        raise file.unusable(f"it is not valid TOML ({error})") from error
    servers = document.get("mcp_servers", {})
    if not isinstance(servers, Mapping) or not isinstance(present := servers.get(SERVER_NAME, {}), Mapping):
        raise file.unusable("mcp_servers does not hold tables")
    if not note_server(file, f"mcp_servers.{SERVER_NAME}", present, wanted):
        return
    if not wanted:
        del document["mcp_servers"][SERVER_NAME]
        file.text = _without_own_tables(file.text, tomlkit.dumps(document))
    elif SERVER_NAME in servers:
        document["mcp_servers"][SERVER_NAME].update(wanted)
        file.text = tomlkit.dumps(document)
    elif isinstance(servers, InlineTable):
        servers[SERVER_NAME] = wanted
        file.text = tomlkit.dumps(document)
    else:  # at the very end, no comment is parted from the table that it describes
        table = tomlkit.dumps({"mcp_servers": {SERVER_NAME: wanted}})
        gap = "" if not file.text else "\n" if file.text.endswith("\n") else "\n\n"
        file.text += (gap + table).replace("\n", "\r\n" if "\r\n" in file.text else "\n")


def _without_own_tables(text: str, by_tomlkit: str) -> str:
    """tomlkit also deletes the comments above the next table, so cut lines wherever that is enough."""
    cut = _OWN_TABLE.sub("", text)
    try:
        return cut if tomllib.loads(cut) == tomllib.loads(by_tomlkit) else by_tomlkit
    except tomllib.TOMLDecodeError:
        return by_tomlkit
