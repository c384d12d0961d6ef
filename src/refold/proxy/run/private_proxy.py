"""The proxy of one `refold run`. It ends with the last process or job that was pointed at it."""

import json
import logging
import os
import secrets
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import msgspec

from refold import config
from refold.adapters.hosts.hooks import FOLDED_HOST_VARIABLE
from refold.errors import RefoldError
from refold.exchange.engine import Engine
from refold.hosts.registry import PROGRAMS
from refold.hosts.wiring import Door, Wiring, wiring_for
from refold.memory.scopes import repository_scope
from refold.proxy.access import ANY_SCOPE, Grant
from refold.proxy.app import Proxy
from refold.proxy.engines import opened_engine
from refold.proxy.request_log import Observer, log_to
from refold.proxy.run.receipt import Receipt
from refold.proxy.run.supervisor import RunOrder
from refold.proxy.server import Server, tune_process
from refold.proxy.service.state import ServiceFolder
from refold.proxy.settings import Settings
from refold.proxy.status_notes import StatusNotes
from refold.proxy.upstreams import Upstreams
from refold.system.files import state_folder
from refold.system.processes import any_inherited, own_program, program_name

_DRAIN_SECONDS = 2
_CHECK_SECONDS = 2
_SETTLING_SECONDS = 0.3  # for the helpers that a host stops as it exits
_TO_RESUME = "To resume, put `refold run --` before the command, or use `refold on`."
_STAYS = "The proxy stays for the background work, and ends with it."


def serve(order: RunOrder) -> None:
    began, receipt = time.time() - 5, Receipt()  # processes' start times are coarse
    logging.getLogger().addHandler(receipt)
    log_to(logging.StreamHandler())
    tune_process()
    host, wiring = PROGRAMS.get(program_name(order.command[0])), wiring_for(order.command)
    grant, upstreams = Grant(secrets.token_urlsafe(24), (ANY_SCOPE,), memory=False), _upstreams(order, wiring)
    with ExitStack() as stack:
        engine = stack.enter_context(opened_engine(order.engine, config.policy_for(Path.cwd(), order.policy)))
        observers: list[Observer] = [receipt.count]
        if engine:
            engine.host_settings = wiring.settings
            observers.append(stack.enter_context(closing(StatusNotes(engine.database, Path.cwd()))))
        proxy = Proxy(engine, Settings(upstreams=upstreams, grants=[grant], drain=_DRAIN_SECONDS), observers)
        url = stack.enter_context(Server(proxy).in_background())
        variables = _variables(order)
        if host and proxy.mode == "fold" and not wiring.warnings():
            variables[FOLDED_HOST_VARIABLE] = host.program
        own = (
            {"statusline": [own_program(), "statusline"], "server": [own_program(), "mcp"]}
            if host and engine
            else {}
        )
        folder = state_folder() / "runs" / secrets.token_hex(8)
        door = Door(url, grant.token, upstreams.is_anthropic_itself, folder, variables=variables, **own)
        launch = stack.enter_context(wiring.launch(door))
        lines = [*wiring.warnings(), _opening_line(order.command, engine)]
        _say(lines=lines, command=launch.command, environment=launch.environment)

        def is_needed(after: float) -> bool:
            time.sleep(after)
            return any_inherited(grant.token, began) or wiring.has_jobs(door)

        sys.stdin.read()
        if stays := is_needed(0) and is_needed(_SETTLING_SECONDS):
            _say(lines=[*receipt.lines(proxy.mode, goes_on=True), _STAYS], stays=True)
            while is_needed(_CHECK_SECONDS) or not proxy.is_idle:
                pass
    if not stays:
        # A host's own line on how to resume leaves refold out, and a folded session may not fit without it.
        drops_refold = (
            host and receipt.has_folded and proxy.mode == "fold" and not ServiceFolder().is_on_for(host.name)
        )
        _say(lines=[*receipt.lines(proxy.mode), *([_TO_RESUME] if drops_refold else [])], stays=False)


def _upstreams(order: RunOrder, wiring: Wiring) -> Upstreams:
    """Past the background proxy, if the host's settings point there."""
    service = ServiceFolder().read()
    behind = service.behind if service else lambda url: url
    return Upstreams(
        order.anthropic_upstream or behind(wiring.anthropic_upstream),
        order.openai_upstream or behind(wiring.openai_upstream),
        {name: behind(url) or url for name, url in wiring.named_upstreams.items()},
    )


def _variables(order: RunOrder) -> dict[str, str]:
    """So that refold's MCP server finds what the proxy archives."""
    store = order.engine.store
    given = {"store": store and (store if "://" in store else str(Path(store).expanduser().absolute()))}
    given["scope"] = None if order.engine.scope == repository_scope() else order.engine.scope
    given["redact"] = os.environ.get(config.variable_for("redact"))
    return {config.variable_for(name): value for name, value in given.items() if value}


def _opening_line(command: Sequence[str], engine: Engine | None) -> str:
    name = Path(command[0]).name
    if engine is None:
        return f"Relaying the calls of {name} unchanged."
    doing = "Watching (shadow mode)" if engine.policy.shadow else "Folding"
    return f"{doing} {name} under a ceiling of {engine.policy.ceiling:,} tokens, in the scope {engine.scope}."


def _say(**message: Any) -> None:
    with suppress(OSError):  # the terminal has closed
        sys.stdout.buffer.write(json.dumps(message).encode() + b"\n")
        sys.stdout.flush()


if __name__ == "__main__":
    try:
        serve(msgspec.convert(json.loads(sys.stdin.readline()), RunOrder))
    except RefoldError as error:
        _say(error=str(error))
