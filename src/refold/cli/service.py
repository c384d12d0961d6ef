"""`refold service ROLE FOLDER [SOCKET]`: the processes behind `refold on`. People do not run this.

The hosts' settings and a keeper that is running outlast an upgrade, so these command lines must not change.
"""

import json
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from refold import config
from refold.errors import InvalidInput, RefoldError
from refold.figures import printable
from refold.proxy.service.state import Service, ServiceFolder
from refold.system.files import write_privately
from refold.system.processes import detach, value_before

_WATCH_SECONDS = 1
_WAKE_SECONDS = 5


def run(arguments: list[str]) -> None:
    if len(arguments) < 2 or arguments[0] not in _ROLES:
        sys.exit("refold: `refold on` sets this command up")
    role, state, *handed = arguments
    folder = ServiceFolder(Path(state))
    try:
        if service := folder.read():
            _ROLES[role](folder, service, *(socket.socket(fileno=int(number)) for number in handed))
    except RefoldError as error:
        sys.exit(f"refold: {printable(str(error))}")


def _start(folder: ServiceFolder, service: Service) -> None:
    detach(folder.command(service, "keep"), env=service.environment, cwd=folder.state)


def _keep(folder: ServiceFolder, _: Service, listener: socket.socket | None = None) -> None:
    from refold.proxy.service.keeper import keep

    keep(folder, listener)


def _proxy(folder: ServiceFolder, service: Service, listener: socket.socket) -> None:
    import msgspec

    from refold.cli.upkeep import BYTES, SECONDS, quantity
    from refold.proxy.options import EngineOptions
    from refold.proxy.service.worker import serve

    settings = _users_settings(folder)
    given = {name: text for name in config.USER_ONLY if (text := os.environ.get(config.variable_for(name)))}
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # uvicorn raises it again once it has drained
    serve(
        folder,
        service,
        listener,
        settings,
        msgspec.convert(given, EngineOptions, strict=False),
        retain_seconds=quantity(given["retain"], SECONDS) if "retain" in given else None,
        retain_bytes=int(quantity(given["retain_size"], BYTES)) if "retain_size" in given else None,
    )


def _hook(folder: ServiceFolder, service: Service) -> None:
    """As a session starts: the proxy has to be there, and to know where the session works."""
    from refold.adapters.hosts import hooks
    from refold.adapters.hosts.notes import Notes

    event, (host, project) = hooks.HookEvent.parse(sys.stdin.buffer.read()), hooks.running_host()
    upstream = None
    if host.name in service.shadowed:
        variable, otherwise = service.shadowed[host.name]
        given = value_before(variable, host.program)
        # Nor may a session that has no base URL go to the one that the shell had at `refold on`.
        upstream = otherwise if given == "" and host.name in service.routes else service.behind(given)
    Notes(folder.state).write("began", event.session, folder=project or event.cwd, upstream=upstream)
    folder.wake()
    deadline = time.monotonic() + _WAKE_SECONDS
    while not folder.is_running and time.monotonic() < deadline:
        time.sleep(0.05)


def _mcp(folder: ServiceFolder, service: Service) -> None:
    """A host keeps its MCP server for as long as a session is open, which makes that the proxy's watchdog."""
    folder.roll.sign_in("session")
    threading.Thread(target=_keep_awake, args=(folder,), daemon=True).start()
    service.adopt_environment()
    _users_settings(folder)

    from refold.cli.memory import mcp

    mcp(
        embeddings=os.environ.get("REFOLD_EMBEDDINGS", "").lower() in ("1", "true"),
        scope=os.environ.get("REFOLD_SCOPE"),
    )


def _keep_awake(folder: ServiceFolder) -> None:
    while folder.file.exists():
        with suppress(OSError, RefoldError):  # refold is being upgraded, say
            folder.wake()
        time.sleep(_WATCH_SECONDS)
    os._exit(0)


def _users_settings(folder: ServiceFolder) -> dict[str, Any]:
    """A slip in the user's file must neither stop every session nor change where its data goes."""
    last_good = folder.good_settings
    try:
        settings = config.read_user_file()
        write_privately(last_good, json.dumps(settings, default=list).encode())
    except InvalidInput:
        if not last_good.exists():
            raise
        settings = json.loads(last_good.read_bytes())
    except OSError:
        pass  # the disk is full, and the settings were read
    config.fill_variables(settings)
    return settings


_ROLES: dict[str, Callable[..., None]] = {
    "start": _start,
    "keep": _keep,
    "proxy": _proxy,
    "hook": _hook,
    "mcp": _mcp,
}
