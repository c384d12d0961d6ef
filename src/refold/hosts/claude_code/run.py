"""Claude Code, whose settings files can set its environment over our heads."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from refold.hosts.claude_code import HOME_VARIABLE, WINDOW_VARIABLE
from refold.hosts.wiring import Door, Launch, Wiring, anthropic_variables, option_values, unseen_routes
from refold.wire.message import Json

_BASE_URL = "ANTHROPIC_BASE_URL"


class ClaudeCode(Wiring):
    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        super().__init__(command, environment)
        self._options = list(option_values(command, "--settings"))
        self._given = _settings(self._options[-1][1]) if self._options else {}
        self._set_by_settings: dict[str, str] = {}
        compaction: dict[str, str] = {}
        for settings in (*map(_settings, self._settings_files()), self._given):
            if "autoCompactWindow" in settings:
                compaction[WINDOW_VARIABLE] = str(settings["autoCompactWindow"])
            if "autoCompactEnabled" in settings:
                compaction["DISABLE_AUTO_COMPACT"] = str(not settings["autoCompactEnabled"])
            self._set_by_settings |= {name: str(value) for name, value in _variables(settings).items()}
        self.settings = {**compaction, **environment, **self._set_by_settings}
        self.anthropic_upstream = self._set_by_settings.get(_BASE_URL, self.anthropic_upstream)

    def warnings(self) -> list[str]:
        return unseen_routes({**self.environment, **self._set_by_settings})

    @contextmanager
    def launch(self, door: Door) -> Iterator[Launch]:
        changes = anthropic_variables(door, {**self.environment, **self._set_by_settings})
        environment = self.environment_with(changes)
        if _BASE_URL not in self._set_by_settings:
            yield Launch(self.command, environment)
            return
        # Only `--settings` outranks those files. It names a private file, since the URL holds the token.
        with tempfile.TemporaryDirectory(prefix="refold-") as folder:
            path = Path(folder) / "settings.json"
            path.write_bytes(msgspec.json.encode({**self._given, "env": _variables(self._given) | changes}))
            replaced = {position for positions, _ in self._options for position in positions}
            program, *rest = (word for position, word in enumerate(self.command) if position not in replaced)
            yield Launch([program, "--settings", str(path), *rest], environment)

    def _settings_files(self) -> list[str]:
        """Weakest first."""
        home = Path(self.environment.get(HOME_VARIABLE) or Path.home() / ".claude")
        files = {
            "user": home / "settings.json",
            "project": Path(".claude/settings.json"),
            "local": Path(".claude/settings.local.json"),
        }
        chosen = [value.split(",") for _, value in option_values(self.command, "--setting-sources")]
        return [str(path) for source, path in files.items() if not chosen or source in chosen[-1]]


WIRING = ClaudeCode


def _settings(source: str) -> Json:
    """From JSON text or a file. What cannot be read is left for Claude Code to complain of."""
    try:
        text = source if source.lstrip().startswith("{") else Path(source).read_bytes()
        return msgspec.json.decode(text, type=dict)
    except (OSError, ValueError):
        return {}


def _variables(settings: Json) -> Json:
    variables = settings.get("env")
    return variables if isinstance(variables, dict) else {}
