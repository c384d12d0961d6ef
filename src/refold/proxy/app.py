"""The proxy as an ASGI application."""

import asyncio
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING

import anyio
import httpx2
import prometheus_client
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from refold.adapters.listening import is_loopback
from refold.adapters.transport import MANAGED, Transport
from refold.errors import StoreError
from refold.exchange.engine import Engine
from refold.hosts.requests import sender_of
from refold.proxy.access import Gate, asked_scope, split_token
from refold.proxy.failures import ProxyError
from refold.proxy.forwarding import Forwarding
from refold.proxy.metrics import Metrics
from refold.proxy.request_log import Observer, RequestRecord, attach_report, current_request, log_line, logger
from refold.proxy.room import Room
from refold.proxy.settings import Settings
from refold.proxy.upstreams import Connections
from refold.store import log

if TYPE_CHECKING:
    from refold.proxy.memory_api.serving import MemoryApi

MEMORY_PATH = "/refold/v1/"

_PRUNE_EVERY_SECONDS = 600


class Proxy:
    """Without an engine it is a plain relay, which reads no body and opens no store."""

    def __init__(
        self,
        engine: Engine | None,
        settings: Settings,
        observers: Iterable[Observer] = (),
        managing: Callable[[Engine, Connections], httpx2.AsyncBaseTransport] = Transport,
    ) -> None:
        self.settings = settings
        self._engine = engine
        self._gate = Gate(settings.grants, settings.allowed_hosts, settings.allowed_origins)
        self._open: set[Forwarding] = set()
        self._room = Room(settings.max_body)
        self._metrics = Metrics()
        self._metrics.open_requests.set_function(lambda: len(self._open))
        self._observers = [log_line, self._metrics.count, *observers]
        self._connections = Connections()
        self._transport = managing(engine, self._connections) if engine else self._connections
        if engine:
            engine.listeners.append(attach_report)

    @property
    def mode(self) -> str:
        return "relay" if self._engine is None else "shadow" if self._engine.policy.shadow else "fold"

    @cached_property
    def _memory_api(self) -> "MemoryApi":
        from refold.proxy.memory_api.serving import MemoryApi

        assert self._engine
        return MemoryApi(MEMORY_PATH, self._engine, self.settings, self._gate, self._room)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._live(receive, send)
        else:
            await self._serve(scope, receive, send)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        token, path = split_token(scope["raw_path"].decode("latin-1"))
        logged = RequestRecord(request.method, path, sender=sender_of(request.headers))
        manages = self._manages(request, logged)
        transport = self._transport if manages else self._connections
        forwarding = Forwarding(transport, self.settings, self._room, logged, request, send, manages=manages)
        try:
            self._gate.check_sender(request.headers)
            if page := await self._own_page(request, path, token):
                await page(scope, receive, send)
                return
            if self._engine and path.startswith(MEMORY_PATH):
                await self._memory_api.serve(request, token, logged, send)
            else:
                await self._forward(forwarding, request, logged, token)
        except ProxyError as failure:
            await forwarding.fail(failure)
        for observe in self._observers:
            observe(logged)

    def _manages(self, request: Request, logged: RequestRecord) -> bool:
        settings = self.settings
        # Where several people have tokens, none gets to keep a call off the ledger.
        is_one_persons = is_loopback(settings.host) and len(settings.grants) <= 1
        if is_one_persons and any(MANAGED[1] in each for each in request.headers.getlist(MANAGED[0])):
            return False
        return bool(self._engine and (logged.sender or not settings.hosts_only))

    @property
    def is_idle(self) -> bool:
        return not self._open

    def stop_open_calls(self) -> None:
        """Each is billed for what it has used, and its client gets an error that it can retry."""
        for forwarding in self._open:
            forwarding.stop()

    def check_store(self) -> None:
        """Raises `StoreError`."""
        if self._engine:
            with self._engine.database.read() as connection:
                log.erasures(connection)

    async def _forward(
        self, forwarding: Forwarding, request: Request, logged: RequestRecord, token: str | None
    ) -> None:
        grant = self._gate.grant(request.headers, token)
        if request.headers.get("upgrade", "").lower() == "websocket":
            raise ProxyError(426, "WebSockets are not relayed; use HTTP")
        asked = asked_scope(request.headers)
        current_request.set(logged)
        self._open.add(forwarding)
        try:
            await forwarding.run(grant.scope_for(asked) if grant else asked)
        finally:
            self._open.remove(forwarding)

    async def _own_page(self, request: Request, path: str, token: str | None) -> Response | None:
        if request.method not in ("GET", "HEAD") or path not in ("/health", "/metrics"):
            return None
        if path == "/metrics":
            self._gate.grant_for_own_call(request.headers, token)
            page = prometheus_client.generate_latest(self._metrics.registry)
            return Response(page, media_type=prometheus_client.CONTENT_TYPE_LATEST)
        try:
            await asyncio.to_thread(self.check_store)  # not in the exchanges' pool, which may be full
        except StoreError:
            # Still a 200: calls go through without the store, so a balancer must not drop the proxy.
            return JSONResponse({"status": "degraded", "mode": self.mode})
        return JSONResponse({"status": "ok", "mode": self.mode})

    async def _live(self, receive: Receive, send: Send) -> None:
        await receive()
        async with anyio.create_task_group() as chores:
            chores.start_soon(self._enforce_retention)
            if self._engine:  # loads the price table, which would otherwise hold up the first call
                chores.start_soon(asyncio.to_thread, self._engine.catalog.rates, "claude-sonnet-5")
            await send({"type": "lifespan.startup.complete"})
            await receive()
            chores.cancel_scope.cancel()
        await self._connections.aclose()
        await send({"type": "lifespan.shutdown.complete"})

    async def _enforce_retention(self) -> None:
        age, size = self.settings.retain_seconds, self.settings.retain_bytes
        while self._engine and (age, size) != (None, None):
            try:
                pruned = await anyio.to_thread.run_sync(self._engine.memory.prune, age, size)
            except Exception:
                logger.exception("Pruning failed, and will be tried again.")
            else:
                self._metrics.pruned_sessions.inc(pruned.sessions)
                if pruned.sessions:
                    logger.info("Retention: deleted %d idle sessions.", pruned.sessions)
            await anyio.sleep(_PRUNE_EVERY_SECONDS)
