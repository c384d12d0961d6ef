"""Every host that refold knows. A new one is a folder beside this file, and its name here."""

from collections.abc import Iterable
from importlib import import_module

from refold.hosts.host import Host

# A request is the first host's whose header it has, and OpenCode may send those of Codex too.
_FOLDERS = ("claude_code", "opencode", "codex", "pi", "mini_swe_agent")

HOSTS: list[Host] = [import_module(f"refold.hosts.{folder}").HOST for folder in _FOLDERS]
LOG_FOLDERS = {host.title: host.logs.folders for host in HOSTS if host.logs and host.logs.folders}
WITH_HOOKS = {host.name: (host, host.hooks) for host in HOSTS if host.hooks}
PROGRAMS = {host.program: host for host in HOSTS if host.program}


def listed(names: Iterable[str], conjunction: str) -> str:
    *others, last = names
    return f"{', '.join(others)} {conjunction} {last}" if others else last
