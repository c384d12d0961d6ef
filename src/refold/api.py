"""`Refold`: the object that a program holds."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

import httpx2

from refold.adapters import sdk
from refold.adapters.transport import AnyTransport, Transport
from refold.billing.prices import Catalog, Price
from refold.errors import InvalidInput
from refold.exchange.engine import Engine
from refold.memory.asynchronous import AsyncMemory, on_a_thread
from refold.memory.scoped import ScopedMemory
from refold.memory.scopes import check_scope
from refold.memory.service import Memory
from refold.reports import session_reports
from refold.reports.holdout import record_outcome
from refold.store.database import Database
from refold.window.policy import Policy
from refold.window.steering import OnFold

if TYPE_CHECKING:
    from refold.adapters.memory_tool import AsyncMemoryTool, MemoryTool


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
        auto_recall: bool = False,
        redact: Callable[[str], str] | None = None,
    ) -> None:
        if not isinstance(policy, Policy | None):
            raise InvalidInput(f"policy is a refold.Policy, not a {type(policy).__name__}")
        database = Database(store, redact)
        memory = Memory(database, clock, embeddings=embeddings)
        super().__init__(memory, scope)
        self.engine = Engine(
            database,
            memory,
            policy or Policy(),
            Catalog(prices),
            clock,
            self.scope or "",
            on_fold,
            auto_recall=auto_recall,
        )

    @cached_property
    def aio(self) -> "AsyncRefold":
        """The calls that use the store, to be awaited."""
        return AsyncRefold(self)

    def wrap(self, client: sdk.Client) -> sdk.Client:
        """A copy of an Anthropic or OpenAI client, sync or async, whose calls go through refold."""
        return sdk.wrap(self.engine, client)

    def transport(self, inner: AnyTransport | None = None) -> Transport:
        """An httpx2 transport around `inner`: sync or async as that is. By default, plain sync HTTP."""
        return Transport(self.engine, inner or httpx2.HTTPTransport())

    @contextmanager
    def steer(self, how: Literal["now", "hold"]) -> Iterator[None]:
        """Within the block, in this thread or task: fold at the next call, or hold the policy off.

        A hold never takes the window past the ceiling, and the agent's own request still counts.
        """
        if how not in ("now", "hold"):
            raise InvalidInput(f"steer takes 'now' or 'hold', not {how!r}")
        token = self.engine.steering.set([how])
        try:
            yield
        finally:
            self.engine.steering.reset(token)

    def sessions(
        self, limit: int = 50, offset: int = 0, *, scope: str | None = None
    ) -> list[session_reports.SessionReport]:
        """The latest sessions of exactly this scope, each with its true bill and its estimated saving."""
        return session_reports.sessions(self.engine.database, self._chosen(scope), limit, offset)

    def price(
        self, session: session_reports.SessionReport | str, *, scope: str | None = None
    ) -> float | None:
        """A chat's bill in dollars, by its `x-refold-session` or refold's id. None if a price is unknown."""
        return session_reports.price(self.engine.database, self._chosen(scope), session)

    def calls(
        self, session: session_reports.SessionReport | str, *, scope: str | None = None
    ) -> list[session_reports.CallSummary]:
        """A session's calls, each with the decision made and every pass billed."""
        found = session_reports.in_scope(self.engine.database, self._chosen(scope), session)
        return session_reports.calls(self.engine.database, found.id)

    def outcome(
        self, session: session_reports.SessionReport | str, score: float, *, scope: str | None = None
    ) -> None:
        """Record how a session's task went, from 0 to 1, for `refold report`. A later score replaces it."""
        record_outcome(self.engine.database, self._chosen(scope), session, score)

    def _chosen(self, scope: str | None) -> str:
        return (self.scope or "") if scope is None else check_scope(scope)

    def memory_tool(self, **options: Any) -> "MemoryTool":
        """Anthropic's memory tool, kept in this scope's records. It needs the `anthropic` package."""
        from refold.adapters.memory_tool import memory_tool

        return memory_tool(self._memory, self.scope, **options)

    def async_memory_tool(self, **options: Any) -> "AsyncMemoryTool":
        from refold.adapters.memory_tool import async_memory_tool

        return async_memory_tool(self._memory, self.scope, **options)

    def close(self) -> None:
        self.engine.memory.close()
        self.engine.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncRefold(AsyncMemory):
    def __init__(self, refold: Refold) -> None:
        super().__init__(refold)
        self.sessions = on_a_thread(refold.sessions)
        self.price = on_a_thread(refold.price)
        self.calls = on_a_thread(refold.calls)
        self.outcome = on_a_thread(refold.outcome)
