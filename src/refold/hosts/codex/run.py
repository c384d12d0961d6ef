"""Codex, which takes its base URL from its configuration.

Its provider keeps its id, because Codex lists and resumes only the sessions of the current provider.
"""

import json
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from refold.hosts.codex import HOME_VARIABLE
from refold.hosts.wiring import PROJECT_PREFIX, TOKEN_HEADER, Door, Launch, Wiring, option_values

_BUILT_IN = "openai"
_TOKEN_VARIABLE = "REFOLD_TOKEN"


class Codex(Wiring):
    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        super().__init__(command, environment)
        self._overrides = list(option_values(command, "-c", "--config"))
        config = self._configuration()
        self.settings = {key: str(value) for key, value in config.items()}
        self._provider = str(config.get("model_provider", _BUILT_IN))
        self._table = f"model_providers.{self._provider}"
        self._url_key = "openai_base_url" if self._provider == _BUILT_IN else f"{self._table}.base_url"
        self._can_redirect = "--oss" not in command and (
            self._provider == _BUILT_IN or any(key.startswith(f"{self._table}.") for key in config)
        )
        # Codex itself ignores OPENAI_BASE_URL, and its login must not go where that points.
        self.openai_upstream = str(config.get(self._url_key, "")) or None

    def warnings(self) -> list[str]:
        if self._can_redirect:
            return []
        return ["Codex's calls do not pass through refold: list its provider under model_providers."]

    @contextmanager
    def launch(self, door: Door) -> Iterator[Launch]:
        if not self._can_redirect:
            yield Launch(self.command, dict(self.environment))
            return
        settings = {self._url_key: door.open_url("openai")}
        if self._provider == _BUILT_IN:
            project = self.environment.get("OPENAI_PROJECT", "")
            changes = {"OPENAI_PROJECT": f"{PROJECT_PREFIX}{door.token}:{project}"}
        else:
            settings[f"{self._table}.env_http_headers.{TOKEN_HEADER}"] = _TOKEN_VARIABLE
            changes = {_TOKEN_VARIABLE: door.token}
        flags = [word for key, value in settings.items() for word in ("-c", f"{key}={json.dumps(value)}")]
        after = self._overrides[-1][0].stop if self._overrides else 1  # the last override wins
        yield Launch([*self.command[:after], *flags, *self.command[after:]], self.environment_with(changes))

    def _configuration(self) -> dict[str, Any]:
        """By dotted key."""
        home = Path(self.environment.get(HOME_VARIABLE) or Path.home() / ".codex")
        config = _read(home / "config.toml")
        for _, profile in option_values(self.command, "-p", "--profile"):
            config |= _read(home / f"{profile}.config.toml")
        for _, override in self._overrides:
            key, _, text = override.partition("=")
            try:
                value = tomllib.loads(f"value = {text}")["value"]
            except tomllib.TOMLDecodeError:
                value = text.strip()
            config |= _flattened({key.strip(): value})
        return config


WIRING = Codex


def _read(path: Path) -> dict[str, Any]:
    try:
        return _flattened(tomllib.loads(path.read_text(encoding="utf-8")))
    except (OSError, ValueError):
        return {}  # Codex will say what is wrong with it


def _flattened(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= _flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat
