"""Pointing a program at the proxy, and finding out where it pointed before."""

import os
import re
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from refold.hosts.registry import HOSTS, PROGRAMS
from refold.system.processes import program_name

# Followed by a provider's name, this stands for that provider's base URL, and nothing is guessed.
PROVIDER_PATH = "/to/"
TOKEN_HEADER = "x-refold-token"
TOKEN_PATH = "/token/"  # for clients that can be given a base URL but no header
# Codex's built-in provider takes neither safely: its base URL would show in the process list. It does fill
# this header from the environment, so `refold run` wraps the user's value as PREFIX + token + ":" + value.
PROJECT_HEADER = "openai-project"
PROJECT_PREFIX = "refold:"

_HTTP_PROXIES = ("http_proxy", "https_proxy", "all_proxy")
_PRIVATE_PROXY = re.compile(rf"http://127\.0\.0\.1:\d+{TOKEN_PATH}[\w-]+{PROVIDER_PATH}")


@dataclass(frozen=True)
class Door:
    """A private proxy. Other users can read a process's arguments, so the token never goes into one."""

    url: str
    token: str
    leads_to_anthropic: bool  # as opposed to a gateway of the user's
    folder: Path  # a private one, for files that the command needs; not yet made
    statusline: Sequence[str] = ()
    server: Sequence[str] = ()  # refold's MCP server, unless there is no store
    variables: Mapping[str, str] = field(default_factory=dict)  # for that server and for refold's hooks

    def open_url(self, provider: str) -> str:
        return f"{self.url}{PROVIDER_PATH}{provider}"

    def secret_url(self, provider: str) -> str:
        return f"{self.url}{TOKEN_PATH}{self.token}{PROVIDER_PATH}{provider}"


@dataclass(frozen=True)
class Launch:
    command: list[str]
    environment: dict[str, str]


class Wiring:
    """For any program that takes its base URLs from the environment, as the SDKs do."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self.command = list(command)
        self.environment = environment
        self.settings = environment  # all that decides how it behaves, by name
        self.anthropic_upstream = environment.get("ANTHROPIC_BASE_URL")
        self.openai_upstream = environment.get("OPENAI_BASE_URL") or environment.get("OPENAI_API_BASE")
        self.named_upstreams: dict[str, str] = {}  # for a program that calls more than those two

    def warnings(self) -> list[str]:
        return unseen_routes(self.environment)

    @contextmanager
    def launch(self, door: Door) -> Iterator[Launch]:
        changes = anthropic_variables(door, self.environment)
        changes["OPENAI_BASE_URL"] = door.secret_url("openai")
        if "OPENAI_API_BASE" in self.environment:  # the older name, which some frameworks read first
            changes["OPENAI_API_BASE"] = door.secret_url("openai")
        yield Launch(self.command, self.environment_with(changes))

    def configured_urls(self) -> list[str]:
        """The base URLs that the program's own settings give it."""
        return []

    def has_jobs(self, door: Door) -> bool:
        """Whether work that was handed to a daemon, and so did not inherit the door, still needs it."""
        return False

    def environment_with(self, changes: Mapping[str, str]) -> dict[str, str]:
        return {**self.environment, **changes, **past_http_proxy(self.environment)}


def wiring_for(command: Sequence[str]) -> Wiring:
    host = PROGRAMS.get(program_name(command[0]))
    wiring: type[Wiring] = host.module("run").WIRING if host else Wiring
    return wiring(command, os.environ)


def past_http_proxy(environment: Mapping[str, str]) -> dict[str, str]:
    """The changes, if it takes any, that keep calls to this machine away from an HTTP proxy."""
    named = any(value and name.lower() in _HTTP_PROXIES for name, value in environment.items())
    direct = environment.get("no_proxy") or environment.get("NO_PROXY") or ""
    is_direct = {"*", "127.0.0.1"} & set(map(str.strip, direct.split(",")))
    if is_direct or not (named or urllib.request.getproxies().keys() & {"http", "https", "all"}):
        return {}
    return dict.fromkeys(("no_proxy", "NO_PROXY"), f"{direct},127.0.0.1".lstrip(","))


def is_private_proxy(url: str | None) -> bool:
    """Whether `refold on` or `refold run` made this base URL."""
    return _PRIVATE_PROXY.match(url or "") is not None


def anthropic_variables(door: Door, present: Mapping[str, str]) -> dict[str, str]:
    # Behind the user's own gateway the features were off already.
    features = kept_features(present) if door.leads_to_anthropic else {}
    return {"ANTHROPIC_BASE_URL": door.secret_url("anthropic"), **features}


def kept_features(present: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value for host in HOSTS for name, value in host.kept_features.items() if name not in present
    }


def unseen_routes(environment: Mapping[str, str]) -> list[str]:
    return [
        f"{name} is set, so {host.title}'s calls do not pass through refold."
        for host in HOSTS
        for name in host.bypass_variables
        if environment.get(name, "").lower() not in ("", "0", "false")
    ]


def option_values(arguments: Sequence[str], *names: str) -> Iterator[tuple[range, str]]:
    """Each value of an option, with the positions that the option takes up."""
    for position, argument in enumerate(arguments):
        if argument == "--":
            return
        name, has_value, value = argument.partition("=")
        if name in names and has_value:
            yield range(position, position + 1), value
        elif argument in names and position + 1 < len(arguments):
            yield range(position, position + 2), arguments[position + 1]
