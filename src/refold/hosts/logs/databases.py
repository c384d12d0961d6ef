"""A host that keeps all its sessions in one database. Each is addressed as a file in it: `DATABASE/ID`."""

from fnmatch import fnmatch
from pathlib import Path
from types import ModuleType

from refold.hosts.registry import HOSTS


def reader_of_database(path: Path) -> ModuleType | None:
    hosts = (host for host in HOSTS if host.logs and host.logs.database)
    found = next((host for host in hosts if host.logs and fnmatch(path.name, host.logs.database)), None)
    return found.module("logs") if found and path.is_file() else None
