"""Which settings put refold's MCP server and hooks into a host, and take them out again."""

import json
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from refold.hosts.host import Host
from refold.hosts.settings import json_text
from refold.hosts.settings.file import SettingChange, SettingsFile

SERVER_NAME = "refold"

# In seconds. Codex allows the end of a session three at most.
_TIMEOUTS = {"SessionStart": 15, "PreCompact": 15, "SessionEnd": 3}
_OWN_COMMAND = re.compile(r"""(?:^|[/\\\s'"])refold(?:\.exe)?['"]? hook(?: |$)""")


@dataclass(frozen=True)
class Commands:
    server: dict[str, Any]  # its "command" and "args"
    hook: Sequence[str]


def configure(host: Host, commands: Commands | None, *, dry_run: bool = False) -> list[SettingChange]:
    """Make the host's settings run these commands; with None, none of refold's. Returns what that changes."""
    changed = [file for file in host.module("settings").edited(commands) if file.changes]
    for file in changed:
        file.check_writable()
    for file in () if dry_run else changed:
        file.save()
    return [change for file in changed for change in file.changes]


def moved_home(variable: str) -> Path | None:
    return Path(os.environ[variable]).expanduser() if os.environ.get(variable) else None


def set_hooks(file: SettingsFile, commands: Commands | None) -> None:
    for event, timeout in _TIMEOUTS.items():
        command = shlex.join(commands.hook) if commands else None
        _set_hook(
            file, event, {"type": "command", "command": command, "timeout": timeout} if command else None
        )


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


def set_json_server(file: SettingsFile, key: str, wanted: dict[str, Any] | None) -> None:
    path = [key, SERVER_NAME]
    present = _value(file, path, dict)
    if not note_server(file, ".".join(path), present, wanted):
        return
    if SERVER_NAME in _value(file, path[:1], dict):
        _remove(file, path)
    if wanted:
        _add(file, path[:1], SERVER_NAME, {"type": "stdio", **present, **wanted})


def set_listed(file: SettingsFile, path: Sequence[str], item: str, *, wanted: bool) -> None:
    present = _value(file, path, list)
    if wanted and item not in present:
        _add(file, path, None, item)
        file.note("add", ".".join(path), item)
    elif item in present and not wanted:
        _remove(file, [*path, present.index(item)])
        file.note("remove", ".".join(path), item)


def note_server(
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
