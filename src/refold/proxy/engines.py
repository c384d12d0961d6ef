"""The engine of a proxy, from what its command line, variables and `refold.toml` say."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from refold.api import Refold
from refold.exchange.engine import Engine
from refold.proxy.options import EngineOptions
from refold.proxy.settings import LocalCatalog, read_prices
from refold.window.policy import Policy


@contextmanager
def opened_engine(options: EngineOptions, policy: Policy) -> Iterator[Engine | None]:
    """None for a plain relay."""
    if options.relay:
        yield None
        return
    prices = read_prices(Path(options.prices)) if options.prices else {}
    with Refold(
        options.store,
        options.scope,
        policy,
        prices=prices,
        embeddings=options.embeddings,
        auto_recall=options.auto_recall,
    ) as refold:
        if options.window:
            refold.engine.catalog = LocalCatalog(prices, options.window)
        yield refold.engine
