"""OpenCode's configuration, and which of its providers refold can stand in front of."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from refold.hosts.host import folders_in
from refold.hosts.opencode import data_folder
from refold.hosts.settings import json_text
from refold.wire.message import Json

NAMES = ("opencode.json", "opencode.jsonc")  # weakest first
# What has to follow the base URL that each maker's own SDK takes.
PATH_ENDINGS = {"anthropic": "/v1", "openai": ""}


def user_files() -> list[Path]:
    folder = (folders_in("XDG_CONFIG_HOME") or [Path.home() / ".config"])[0] / "opencode"
    return [folder / name for name in ("config.json", *NAMES)]


def parsed(source: str | Path) -> Json:
    """What cannot be read is left for OpenCode to complain of."""
    try:
        value = json.loads(
            json_text.plain(source if isinstance(source, str) else source.read_text("utf-8-sig"))
        )
    except (OSError, ValueError):
        return {}
    return value if isinstance(value, dict) else {}


def merged(layers: Iterable[Json]) -> Json:
    config: Json = {}
    for key, value in (item for layer in layers for item in layer.items()):
        are_tables = isinstance(value, dict) and isinstance(config.get(key), dict)
        config[key] = merged([config[key], value]) if are_tables else value
    return config


def base_urls(config: Json, environment: Mapping[str, str]) -> dict[str, str | None]:
    """By provider; None for the maker's own. Naming an unused one would change the default model."""
    providers, logins = _table(config.get("provider")), parsed(data_folder() / "auth.json")
    urls: dict[str, str | None] = {}
    for name in PATH_ENDINGS:
        if name in providers or name in logins or environment.get(f"{name.upper()}_API_KEY"):
            urls[name] = environment.get(f"{name.upper()}_BASE_URL")
    for name, provider in providers.items():
        url = str(_table(_table(provider).get("options")).get("baseURL", ""))
        url = re.sub(r"\{env:(\w+)\}", lambda found: environment.get(found[1], ""), url)
        if url.startswith(("http://", "https://")) and "{" not in url:
            urls[name] = url
        elif url:
            urls.pop(name, None)
    # With a login, its plug-ins choose the address themselves.
    return {name: url for name, url in urls.items() if _table(logins.get(name)).get("type") != "oauth"}


def route_name(provider: str) -> str:
    return "opencode-" + re.sub(r"[^A-Za-z0-9]", lambda found: f"_{ord(found[0]):x}", provider).replace(
        "_2d", "-"
    )


def unseen(config: Json, urls: Mapping[str, str | None]) -> list[str]:
    chosen = str(config.get("model", "")).partition("/")[0]
    if urls and (not chosen or chosen in urls):
        return []
    whose = f" to {chosen}" if chosen else ""
    return [f"OpenCode's calls{whose} do not pass through refold: that takes an API key and options.baseURL."]


def _table(value: Any) -> Json:
    return value if isinstance(value, dict) else {}
