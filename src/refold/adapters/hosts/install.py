"""Which settings put refold's MCP server and hooks into a host, and take them out again."""

import json
import os
import re
import shlex
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

from refold.adapters.hosts import json_text
from refold.adapters.hosts.settings_file import Change, SettingsFile

SERVER_NAME = "refold"

# In seconds. Codex allows the end of a session three at most.
_TIMEOUTS = {"SessionStart": 15, "PreCompact": 15, "SessionEnd": 3}
_OWN_COMMAND = re.compile(r"""(?:^|[/\\\s'"])refold(?:\.exe)?['"]? hook(?: |$)""")
# The blank line before it, its header, and every line up to its last setting.
_OWN_TABLE = re.compile(
    rf"(?:^\r?\n)?^\[mcp_servers\.{SERVER_NAME}[.\]].*\n"
    r"(?:(?:[ \t]*(?:#.*|\r)?\n)*[ \t]*[^\s#\[].*(?:\n|\Z))*",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Commands:
    server: Sequence[str]
    hook: Sequence[str]


def configure(host: str, commands: Commands | None, *, dry_run: bool = False) -> list[Change]:
    """Make the host's settings run these commands; with None, none of refold's. Returns what that changes."""
    server = {"command": commands.server[0], "args": list(commands.server[1:])} if commands else None
    if host == "codex":
        folder = _folder("CODEX_HOME") or Path.home() / ".codex"
        hooks, servers = SettingsFile(folder / "hooks.json"), SettingsFile(folder / "config.toml")
        _set_toml_server(servers, server)
    else:
        moved = _folder("CLAUDE_CONFIG_DIR")
        hooks = SettingsFile((moved or Path.home() / ".claude") / "settings.json")
        servers = SettingsFile((moved or Path.home()) / ".claude.json")
        _set_json_server(servers, server)
    for event, timeout in _TIMEOUTS.items():
        _set_hook(hooks, event, _handler(commands.hook, timeout) if commands else None)

    changed = [file for file in (hooks, servers) if file.changes]
    for file in changed:
        file.check_writable()
    for file in () if dry_run else changed:
        file.save()
    return [change for file in changed for change in file.changes]


def _folder(variable: str) -> Path | None:
    return Path(os.environ[variable]).expanduser() if os.environ.get(variable) else None


def _handler(command: Sequence[str], timeout: int) -> dict[str, Any]:
    return {"type": "command", "command": shlex.join(command), "timeout": timeout}


def _set_hook(file: SettingsFile, event: str, wanted: dict[str, Any] | None) -> None:
    own = [
        (["hooks", event, group_index, "hooks", index], handler)
        for group_index, group in enumerate(_value(file, ["hooks", event], list))
        if isinstance(group, dict) and isinstance(group.get("hooks"), list)
        for index, handler in enumerate(group["hooks"])
        if isinstance(handler, dict) and _OWN_COMMAND.search(str(handler.get("command")))
    ]
    if wanted and [handler["command"] for _, handler in own] == [wanted["command"]]:
        return
    for path, handler in reversed(own):
        alone = len(_value(file, path[:-1], list)) == 1
        _remove(file, path[:3] if alone else path)
        file.note("remove", f"hooks.{event}", handler["command"])
    if wanted:
        _add(file, ["hooks", event], None, {"hooks": [wanted]})
        file.note("add", f"hooks.{event}", wanted["command"])


def _set_json_server(file: SettingsFile, wanted: dict[str, Any] | None) -> None:
    path = ["mcpServers", SERVER_NAME]
    present = _value(file, path, dict)
    if not _note_server(file, ".".join(path), present, wanted):
        return
    if SERVER_NAME in _value(file, path[:1], dict):
        _remove(file, path)
    if wanted:
        _add(file, path[:1], SERVER_NAME, {"type": "stdio", **present, **wanted})


def _set_toml_server(file: SettingsFile, wanted: dict[str, Any] | None) -> None:
    try:
        document: Any = tomlkit.parse(file.text)
    except TOMLKitError as error:
        raise file.unusable(f"it is not valid TOML ({error})") from error
    servers = document.get("mcp_servers", {})
    if not isinstance(servers, Mapping) or not isinstance(present := servers.get(SERVER_NAME, {}), Mapping):
        raise file.unusable("mcp_servers does not hold tables")
    if not _note_server(file, f"mcp_servers.{SERVER_NAME}", present, wanted):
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


def _note_server(
    file: SettingsFile, setting: str, present: Mapping[str, Any], wanted: Mapping[str, Any] | None
) -> bool:
    """Whether the server's entry has to change. Its other fields are the user's, and may hold secrets."""
    if not isinstance(present.get("args", []), list):
        raise file.unusable(f"{setting}.args is not a list")
    before, after = (
        shlex.join(map(str, [server.get("command", ""), *server.get("args", ())])) if server else None
        for server in (present, wanted)
    )
    if before and before != after:
        file.note("remove", setting, before)
    if after and before != after:
        file.note("add", setting, after)
    return before != after


def _value(file: SettingsFile, path: Sequence[Any], kind: type) -> Any:
    """What the JSON holds there, or an empty one of that kind."""
    try:
        value = json.loads(file.text.strip() or "{}")
    except (ValueError, RecursionError) as error:
        raise file.unusable(f"it is not valid JSON ({error})") from error
    for depth, key in enumerate(path):
        if isinstance(key, str) and not isinstance(value, dict):
            raise file.unusable(f"{'.'.join(path[:depth]) or 'its content'} is not a JSON object")
        if isinstance(key, str) and key not in value:
            return kind()
        value = value[key]
    if not isinstance(value, kind):
        raise file.unusable(f"{'.'.join(path)} is not a JSON {'object' if kind is dict else 'array'}")
    return value


def _add(file: SettingsFile, container: Sequence[str], name: str | None, value: object) -> None:
    file.text = file.text if file.text.strip() else "{}\n"
    if container and container[-1] not in _value(file, container[:-1], dict):
        _add(file, container[:-1], container[-1], [value] if name is None else {name: value})
    else:
        file.text = json_text.added(file.text, container, name, value)


def _remove(file: SettingsFile, path: Sequence[Any]) -> None:
    """Together with the containers that held nothing else."""
    while len(path) > 1 and len(_value(file, path[:-1], object)) == 1:
        path = path[:-1]
    file.text = json_text.removed(file.text, path)
