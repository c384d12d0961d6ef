"""`refold serve` and `refold run`."""

import logging
import shutil
import signal
import sys
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from refold.cli.common import RedactOption, StoreOption
from refold.cli.memory_options import EmbeddingsOption
from refold.cli.policy_flags import with_policy_flags
from refold.cli.upkeep import BYTES, SECONDS, quantity
from refold.config import policy_for
from refold.figures import printable
from refold.hosts.registry import PROGRAMS, listed
from refold.proxy.options import EngineOptions

commands = typer.Typer()

_COMMAND_NOT_FOUND = 127


def _option(name: str, meaning: str, **more: Any) -> Any:
    return typer.Option(f"--{name}", envvar=f"REFOLD_{name.upper().replace('-', '_')}", help=meaning, **more)


AnthropicUpstream = Annotated[
    str | None, _option("anthropic-upstream", "As its SDK takes it.", metavar="URL")
]
OpenAIUpstream = Annotated[str | None, _option("openai-upstream", "As its SDK takes it.", metavar="URL")]
Relay = Annotated[bool, _option("relay", "Be a plain relay: read, change and store nothing.")]
AutoRecall = Annotated[bool, _option("auto-recall", "Give each user turn what the scope's past says of it.")]
Window = Annotated[int | None, _option("window", "The tokens that a local server takes.", min=500)]
Prices = Annotated[
    str | None, _option("prices", "A TOML file of prices and windows by model.", metavar="PATH")
]


@commands.command()
@with_policy_flags
def serve(
    port: Annotated[int, _option("port", "0 picks a free one.", min=0, max=65_535)] = 8787,
    host: Annotated[str, _option("host", "Beyond loopback, --tokens is required.")] = "127.0.0.1",
    anthropic_upstream: AnthropicUpstream = None,
    openai_upstream: OpenAIUpstream = None,
    scope: Annotated[str | None, _option("scope", "For requests that name none. Default: no memory.")] = None,
    relay: Relay = False,
    store: StoreOption = None,
    redact: RedactOption = None,
    window: Window = None,
    prices: Prices = None,
    embeddings: EmbeddingsOption = False,
    auto_recall: AutoRecall = False,
    tokens: Annotated[
        Path | None, _option("tokens", "A TOML file of access tokens and their scopes.")
    ] = None,
    allow_host: Annotated[
        list[str] | None, _option("allow-host", "A name that the proxy is reached by.")
    ] = None,
    allow_origin: Annotated[list[str] | None, _option("allow-origin", "An Origin header to accept.")] = None,
    retain: Annotated[str | None, _option("retain", "Delete sessions idle this long, such as 90d.")] = None,
    retain_size: Annotated[
        str | None, _option("retain-size", "Delete the idlest past this, such as 5GB.")
    ] = None,
    max_body: Annotated[str, _option("max-body", "The largest request, once decompressed.")] = "100MB",
    timeout: Annotated[str, _option("timeout", "How long the upstream may stay silent.")] = "10m",
    drain: Annotated[str, _option("drain", "How long open calls get after SIGTERM.")] = "30s",
    **policy: Any,
) -> None:
    """Serve a proxy. Give any agent its address as the base URL."""
    from refold.proxy.access import read_grants
    from refold.proxy.app import Proxy
    from refold.proxy.engines import opened_engine
    from refold.proxy.request_log import log_to, logger
    from refold.proxy.server import Server, tune_process
    from refold.proxy.settings import Settings
    from refold.proxy.status_notes import StatusNotes
    from refold.proxy.upstreams import Upstreams

    settings = Settings(
        upstreams=Upstreams(anthropic_upstream, openai_upstream),
        host=host,
        port=port,
        grants=read_grants(tokens) if tokens else (),
        allowed_hosts=allow_host or (),
        allowed_origins=allow_origin or (),
        max_body=int(quantity(max_body, BYTES)),
        timeout=quantity(timeout, SECONDS),
        drain=quantity(drain, SECONDS),
        retain_seconds=quantity(retain, SECONDS) if retain else None,
        retain_bytes=int(quantity(retain_size, BYTES)) if retain_size else None,
    )
    log_to(logging.StreamHandler())
    tune_process()
    options = EngineOptions(relay, store, scope, window, prices, embeddings, auto_recall)
    with opened_engine(options, policy_for(None, policy)) as engine, ExitStack() as stack:
        notes = [stack.enter_context(closing(StatusNotes(engine.database)))] if engine and not tokens else []
        proxy = Proxy(engine, settings, notes)
        server = Server(proxy)
        # uvicorn raises the signal again once it has drained, and the store has yet to be closed then.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: sys.exit(0))
        logger.info("Listening on %s in %s mode, for %s.", server.url, proxy.mode, settings.upstreams)
        server.run()


@commands.command(context_settings={"allow_interspersed_args": False})
@with_policy_flags
def run(
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help=f"Such as {listed(PROGRAMS, 'or')}.")
    ],
    anthropic_upstream: AnthropicUpstream = None,
    openai_upstream: OpenAIUpstream = None,
    scope: Annotated[str | None, _option("scope", "Whose memory. Default: this git repository's.")] = None,
    relay: Relay = False,
    store: StoreOption = None,
    redact: RedactOption = None,
    window: Window = None,
    prices: Prices = None,
    embeddings: EmbeddingsOption = False,
    auto_recall: AutoRecall = False,
    log: Annotated[
        typer.FileTextWrite | None, _option("log", "Append a line a call to this file.", mode="a")
    ] = None,
    **policy: Any,
) -> None:
    """Run an agent through a private proxy, and print a receipt."""
    from refold.memory.scopes import repository_scope
    from refold.proxy.run.supervisor import RunOrder, supervise

    if not shutil.which(command[0]):
        _tell(f"{command[0]}: command not found")
        raise typer.Exit(_COMMAND_NOT_FOUND)
    scope = scope or (None if relay else repository_scope())
    order = RunOrder(
        command=command,
        engine=EngineOptions(relay, store, scope, window, prices, embeddings, auto_recall),
        policy=policy,
        anthropic_upstream=anthropic_upstream,
        openai_upstream=openai_upstream,
    )
    raise typer.Exit(supervise(order, log, _tell))


def _tell(*lines: str) -> None:
    with suppress(OSError):  # the terminal may have closed
        for line in lines:
            print(f"refold: {printable(line)}", file=sys.stderr)
