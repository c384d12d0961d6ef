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
from refold.hosts.codex.settings import BUILT_IN, base_url_key
from refold.hosts.settings.install import SERVER_NAME
from refold.hosts.wiring import PROJECT_PREFIX, TOKEN_HEADER, Door, Launch, Wiring, option_values

_TOKEN_VARIABLE = "REFOLD_TOKEN"


class Codex(Wiring):
    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        super().__init__(command, environment)
        self._overrides = list(option_values(command, "-c", "--config"))
        self._home = Path(environment.get(HOME_VARIABLE) or Path.home() / ".codex")
        config = self._configuration()
        self.settings = {key: str(value) for key, value in config.items()}
        self._provider = str(config.get("model_provider", BUILT_IN))
        self._table = f"model_providers.{self._provider}"
        self._url_key = ".".join(base_url_key(self._provider))
        self._can_redirect = "--oss" not in command and (
            self._provider == BUILT_IN or any(key.startswith(f"{self._table}.") for key in config)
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
        settings: dict[str, object] = {self._url_key: door.open_url("openai")}
        if self._provider == BUILT_IN:
            project = self.environment.get("OPENAI_PROJECT", "")
            changes = {"OPENAI_PROJECT": f"{PROJECT_PREFIX}{door.token}:{project}"}
        else:
            settings[f"{self._table}.env_http_headers.{TOKEN_HEADER}"] = _TOKEN_VARIABLE
            changes = {_TOKEN_VARIABLE: door.token}
        changes |= door.variables
        if door.server and self._is_on_subscription():
            program, *arguments = door.server
            server = {"command": program, "args": arguments, "env_vars": list(door.variables)}
            settings |= {f"mcp_servers.{SERVER_NAME}.{key}": value for key, value in server.items()}
        flags = [
            word
            for key, value in settings.items()
            for word in ("-c", f"{key}={json.dumps(value, ensure_ascii=False)}")
        ]
        after = self._overrides[-1][0].stop if self._overrides else 1  # the last override wins
        yield Launch([*self.command[:after], *flags, *self.command[after:]], self.environment_with(changes))

    def configured_urls(self) -> list[str]:
        return list(filter(None, [self.openai_upstream]))

    def _is_on_subscription(self) -> bool:
        """Or may be: a login can be in the system's keyring."""
        try:
            return bool(json.loads((self._home / "auth.json").read_bytes()).get("tokens"))
        except (OSError, ValueError, AttributeError):
            return self._provider == BUILT_IN and not self.environment.get("CODEX_API_KEY")

    def _configuration(self) -> dict[str, Any]:
        """By dotted key."""
        config = _read(self._home / "config.toml")
        for _, profile in option_values(self.command, "-p", "--profile"):
            config |= _read(self._home / f"{profile}.config.toml")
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
