"""`refold serve` and `refold run`."""

import logging
import shutil
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from refold.cli.common import RedactOption, StoreOption
from refold.cli.memory_options import EmbeddingsOption
from refold.cli.upkeep import BYTES, SECONDS, quantity
from refold.figures import printable
from refold.hosts.registry import PROGRAMS, listed

if TYPE_CHECKING:
    from refold.exchange.engine import Engine
    from refold.window.policy import Way

commands = typer.Typer()

_COMMAND_NOT_FOUND = 127


def _option(name: str, meaning: str, **more: Any) -> Any:
    return typer.Option(f"--{name}", envvar=f"REFOLD_{name.upper().replace('-', '_')}", help=meaning, **more)


AnthropicUpstream = Annotated[
    str | None, _option("anthropic-upstream", "As its SDK takes it.", metavar="URL")
]
OpenAIUpstream = Annotated[str | None, _option("openai-upstream", "As its SDK takes it.", metavar="URL")]
Shadow = Annotated[bool, _option("shadow", "Archive, bill and decide, but change no request.")]
Holdout = Annotated[float, _option("holdout", "Leave this share of sessions unmanaged, for `refold report`.")]
Relay = Annotated[bool, _option("relay", "Be a plain relay: read, change and store nothing.")]
Ceiling = Annotated[int | None, _option("ceiling", "Always fold past this many tokens. Default: 150000.")]
Checkpoint = Annotated[str, _option("checkpoint", "Who writes it: verbatim, model, provider or clear.")]
AutoRecall = Annotated[bool, _option("auto-recall", "Give each user turn what the scope's past says of it.")]
Window = Annotated[int | None, _option("window", "The tokens that a local server takes.", min=500)]
Prices = Annotated[Path | None, _option("prices", "A TOML file of prices and windows by model.")]


@commands.command()
def serve(
    port: Annotated[int, _option("port", "0 picks a free one.", min=0, max=65_535)] = 8787,
    host: Annotated[str, _option("host", "Beyond loopback, --tokens is required.")] = "127.0.0.1",
    anthropic_upstream: AnthropicUpstream = None,
    openai_upstream: OpenAIUpstream = None,
    scope: Annotated[str | None, _option("scope", "For requests that name none. Default: no memory.")] = None,
    shadow: Shadow = False,
    holdout: Holdout = 0.0,
    relay: Relay = False,
    store: StoreOption = None,
    redact: RedactOption = None,
    ceiling: Ceiling = None,
    checkpoint: Checkpoint = "verbatim",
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
) -> None:
    """Serve a proxy. Give any agent its address as the base URL."""
    from refold.proxy.access import read_grants
    from refold.proxy.app import Proxy
    from refold.proxy.server import Server, tune_process
    from refold.proxy.settings import Settings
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
    logger = _log_to(logging.StreamHandler())
    tune_process()
    with _engine(
        relay, store, scope, shadow, holdout, ceiling, checkpoint, window, prices, embeddings, auto_recall
    ) as engine:
        proxy = Proxy(engine, settings)
        server = Server(proxy)
        # uvicorn raises the signal again once it has drained, and the store has yet to be closed then.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: sys.exit(0))
        logger.info("Listening on %s in %s mode, for %s.", server.url, proxy.mode, settings.upstreams)
        server.run()


@commands.command(context_settings={"allow_interspersed_args": False})
def run(
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help=f"Such as {listed(PROGRAMS, 'or')}.")
    ],
    anthropic_upstream: AnthropicUpstream = None,
    openai_upstream: OpenAIUpstream = None,
    scope: Annotated[str | None, _option("scope", "Whose memory. Default: this git repository's.")] = None,
    shadow: Shadow = False,
    holdout: Holdout = 0.0,
    relay: Relay = False,
    store: StoreOption = None,
    redact: RedactOption = None,
    ceiling: Ceiling = None,
    checkpoint: Checkpoint = "verbatim",
    window: Window = None,
    prices: Prices = None,
    embeddings: EmbeddingsOption = False,
    auto_recall: AutoRecall = False,
    log: Annotated[
        typer.FileTextWrite | None, _option("log", "Append a line a call to this file.", mode="a")
    ] = None,
) -> None:
    """Run an agent through a private proxy, and print a receipt."""
    from refold.memory.scopes import repository_scope
    from refold.proxy.run.receipt import Receipt
    from refold.proxy.run.supervisor import supervise, wiring_for
    from refold.proxy.upstreams import Upstreams

    if not shutil.which(command[0]):
        _tell(f"{command[0]}: command not found")
        raise typer.Exit(_COMMAND_NOT_FOUND)
    wiring, receipt = wiring_for(command), Receipt()
    upstreams = Upstreams(
        anthropic_upstream or wiring.anthropic_upstream, openai_upstream or wiring.openai_upstream
    )
    _tell(*wiring.warnings())
    logging.getLogger().addHandler(receipt)
    if log:
        _log_to(logging.StreamHandler(log))
    with _engine(
        relay,
        store,
        scope or repository_scope(),
        shadow,
        holdout,
        ceiling,
        checkpoint,
        window,
        prices,
        embeddings,
        auto_recall,
    ) as engine:
        code = supervise(wiring, engine, upstreams, receipt)
    _tell(*receipt.lines("relay" if relay else "shadow" if shadow else "fold"))
    raise typer.Exit(code)


@contextmanager
def _engine(
    relay: bool,
    store: str | None,
    scope: str | None,
    shadow: bool,
    holdout: float,
    ceiling: int | None,
    checkpoint: str,
    window: int | None,
    prices: Path | None,
    embeddings: bool,
    auto_recall: bool,
) -> Iterator["Engine | None"]:
    if relay:
        yield None
        return
    from refold.api import Refold
    from refold.proxy.settings import LocalCatalog, read_prices
    from refold.window.policy import Policy

    listed = read_prices(prices) if prices else {}
    ceiling = Policy.ceiling if ceiling is None else ceiling
    policy = Policy(ceiling=ceiling, checkpoint=cast("Way", checkpoint), shadow=shadow, holdout=holdout)
    with Refold(
        store, scope, policy, prices=listed, embeddings=embeddings, auto_recall=auto_recall
    ) as refold:
        if window:
            refold.engine.catalog = LocalCatalog(listed, window)
        yield refold.engine


class _Printable(logging.Formatter):
    """Clients choose the model names and paths that are logged."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record)).replace("\n", "\\n")


def _log_to(handler: logging.Handler) -> logging.Logger:
    handler.setFormatter(_Printable("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.getLogger().addHandler(handler)
    logger = logging.getLogger("refold")
    logger.setLevel(logging.INFO)
    return logger


def _tell(*lines: str) -> None:
    for line in lines:
        print(f"refold: {printable(line)}", file=sys.stderr)
