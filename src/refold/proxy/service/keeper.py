"""The small process that holds the port, so that a call waits, and is not refused, while no proxy runs."""

import select
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import filelock

from refold.adapters.listening import listen
from refold.errors import InvalidInput, RefoldError
from refold.proxy.service import switch  # now, since it has to work after refold has been uninstalled
from refold.proxy.service.state import Service, ServiceFolder
from refold.system.files import write_privately
from refold.system.processes import detach

PATIENCE_SECONDS = 60  # with a proxy that cannot start; an upgrade takes less
_CHECK_SECONDS = 1
_BINDING_TRIES = 12


def keep(folder: ServiceFolder, listener: socket.socket | None) -> None:
    """`listener` comes from a proxy that has lost its keeper."""
    with (
        suppress(filelock.Timeout),
        filelock.FileLock(folder.path / "keeper.lock", timeout=2 if listener else 0),
    ):
        if listener is None and folder.roll.present("proxy"):
            return
        folder.roll.sign_in("keeper")
        with listener or _bound(folder) as listener:
            Keeper(folder, listener).watch()


def _bound(folder: ServiceFolder) -> socket.socket:
    for tries_left in reversed(range(_BINDING_TRIES)):
        service = folder.read() if tries_left else switch.move_port(folder)
        with suppress(InvalidInput):
            if service:
                return listen("127.0.0.1", service.port)
        time.sleep(0.3)  # a process that was killed may not have let go yet
    raise InvalidInput("cannot listen on 127.0.0.1")


class Keeper:
    def __init__(self, folder: ServiceFolder, listener: socket.socket) -> None:
        self._folder, self._listener = folder, listener
        self._proxy: subprocess.Popen[bytes] | None = None
        self._failing_since: float | None = None

    def watch(self) -> None:
        folder = self._folder
        while service := folder.read():
            if (
                not service.hosts
                and not folder.roll.present("session")
                and switch.finish_switching_off(folder)
            ):
                return
            if self._proxy:
                self._wait_for(self._proxy)
            elif self._failing_since and time.monotonic() - self._failing_since > PATIENCE_SECONDS:
                self._give_up()
            elif self._is_called() or self._failing_since or not Path(service.program).exists():
                self._start_proxy(service)

    def _is_called(self) -> bool:
        return bool(select.select([self._listener], [], [], _CHECK_SECONDS)[0])

    def _start_proxy(self, service: Service) -> None:
        """The proxy sees its input end if this process dies."""
        folder = self._folder
        try:
            self._proxy = detach(
                folder.command(service, "proxy"),
                self._listener,
                env=service.environment,
                stdin=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        except OSError as error:
            self._failed(f"cannot run {service.program}: {error.strerror}".encode())

    def _wait_for(self, proxy: "subprocess.Popen[bytes]") -> None:
        assert proxy.stderr
        with suppress(subprocess.TimeoutExpired):
            code = proxy.wait(_CHECK_SECONDS)
            with proxy:
                self._proxy, said = None, proxy.stderr.read()
            if code > 0:
                self._failed(said or b"it exited without a word")
        if self._failing_since and self._folder.roll.present("proxy"):
            self._failing_since = None

    def _failed(self, cause: bytes) -> None:
        self._failing_since = self._failing_since or time.monotonic()
        if self._folder.file.exists():
            write_privately(self._folder.errors, cause)
        time.sleep(_CHECK_SECONDS)

    def _give_up(self) -> None:
        """Better hosts without refold than hosts that cannot work."""
        write_privately(self._folder.last_words, self._folder.last_error().encode(errors="replace"))
        try:
            switch.switch_off(self._folder, now=True)
        except RefoldError:  # a settings file is being edited, say
            self._failing_since = time.monotonic()
