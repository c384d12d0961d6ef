"""The proxy lives on a thread of the process that waits for the command, so it cannot be left behind."""

import os
import secrets
from collections.abc import Sequence
from pathlib import Path

from refold.adapters.hosts.hooks import FOLDED_HOST_VARIABLE
from refold.exchange.engine import Engine
from refold.hosts.registry import PROGRAMS
from refold.hosts.wiring import Door, Wiring
from refold.proxy.access import ANY_SCOPE, Grant
from refold.proxy.app import Proxy
from refold.proxy.run.child import run_child
from refold.proxy.run.receipt import Receipt
from refold.proxy.server import Server
from refold.proxy.settings import Settings
from refold.proxy.upstreams import Upstreams

_DRAIN_SECONDS = 2  # for calls of processes that outlive the command


def wiring_for(command: Sequence[str]) -> Wiring:
    host = PROGRAMS.get(_program(command))
    wiring: type[Wiring] = host.module("run").WIRING if host else Wiring
    return wiring(command, os.environ)


def supervise(wiring: Wiring, engine: Engine | None, upstreams: Upstreams, receipt: Receipt) -> int:
    if engine:
        engine.host_settings = wiring.settings
    grant = Grant(secrets.token_urlsafe(24), (ANY_SCOPE,), memory=False)
    settings = Settings(upstreams=upstreams, grants=[grant], drain=_DRAIN_SECONDS)
    proxy, name = Proxy(engine, settings, [receipt.count]), _program(wiring.command)
    with (
        Server(proxy).in_background() as url,
        wiring.launch(Door(url, grant.token, upstreams.is_anthropic_itself)) as launch,
    ):
        if name in PROGRAMS and proxy.mode == "fold" and not wiring.warnings():
            launch.environment[FOLDED_HOST_VARIABLE] = name
        return run_child(launch)


def _program(command: Sequence[str]) -> str:
    return Path(command[0]).stem
