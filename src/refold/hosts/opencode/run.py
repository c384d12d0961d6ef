"""OpenCode, whose strongest configuration is a variable."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from refold.hosts.opencode import settings
from refold.hosts.wiring import Door, Launch, Wiring

_CONTENT = "OPENCODE_CONFIG_CONTENT"


class OpenCode(Wiring):
    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        super().__init__(command, environment)
        self._given = settings.parsed(environment.get(_CONTENT, ""))
        self._config = settings.merged([*map(settings.parsed, self._files()), self._given])
        self._urls = settings.base_urls(self._config, environment)
        self._routes: dict[
            str, tuple[str, str]
        ] = {}  # by provider: the proxy's name for it, and what follows
        makers: dict[str, str | None] = {}
        for name, url in self._urls.items():
            ending = settings.PATH_ENDINGS.get(name)
            if ending is not None and (url is None or url.endswith(ending)):
                makers[name], self._routes[name] = url and url.removesuffix(ending), (name, ending)
            elif url:
                self._routes[name] = settings.route_name(name), ""
                self.named_upstreams[settings.route_name(name)] = url
        self.anthropic_upstream, self.openai_upstream = makers.get("anthropic"), makers.get("openai")

    def warnings(self) -> list[str]:
        return settings.unseen(self._config, self._urls)

    def configured_urls(self) -> list[str]:
        return list(filter(None, settings.base_urls(self._config, {}).values()))

    @contextmanager
    def launch(self, door: Door) -> Iterator[Launch]:
        providers = {
            name: {"options": {"baseURL": door.secret_url(route) + ending}}
            for name, (route, ending) in self._routes.items()
        }
        content = settings.merged([self._given, {"provider": providers} if providers else {}])
        yield Launch(self.command, self.environment_with({_CONTENT: json.dumps(content), **door.variables}))

    def _files(self) -> list[Path]:
        """Weakest first."""
        upwards = []
        for folder in (Path.cwd(), *Path.cwd().parents):
            upwards.append(folder)
            if (folder / ".git").exists():
                break
        named = [Path(path) for path in [self.environment.get("OPENCODE_CONFIG")] if path]
        folders = [*reversed(upwards), *(folder / ".opencode" for folder in upwards)]
        folders += [Path(path) for path in [self.environment.get("OPENCODE_CONFIG_DIR")] if path]
        return [
            *settings.user_files(),
            *named,
            *(folder / name for folder in folders for name in settings.NAMES),
        ]


WIRING = OpenCode
