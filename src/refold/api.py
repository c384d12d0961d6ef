"""`Refold`: the object that a program holds."""

import os
import time
from collections.abc import Callable, Mapping
from typing import Self

import httpx2

from refold.adapters import sdk
from refold.adapters.transport import AnyTransport, Transport
from refold.billing.prices import Catalog, Price
from refold.errors import InvalidInput
from refold.exchange.engine import Engine
from refold.memory.scoped import ScopedMemory
from refold.memory.service import Memory
from refold.store.database import Database
from refold.window.policy import Policy
from refold.window.steering import OnFold


class Refold(ScopedMemory):
    """Archives, folds and bills the calls of the clients that it wraps, and holds a scope's memory.

    One instance can serve any number of sessions, threads and tasks.
    """

    def __init__(
        self,
        store: str | os.PathLike[str] | None = None,
        scope: str | None = None,
        policy: Policy | None = None,
        clock: Callable[[], float] = time.time,
        *,
        prices: Mapping[str, Price] | None = None,
        on_fold: OnFold | None = None,
        embeddings: bool = False,
    ) -> None:
        if not isinstance(policy, Policy | None):
            raise InvalidInput(f"policy is a refold.Policy, not a {type(policy).__name__}")
        database = Database(store)
        memory = Memory(database, clock, embeddings=embeddings)
        super().__init__(memory, scope)
        self.engine = Engine(
            database, memory, policy or Policy(), Catalog(prices), clock, self.scope or "", on_fold
        )

    def wrap(self, client: sdk.Client) -> sdk.Client:
        """A copy of an Anthropic or OpenAI client, sync or async, whose calls go through refold."""
        return sdk.wrap(self.engine, client)

    def transport(self, inner: AnyTransport | None = None) -> Transport:
        """An httpx2 transport around `inner`: sync if that is, async if that is. By default, plain sync HTTP."""
        return Transport(self.engine, inner or httpx2.HTTPTransport())

    def close(self) -> None:
        self.engine.memory.close()
        self.engine.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
