"""Switching on and off: the hosts' settings, the login item and the processes."""

import json
import secrets
import shutil
import socket
import time
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import filelock
import msgspec
import psutil

from refold.adapters.listening import listen
from refold.errors import Conflict, InvalidInput
from refold.hosts.host import Host
from refold.hosts.settings.edits import Editor, FileEdits
from refold.hosts.settings.plan import SwitchPlan
from refold.proxy.service.state import Service, ServiceFolder, carried_variables
from refold.system import login
from refold.system.processes import own_program, stop

_PORTS = range(20_000, 32_000)  # below those that systems hand out to outgoing connections
_START_SECONDS = 45
_STOP_SECONDS = 45


@dataclass
class Switched:
    service: Service
    before: list[FileEdits]
    after: list[FileEdits]
    warnings: Sequence[str] = ()
    open_sessions: int = 0


def switch_on(folder: ServiceFolder, hosts: Sequence[Host], *, dry_run: bool = False) -> Switched:
    """No host is pointed at the proxy until it has answered."""
    if not dry_run and (earlier := folder.read()) and not folder.is_running and is_listening(earlier):
        move_port(folder)
    with _alone(folder, dry_run):
        earlier = folder.read()
        service = replace(
            earlier or Service(_free_port(), secrets.token_urlsafe(24), ""), program=own_program()
        )
        editors = editors_of(service)
        held = _held(editors)
        for editor in editors.values():
            editor.undo()
        commands = [folder.command(service, role) for role in ("mcp", "hook")]
        statusline = [service.program, "statusline", "--state", str(folder.state)]
        plan = SwitchPlan(service.address, commands[0], commands[1], statusline, service.routes, editors)
        for host in hosts:
            host.module("on").connect(plan)
        for editor in editors.values():
            editor.check_writable()
        after = [editor.record for editor in editors.values() if editor.record.edits]
        service.hosts, service.routes, service.shadowed = (
            [host.name for host in hosts],
            plan.routes,
            plan.shadowed,
        )
        service.environment = carried_variables(plan.variables)
        service.login_files = list(map(str, login.login_files()))
        service.edits = msgspec.to_builtins(after)
        if not dry_run:
            _start(folder, service, earlier)
            _save(editors, service)
            login.run_at_login(folder.command(service, "start"), login.login_files())
            folder.last_words.unlink(missing_ok=True)
        return Switched(service, held, after, plan.warnings)


def switch_off(folder: ServiceFolder, *, now: bool = False, dry_run: bool = False) -> Switched | None:
    """Open sessions have the proxy's address for good, so unless `now` it stays until they have ended."""
    with _alone(folder, dry_run or not folder.file.exists()):
        if (service := folder.read()) is None:
            return None
        editors = editors_of(service)
        switched = Switched(
            service, _held(editors), [], (), 0 if now else len(folder.roll.present("session"))
        )
        for editor in editors.values():
            editor.undo()
            editor.check_writable()
        if not dry_run:
            _save(editors, service)
            login.remove_from_login(list(map(Path, service.login_files)))
            folder.write(replace(service, hosts=[], edits=[], login_files=[]))
            if not switched.open_sessions:
                remove_service(folder)
        return switched


def finish_switching_off(folder: ServiceFolder) -> bool:
    with _alone(folder):
        is_off = not ((service := folder.read()) and service.hosts)
        if is_off:
            remove_service(folder)
        return is_off


def move_port(folder: ServiceFolder) -> Service | None:
    """Whatever took the port may have been sent the token, so that changes too."""
    with _alone(folder):
        if (old := folder.read()) is None:
            return None
        new = replace(old, port=_free_port(), token=secrets.token_urlsafe(24))
        new = Service(
            **json.loads(json.dumps(asdict(new)).replace(old.token, new.token).replace(old.url, new.url))
        )
        editors = editors_of(new)
        for editor in editors.values():
            editor.replace_text(old.address, new.address)
        _save(editors, new)
        folder.write(new)
        return new


def editors_of(service: Service) -> dict[Path, Editor]:
    records = msgspec.convert(service.edits, list[FileEdits])
    return {Path(record.file): Editor(Path(record.file), record) for record in records}


def health(service: Service, patience: float) -> dict[str, Any]:
    """Empty unless it is refold that answers."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(Exception), direct.open(f"{service.url}/health", timeout=patience) as response:
        answer = json.load(response)
        return dict(answer) if "mode" in answer else {}
    return {}


def is_listening(service: Service) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", service.port), 1):
        return True
    return False


def _held(editors: dict[Path, Editor]) -> list[FileEdits]:
    return [
        msgspec.structs.replace(editor.record, edits=list(filter(editor.holds, editor.record.edits)))
        for editor in editors.values()
    ]


def _save(editors: dict[Path, Editor], service: Service) -> None:
    for editor in editors.values():
        editor.save(service.token)


def _start(folder: ServiceFolder, service: Service, earlier: Service | None) -> None:
    """A proxy that is running sees the new file, and makes way for another."""
    folder.write(service)
    folder.errors.unlink(missing_ok=True)
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline and not folder.last_error():
        folder.wake()
        if health(service, 2):
            return
        time.sleep(0.5)
    cause = folder.last_error() or "it did not answer in time"
    if earlier:
        folder.write(earlier)
    else:
        remove_service(folder)
    raise InvalidInput(f"the background proxy did not start: {cause}. No setting was changed.")


def remove_service(folder: ServiceFolder) -> None:
    folder.file.unlink(missing_ok=True)  # first, or the processes would restart each other
    for role in ("keeper", "proxy"):
        others = [process for process in folder.roll.present(role) if process != psutil.Process()]
        for process in others:
            stop(process, _STOP_SECONDS)
    shutil.rmtree(folder.path, ignore_errors=True)


def _free_port() -> int:
    for _ in range(100):
        with suppress(InvalidInput), listen("127.0.0.1", port := secrets.choice(_PORTS)):
            return port
    raise InvalidInput("cannot listen on 127.0.0.1")


@contextmanager
def _alone(folder: ServiceFolder, only_reads: bool = False) -> Iterator[None]:
    if only_reads:
        yield
        return
    folder.state.mkdir(parents=True, exist_ok=True, mode=0o700)
    try:
        with filelock.FileLock(folder.state / "switch.lock", timeout=_START_SECONDS + _STOP_SECONDS):
            yield
    except filelock.Timeout:
        raise Conflict("another `refold on` or `refold off` is still running") from None
