"""What can be wrong with an installation, each with its cure. It changes no setting."""

import os
import re
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Literal

import msgspec

from refold import __version__, config
from refold.errors import RefoldError
from refold.hosts.host import Host
from refold.hosts.registry import PROGRAMS
from refold.hosts.settings.edits import Editor, FileEdits
from refold.hosts.wiring import is_private_proxy, past_http_proxy, wiring_for
from refold.proxy.service import switch
from refold.proxy.service.state import Service, ServiceFolder
from refold.store import log
from refold.store.database import Database
from refold.system.files import is_private
from refold.system.processes import own_program, resolved

LEAST_FREE_BYTES = 200_000_000
_ON_AGAIN = "run `refold on` again"
_SECONDS = 20


class Finding(msgspec.Struct, frozen=True):
    level: Literal["ok", "note", "fault"]
    text: str
    cure: str = ""


def examine(project: Path) -> list[Finding]:
    folder, service = ServiceFolder(), None
    findings = list(_settings(project))
    try:
        service = folder.read()
    except RefoldError:
        cure = f"delete {folder.path}, take refold's lines out of the hosts' settings, and {_ON_AGAIN}"
        findings.append(Finding("fault", f"{folder.file} is damaged", cure))
    if service and service.hosts:
        findings += [
            *_processes(folder, service),
            *_edits(service),
            *_upstreams(service),
            *_variables(service),
        ]
    elif folder.last_words.exists():
        cause = folder.last_words.read_text(errors="replace")
        findings.append(
            Finding("fault", f"refold switched itself off: {cause}", f"see to that, and {_ON_AGAIN}")
        )
    else:
        findings.append(Finding("note", "refold is off", "run `refold on`"))
    for host in PROGRAMS.values():
        findings += _host(host, service)
    return [*findings, *_store()]


def _settings(project: Path) -> Iterator[Finding]:
    is_sound = True
    for path in dict.fromkeys((config.user_file(), config.project_file(project))):
        try:
            settings = config.read_file(path, is_users=path == config.user_file())
        except RefoldError as error:
            is_sound = False
            yield Finding("fault", str(error), "correct that line")
        else:
            config.fill_variables(settings)
            yield from [Finding("ok", f"{path} is valid")] * path.is_file()
    try:
        config.policy_for(project if is_sound else None, users=None if is_sound else {})
    except RefoldError as error:
        yield Finding("fault", str(error), "correct or unset that variable")


def _processes(folder: ServiceFolder, service: Service) -> Iterator[Finding]:
    if not Path(service.program).exists():
        yield Finding("fault", f"the hosts run {service.program}, which is gone", _ON_AGAIN)
    elif service.program != own_program() and (version := _version_of(service.program)) != __version__:
        yield Finding("fault", f"the hosts run refold {version}, and this is {__version__}", _ON_AGAIN)
    elif not folder.is_running:
        if switch.is_listening(service):
            yield Finding("fault", f"another program has the proxy's port, {service.port}", _ON_AGAIN)
        else:
            yield Finding("fault", "the proxy is not running", f"start a host, or {_ON_AGAIN}")
    elif not folder.last_error() and switch.health(service, _SECONDS):
        yield Finding("ok", f"refold {__version__} answers at {service.url}")
    elif cause := folder.last_error():
        yield Finding("fault", f"the proxy cannot start: {cause}", "see to that; it tries again by itself")
    else:
        yield Finding("fault", "the proxy does not answer", "run `refold off --now`, and then `refold on`")
    if missing := [path for path in service.login_files if not Path(path).exists()]:
        yield Finding("fault", f"the login item {missing[0]} is gone", _ON_AGAIN)
    if not is_private(folder.file):
        yield Finding("fault", f"others can read the proxy's token in {folder.file}", _ON_AGAIN)


def _edits(service: Service) -> Iterator[Finding]:
    for record in msgspec.convert(service.edits, list[FileEdits]):
        path = Path(record.file)
        try:
            editor = Editor(path, record)
        except RefoldError as error:
            yield Finding("fault", str(error).removesuffix(". No file was changed."), "correct the file")
            continue
        if lost := dict.fromkeys(".".join(edit.path) for edit in record.edits if not editor.holds(edit)):
            yield Finding("fault", f"{path} has lost refold's {', '.join(lost)}", _ON_AGAIN)
        elif service.token in str(record.edits) and not is_private(path):
            yield Finding("fault", f"others can read the proxy's token in {path}", _ON_AGAIN)
        else:
            yield Finding("ok", f"{path} is wired")


