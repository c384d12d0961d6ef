"""The background proxy itself. It leaves when it is idle or out of date, and the keeper starts another."""

import logging.handlers
import os
import socket
import sys
import threading
import time
from collections import ChainMap
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import refold
from refold import config
from refold.hosts.registry import PROGRAMS
from refold.hosts.wiring import wiring_for
from refold.proxy.access import ANY_SCOPE, Grant
from refold.proxy.app import Proxy
from refold.proxy.engines import opened_engine
from refold.proxy.options import EngineOptions
from refold.proxy.request_log import Observer, RequestRecord, log_to, logger
from refold.proxy.server import Server, tune_process
from refold.proxy.service.projects import ProjectTransport, SessionUpstreams
from refold.proxy.service.state import Service, ServiceFolder
from refold.proxy.settings import Settings
from refold.proxy.status_notes import StatusNotes
from refold.system.processes import detach

_IDLE_SECONDS = 1_800
_CHECK_SECONDS = 0.5
_LOG_BYTES = 2_000_000


def serve(
    folder: ServiceFolder,
    service: Service,
    listener: socket.socket,
    users_settings: Mapping[str, Any],
    options: EngineOptions,
    **retention: Any,
) -> None:
    log_to(
        logging.handlers.RotatingFileHandler(folder.log, maxBytes=_LOG_BYTES, backupCount=1, encoding="utf-8")
    )
    tune_process()
    providers = (os.environ.get(config.variable_for(f"{name}_upstream")) for name in ("anthropic", "openai"))
    upstreams = SessionUpstreams(next(providers), next(providers), service.routes)
    settings = Settings(
        upstreams=upstreams,
        grants=[Grant(service.token, (ANY_SCOPE,), memory=False)],
        hosts_only=True,
        **retention,
    )
    retirement = Retirement(folder, service, listener)
    with (
        opened_engine(options, config.policy_for(None, users=users_settings)) as engine,
        ExitStack() as stack,
    ):
        observers: list[Observer] = [retirement.postpone]
        if engine:
            observers.append(stack.enter_context(closing(StatusNotes(engine.database))))
            engine.host_settings = ChainMap(*(dict(wiring_for([name]).settings) for name in PROGRAMS))
        proxy = Proxy(engine, settings, observers, partial(ProjectTransport, users_settings))
        server = Server(proxy, listener.dup())
        folder.roll.sign_in("proxy")
        folder.errors.unlink(missing_ok=True)
        with folder.log.open("ab") as log:  # nobody reads the keeper's pipe from here on
            os.dup2(log.fileno(), sys.stderr.fileno())
        logger.info("refold %s is listening on %s in %s mode.", refold.__version__, service.url, proxy.mode)
        retirement.watch(proxy, server)
        server.run()


class Retirement:
    def __init__(self, folder: ServiceFolder, service: Service, listener: socket.socket) -> None:
        self._folder, self._service, self._listener = folder, service, listener
        self._last_call = time.monotonic()
        self._has_keeper = True
        self._began_with = self._sources()

    def postpone(self, _: RequestRecord) -> None:
        self._last_call = time.monotonic()

    def watch(self, proxy: Proxy, server: Server) -> None:
        threading.Thread(target=self._replace_keeper, daemon=True).start()
        threading.Thread(target=self._retire, args=(proxy, server), daemon=True).start()

    def _replace_keeper(self) -> None:
        os.read(sys.stdin.fileno(), 1)
        time.sleep(0.1)  # a process closes its files just before it is gone
        folder, service = self._folder, self._service
        # This one serves on until there is a new keeper, so that the port is never free.
        while folder.file.exists() and not folder.roll.present("keeper"):
            with suppress(OSError):
                keeper = detach(folder.command(service, "keep"), self._listener, env=service.environment)
                while keeper.poll() is None and not folder.roll.present("keeper"):
                    time.sleep(0.05)
            time.sleep(_CHECK_SECONDS)
        self._has_keeper = False

    def _retire(self, proxy: Proxy, server: Server) -> None:
        while not (proxy.is_idle and self._is_due()):
            time.sleep(_CHECK_SECONDS)
        server.stop()

    def _is_due(self) -> bool:
        is_unused = time.monotonic() - self._last_call > _IDLE_SECONDS
        return is_unused or not self._has_keeper or self._sources() != self._began_with

    def _sources(self) -> list[object]:
        """An upgrade, a change of settings and another `refold on` each replace one of these files."""
        stamps: list[object] = []
        for path in (Path(refold.__file__), config.user_file(), self._folder.file):
            with suppress(OSError):
                status = path.stat()
                stamps.append((path, status.st_ino, status.st_mtime_ns))
        return stamps
