"""What `refold on` has set up, and which of its processes are running. Hooks load this, so it stays light."""

import json
import os
import re
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from refold.errors import InvalidInput
from refold.system.files import state_folder, write_privately
from refold.system.processes import Roll, detach

# The variables that the proxy keeps from the shell in which it was switched on. No API key is among them.
_CARRIED = re.compile(
    r"PATH|HOME|LANG|LC_\w+|TZ|USER\w*|LOGNAME|SYSTEMROOT|(?:LOCAL)?APPDATA|XDG_[A-Z]+_HOME|HF_HOME|PYTHONPATH"
    r"|REFOLD_(?!TOKEN|FOLDED_HOST)\w+|PG(?!PASSWORD)\w+",
)
_OF_THE_NETWORK = re.compile(r"(?i:(?:https?|all|no)_proxy)|SSL_CERT_(?:FILE|DIR)")


@dataclass
class Service:
    port: int
    token: str
    program: str
    hosts: list[str] = field(default_factory=list)  # none once it is off, and only waits for open sessions
    routes: dict[str, str] = field(default_factory=dict)
    shadowed: dict[str, list[str]] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)
    edits: list[Any] = field(default_factory=list)  # `FileEdits`, as JSON
    login_files: list[str] = field(default_factory=list)

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def address(self) -> str:
        return f"{self.url}/token/{self.token}"

    def behind(self, url: str | None) -> str | None:
        """Where a base URL of this proxy leads; None for the provider itself. Any other stays as it is."""
        if not url or not url.startswith(f"{self.address}/to/"):
            return url
        name, slash, rest = url.removeprefix(f"{self.address}/to/").partition("/")
        return self.routes[name] + slash + rest if name in self.routes else None

    def adopt_environment(self) -> None:
        """A host starts its hooks and servers with other variables than the user's shell had."""
        for name in list(filter(_CARRIED.fullmatch, os.environ)):
            del os.environ[name]
        os.environ.update(self.environment)


def carried_variables(of_hosts: dict[str, str]) -> dict[str, str]:
    network = {
        name: value for name, value in (os.environ | of_hosts).items() if _OF_THE_NETWORK.fullmatch(name)
    }
    return {name: value for name, value in os.environ.items() if _CARRIED.fullmatch(name)} | network


class ServiceFolder:
    def __init__(self, state: Path | None = None) -> None:
        self.state = state or state_folder()
        self.path = self.state / "service"
        self.file = self.path / "service.json"
        self.log = self.path / "calls.log"
        self.errors = self.path / "errors.log"
        self.good_settings = self.path / "settings.json"  # the user's, when their file was last sound
        self.last_words = self.state / "switched-off.txt"  # why it switched itself off
        self.roll = Roll(self.path / "running")  # of a "keeper", a "proxy" and each open "session"

    def read(self) -> Service | None:
        try:
            return Service(**json.loads(self.file.read_bytes()))
        except FileNotFoundError:
            return None
        except (OSError, ValueError, TypeError) as error:
            raise InvalidInput(f"{self.file} is damaged ({error}); see `refold doctor`") from error

    def write(self, service: Service) -> None:
        write_privately(self.file, json.dumps(asdict(service), indent=1).encode())

    def command(self, service: Service, role: str) -> list[str]:
        return [service.program, "service", role, str(self.state)]

    def is_on_for(self, host: str) -> bool:
        return bool((service := self.read()) and host in service.hosts)

    def last_error(self) -> str:
        """Why the proxy last failed to start, if it has not run since."""
        with suppress(OSError, IndexError):
            return self.errors.read_text(errors="replace").strip().splitlines()[-1].removeprefix("refold: ")
        return ""

    @property
    def is_running(self) -> bool:
        return bool(self.roll.present("keeper", "proxy"))

    def wake(self) -> None:
        """Through a process that exits at once, since a host may kill all that descends from it."""
        if not self.is_running and (service := self.read()):
            detach(self.command(service, "start"), env=service.environment, cwd=self.path).wait()
