"""HTTP clients for LangChain's chat models, which take each call's scope from the run that makes it."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, Protocol

import httpx2

from refold.adapters.sdk import ThroughClient
from refold.adapters.transport import AnyTransport, Transport
from refold.exchange.options import SCOPE_HEADER


class _Refold(Protocol):
    def transport(self, inner: AnyTransport | None = None) -> Transport: ...


def http_clients(rf: _Refold, *, scope_key: str | None = None) -> dict[str, Any]:
    """Keyword arguments for `ChatAnthropic` or `ChatOpenAI`.

    With `scope_key`, the scope is that entry of the run's `configurable`. A run without it is refused,
    since falling back to a shared scope would mix people's memory.
    """
    # A bare transport would ignore HTTPS_PROXY, which LangChain's own clients follow.
    inner: list[Any] = [ThroughClient(httpx2.Client()), ThroughClient(httpx2.AsyncClient())]
    sync: httpx2.BaseTransport = rf.transport(inner[0])
    asynchronous: httpx2.AsyncBaseTransport = rf.transport(inner[1])
    if scope_key is not None:
        sync, asynchronous = _ScopedByRun(sync, scope_key), _ScopedByRun(asynchronous, scope_key)
    return {
        "http_client": httpx2.Client(transport=sync, follow_redirects=True),
        "http_async_client": httpx2.AsyncClient(transport=asynchronous, follow_redirects=True),
    }


class _ScopedByRun(httpx2.BaseTransport, httpx2.AsyncBaseTransport):
    def __init__(self, inner: Any, key: str) -> None:
        self._inner = inner
        self._key = key
        self._current_config: Callable[[], Any] = import_module("langchain_core.runnables").ensure_config

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        return self._inner.handle_request(request) if self._add_scope(request) else self._refusal()

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if not self._add_scope(request):
            return self._refusal()
        response: httpx2.Response = await self._inner.handle_async_request(request)
        return response

    def close(self) -> None:
        self._inner.close()

    async def aclose(self) -> None:
        await self._inner.aclose()

    def _add_scope(self, request: httpx2.Request) -> bool:
        scope = self._current_config().get("configurable", {}).get(self._key)
        if scope is not None:
            request.headers.encoding = "utf-8"
            request.headers[SCOPE_HEADER] = str(scope)
        return scope is not None

    def _refusal(self) -> httpx2.Response:
        """An exception raised here would be retried, and then reported as a connection error."""
        message = (
            f"refold takes the scope from config['configurable'][{self._key!r}], which this run lacks. "
            "Set it, and call the model inside a graph or a chain."
        )
        body = {"type": "error", "error": {"type": "invalid_request_error", "message": message}}
        return httpx2.Response(400, json=body)
