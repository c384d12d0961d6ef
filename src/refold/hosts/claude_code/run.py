"""Claude Code, which gets the proxy's address in a settings file of its own.

Its settings files outrank the environment, and only `--settings` outranks them. That flag also stays with a
background job, where a variable would stay with the daemon that runs every later job.
"""

import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from refold.hosts.claude_code import HOME_VARIABLE, WINDOW_VARIABLE
from refold.hosts.claude_code.settings import ALLOWED_TOOLS, BASE_URL, status_command
from refold.hosts.settings.install import SERVER_NAME
from refold.hosts.wiring import (
    Door,
    Launch,
    Wiring,
    anthropic_variables,
    is_private_proxy,
    option_values,
    past_http_proxy,
    unseen_routes,
)
from refold.system.files import write_privately
from refold.system.processes import living
from refold.wire.message import Json

_JOB_START_SECONDS = 20


class ClaudeCode(Wiring):
    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        super().__init__(command, environment)
        self._home = Path(environment.get(HOME_VARIABLE) or Path.home() / ".claude")
        self._options = list(option_values(command, "--settings"))
        self._given = _object_in(self._options[-1][1]) if self._options else {}
        self._layers = [*map(_object_in, self._settings_files()), self._given]
        set_by_settings = {name: str(value) for name, value in self._merged("env").items()}
        self._variables = {**environment, **set_by_settings}
        if not (is_private_proxy(set_by_settings.get(BASE_URL)) and self.anthropic_upstream):
            self.anthropic_upstream = self._variables.get(BASE_URL)
        compaction: dict[str, str] = {}
        for settings in self._layers:
            if "autoCompactWindow" in settings:
                compaction[WINDOW_VARIABLE] = str(settings["autoCompactWindow"])
            if "autoCompactEnabled" in settings:
                compaction["DISABLE_AUTO_COMPACT"] = str(not settings["autoCompactEnabled"])
        self.settings = compaction | self._variables

    def warnings(self) -> list[str]:
        return unseen_routes(self._variables)

    @contextmanager
    def launch(self, door: Door) -> Iterator[Launch]:
        files = {"--settings": door.folder / "settings.json"}
        _write(files["--settings"], self._settings_for(door))
        if door.server and not self._has_api_key():
            files["--mcp-config"] = door.folder / "mcp.json"
            server = {"command": door.server[0], "args": door.server[1:]}
            _write(files["--mcp-config"], {"mcpServers": {SERVER_NAME: server}})
        replaced = {position for positions, _ in self._options for position in positions}
        program, *rest = (word for position, word in enumerate(self.command) if position not in replaced)
        try:
            yield Launch(
                [program, *(f"{flag}={path}" for flag, path in files.items()), *rest], dict(self.environment)
            )
        finally:
            if any(self._jobs(door)):  # a job that is started again cannot do without its files
                _write(files["--settings"], self._given)
                _write(door.folder / "mcp.json", {"mcpServers": {}})
            else:
                shutil.rmtree(door.folder, ignore_errors=True)

    def configured_urls(self) -> list[str]:
        return [str(url) for name, url in self._merged("env").items() if name == BASE_URL]

    def has_jobs(self, door: Door) -> bool:
        sessions = [_object_in(str(path)) for path in self._home.glob("sessions/*.json")]
        running = [each for each in sessions if isinstance(each.get("pid"), int) and living(each["pid"])]
        names = {str(each.get(key)) for each in running for key in ("sessionId", "jobId")}
        return any(
            time.time() - written < _JOB_START_SECONDS
            or names & {name, job.get("sessionId"), job.get("resumeSessionId")}
            for name, written, job in self._jobs(door)
        )

    def _jobs(self, door: Door) -> Iterator[tuple[str, float, Json]]:
        for path in self._home.glob("jobs/*/state.json"):
            with suppress(OSError):
                job = _object_in(str(path))
                if door.folder.name in str(job.get("respawnFlags")):
                    yield path.parent.name, path.stat().st_mtime, job

    def _settings_for(self, door: Door) -> Json:
        variables = anthropic_variables(door, self._variables) | past_http_proxy(self._variables)
        settings = {**self._given, "env": _table(self._given, "env") | variables | dict(door.variables)}
        if door.server:
            permissions, status = _table(self._given, "permissions"), self._merged("statusLine")
            settings["permissions"] = permissions | {"allow": [*permissions.get("allow", ()), *ALLOWED_TOOLS]}
            command = status_command(door.statusline, status.get("command"))
            settings["statusLine"] = status | {"type": "command", "command": command}
        return settings

    def _has_api_key(self) -> bool:
        """One that it is sure to use. In a terminal, it may have been told to prefer its login."""
        is_headless = bool({"-p", "--print"} & set(self.command))
        return bool(self._variables.get("ANTHROPIC_API_KEY")) and is_headless

    def _merged(self, key: str) -> Json:
        return {name: value for layer in self._layers for name, value in _table(layer, key).items()}

    def _settings_files(self) -> list[str]:
        """Weakest first."""
        files = {
            "user": self._home / "settings.json",
            "project": Path(".claude/settings.json"),
            "local": Path(".claude/settings.local.json"),
        }
        chosen = [value.split(",") for _, value in option_values(self.command, "--setting-sources")]
        return [str(path) for source, path in files.items() if not chosen or source in chosen[-1]]


WIRING = ClaudeCode


def _object_in(source: str) -> Json:
    """From JSON text or a file. What cannot be read is left for Claude Code to complain of."""
    try:
        text = source if source.lstrip().startswith("{") else Path(source).read_text("utf-8-sig")
        return msgspec.json.decode(text, type=dict)
    except (OSError, ValueError):
        return {}


def _table(settings: Json, key: str) -> Json:
    table = settings.get(key)
    return table if isinstance(table, dict) else {}


def _write(path: Path, content: Any) -> None:
    write_privately(path, msgspec.json.encode(content))