def _upstreams(service: Service) -> Iterator[Finding]:
    """Only those on this machine, since refold sends nothing elsewhere unasked."""
    for name, url in service.routes.items():
        if found := re.match(r"http://(127\.0\.0\.1|localhost):(\d{1,5})", url):
            try:
                socket.create_connection((found[1], int(found[2])), 2).close()
            except (OSError, OverflowError):
                cure = "start it; or run `refold off`, correct the host's base URL, and run `refold on`"
                yield Finding("fault", f"nothing listens at {found[0]}, the upstream of {name}", cure)


def _variables(service: Service) -> Iterator[Finding]:
    if past_http_proxy(os.environ):
        text = "an HTTP proxy is set, and a host may send it the calls that are meant for refold"
        yield Finding("fault", text, "add 127.0.0.1 to NO_PROXY")
    name = config.variable_for("store")
    if (here := os.environ.get(name)) and here != service.environment.get(name, _users_store() or ""):
        yield Finding(
            "fault", f"{name} names another store here than the proxy uses", f"unset it, or {_ON_AGAIN}"
        )


def _users_store() -> str | None:
    with suppress(RefoldError):
        return config.read_user_file().get("store")
    return None


def _host(host: Host, service: Service | None) -> Iterator[Finding]:
    wiring = wiring_for([host.program])
    urls = wiring.configured_urls()
    is_wired = any(service and url.startswith(service.address) for url in urls)
    is_on, is_installed = bool(service and host.name in service.hosts), shutil.which(host.program)
    if not is_wired and any(is_private_proxy(url) for url in urls):
        text = f"{host.title}'s settings point at a refold proxy that is gone"
        yield Finding("fault", text, "take that base URL and refold's other lines out of them")
    elif is_on and not is_wired:
        text = f"{host.title}'s calls from this folder go to another base URL than refold's"
        yield Finding("fault", text, f"take it out of the project's settings, or {_ON_AGAIN}")
    elif is_installed and service and service.hosts and not is_on:
        yield Finding(
            "note",
            f"{host.title} is installed, and refold is not on for it",
            f"run `refold on {host.program}`",
        )
    for warning in wiring.warnings() if is_on else ():
        yield Finding(
            "fault", warning.rstrip("."), "undo that, or use `refold install` in place of `refold on`"
        )
    if is_installed:
        yield _version(host)


def _version(host: Host) -> Finding:
    version = _version_of(host.program)
    if version is None:
        return Finding("fault", f"`{host.program} --version` fails", f"install {host.title} again")
    if _numbers(version)[:2] < _numbers(host.tested_version)[:2]:
        text = f"{host.title} {version} is older than {host.tested_version}, which refold is tested with"
        return Finding("fault", text, f"upgrade {host.title}")
    tested = "" if version == host.tested_version else f" (refold is tested with {host.tested_version})"
    return Finding("ok", f"{host.title} {version}{tested}")


def _version_of(program: str) -> str | None:
    with suppress(OSError, subprocess.SubprocessError):
        said = subprocess.check_output(
            resolved([program, "--version"]),
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_SECONDS,
        )
        if found := re.search(rb"\d{1,9}\.\d{1,9}\.\d{1,9}", said):
            return found[0].decode()
    return None


def _numbers(version: str) -> list[int]:
    return list(map(int, version.split(".")))


def _store() -> Iterator[Finding]:
    with closing(Database()) as database:
        path = database.path
        try:
            if path is None or path.exists():
                with database.write() as connection:
                    log.erasures(connection)
                yield Finding("ok", f"the store {database.name} can be read and written")
        except RefoldError as error:
            yield Finding("fault", str(error), _cure_for(str(error), path))
    if path is None:
        return
    if path.exists() and not is_private(path):
        yield Finding("fault", f"others can read the store {path}", f"chmod 600 {path}")
    place = next(parent for parent in path.parents if parent.exists())
    if not (place.is_dir() and os.access(place, os.W_OK)):
        yield Finding("fault", f"cannot write in {place}", "give yourself that right, or set another store")
    elif (free := shutil.disk_usage(place).free) < LEAST_FREE_BYTES:
        cure = "free some space, as with `refold prune --older-than 90d --compact`"
        yield Finding("fault", f"the store's disk has only {free / 1e6:,.0f} MB free", cure)
    else:
        yield Finding("ok", f"the store's disk has {free / 1e9:,.1f} GB free")


def _cure_for(error: str, path: Path | None) -> str:
    if "newer" in error:
        return "upgrade refold"
    if path is None:
        return "check the server, and the store's URL"
    if "locked" in error:
        return "end the program that is writing to it"
    if "readonly" in error or "unable to open" in error:
        return f"give yourself the right to write {path}"
    return "move it aside, and restore a backup or an export; refold begins a new store by itself"
