"""The settings that a project's calls get, and where each came from."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from refold import config
from refold.errors import InvalidInput
from refold.proxy.service.state import Service, ServiceFolder
from refold.window.policy import Policy

_SECRETS_OF_A_URL = re.compile(r"(?<=://).*@|\?.*", re.DOTALL)
_OFF = ("0", "false")


@dataclass
class ChosenSetting:
    name: str
    value: Any
    origin: str  # a file or a variable


@dataclass
class InForce:
    policy: Policy | None = None  # None if a variable is bad
    chosen: list[ChosenSetting] = field(default_factory=list)  # those that are not at their default
    differing: list[str] = field(default_factory=list)  # variables that this shell and the proxy disagree on
    faults: list[str] = field(default_factory=list)


def adopt_settings(folder: ServiceFolder, service: Service | None, project: Path) -> InForce:
    """From here on this process has the background proxy's variables, if there is one, and so its store."""
    found, shell = InForce(), _variables()
    if service:
        service.adopt_environment()
    variables = _variables()
    found.differing = sorted({config.variable_for(name) for name, _ in shell.items() ^ variables.items()})
    users = _users_settings(folder, found.faults)
    origins = dict.fromkeys(users, str(config.user_file()))
    try:
        found.policy = config.policy_for(project, users=users)
        if (own := config.project_file(project)) != config.user_file():
            origins |= dict.fromkeys(config.read_file(own, is_users=False), str(own))
    except InvalidInput as error:
        found.faults.append(str(error))
        with suppress(InvalidInput):
            found.policy = config.policy_for(None, users=users)
    origins |= {name: config.variable_for(name) + " at `refold on`" * bool(service) for name in variables}
    changed = _changed(found.policy or Policy(), users | variables)
    found.chosen = [ChosenSetting(name, value, origins[name]) for name, value in changed]
    config.fill_variables(users)
    return found


def _variables() -> dict[str, str]:
    names = (*config.policy_types(), *config.USER_ONLY)
    return {name: text for name in names if (text := os.environ.get(config.variable_for(name)))}


def _users_settings(folder: ServiceFolder, faults: list[str]) -> dict[str, Any]:
    try:
        return config.read_user_file()
    except InvalidInput as error:
        faults.append(str(error))
        return json.loads(folder.good_settings.read_bytes()) if folder.good_settings.exists() else {}


def _changed(policy: Policy, given: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name in config.policy_types():
        if (value := getattr(policy, name)) != getattr(Policy(), name):
            yield name, value
    for name, kind in config.USER_ONLY.items():
        if (value := given.get(name)) is None or (kind is bool and str(value).lower() in _OFF):
            continue
        yield name, _SECRETS_OF_A_URL.sub("", value) if "://" in str(value) else value
