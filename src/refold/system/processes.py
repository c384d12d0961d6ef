"""Starting processes that outlive their terminal, and finding them again."""

import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

from refold.errors import InvalidInput

if TYPE_CHECKING:
    import psutil


def resolved(command: Sequence[str]) -> list[str]:
    """Windows starts npm's `.cmd` shims only by their full name."""
    program, *arguments = command
    return [(shutil.which(program) if sys.platform == "win32" else None) or program, *arguments]


def own_program() -> str:
    """In full, because a host may be started without this environment's PATH."""
    import sysconfig

    found = shutil.which("refold", path=sysconfig.get_path("scripts")) or shutil.which("refold")
    if found is None:
        raise InvalidInput("the `refold` program is not on the PATH, so the host could not run it")
    return str(Path(found).absolute())


def program_name(path: str) -> str:
    return Path(path).stem.lower()


def detach(
    command: Sequence[str], listener: socket.socket | None = None, **options: Any
) -> "subprocess.Popen[bytes]":
    """Out of reach of the terminal's signals. The number of `listener` becomes its last argument."""
    options = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL) | options
    handed = [listener.fileno()] if listener else []
    if sys.platform == "win32":
        for handle in handed:
            os.set_handle_inheritable(handle, True)
        options["startupinfo"] = subprocess.STARTUPINFO(lpAttributeList={"handle_list": handed})
        options["creationflags"] = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    else:
        options |= {"start_new_session": True, "pass_fds": handed}
    return subprocess.Popen([*command, *map(str, handed)], **options)


def shares_keyboard() -> bool:
    """Whether the terminal signals this process's children as well."""
    if sys.platform == "win32":
        return True
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def shell_command(text: str) -> list[str]:
    """As a host would run it: on Windows, that is with Git's bash if there is one."""
    shell = shutil.which("bash") or shutil.which("sh")
    return [shell, "-c", text] if shell else ["cmd", "/c", text]


def living(pid: int) -> "psutil.Process | None":
    import psutil

    with suppress(psutil.Error, ValueError):
        if (process := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
            return process
    return None


def stop(process: "psutil.Process", patience: float) -> None:
    import psutil

    deadline = time.monotonic() + patience
    with suppress(psutil.Error):
        process.terminate()
        while living(process.pid):
            if time.monotonic() > deadline:
                process.kill()
            time.sleep(0.02)


class Roll:
    """A folder in which processes sign in. One that is killed, or lost to a reboot, drops out by itself."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def sign_in(self, role: str) -> None:
        process = living(os.getpid())
        assert process
        self._folder.mkdir(exist_ok=True, mode=0o700)
        (self._folder / f"{role}-{process.pid}-{_identity(process)}").touch()

    def present(self, *roles: str) -> "list[psutil.Process]":
        found = []
        for path in (path for role in roles for path in self._folder.glob(f"{role}-*-*")):
            _, pid, identity = path.name.split("-")
            if (process := living(int(pid))) and _identity(process) == identity:
                found.append(process)
            else:
                path.unlink(missing_ok=True)
        return found


def _identity(process: "psutil.Process") -> str:
    """Tells a process from a later one with its id. Linux shifts start times when the clock is set."""
    import psutil

    with suppress(psutil.Error):
        since = psutil.boot_time() if sys.platform == "linux" else 0
        return f"{process.create_time() - since:.2f}"
    return ""


def any_inherited(marker: str, since: float) -> bool:
    """Whether another process of this user, begun since that time, has `marker` in a variable."""
    import psutil

    own = psutil.Process()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            is_recent = process != own and process.create_time() >= since
            is_candidate = is_recent and process.username() == own.username()
            if is_candidate and any(marker in value for value in process.environ().values()):
                return True
    return False


def value_before(variable: str, program: str) -> str | None:
    """What the `program` above this process was started with, before it set the variable for its children.

    None if that cannot be told. Its own workers may have been started without it.
    """
    import psutil

    with suppress(psutil.Error):
        for process, parent in pairwise(psutil.Process().parents()):
            value = process.environ().get(variable, "")
            if value != os.environ.get(variable) and (value or program not in parent.name()):
                return value
    return None
