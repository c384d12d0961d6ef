"""The httpx2 transport: it drives an exchange, sync or async, over another transport."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from typing import Any

import anyio
import httpx2

from refold.adapters.listening import is_loopback
from refold.adapters.signing import SigningAgain, is_sealed
from refold.exchange.arrival import begin
from refold.exchange.effects import ClientLeft, Effect, Emit, Head, Headers, Receive, Send, Steps, Work
from refold.exchange.engine import Engine
from refold.exchange.options import OWN_HEADER_PREFIX

AnyTransport = httpx2.BaseTransport | httpx2.AsyncBaseTransport

# Tells another refold on this machine to pass the call on, or it would be folded and billed twice.
MANAGED = ("via", "1.1 refold")

# The exchange sees decoded bodies and may change their length.
_FRAMING = frozenset({"content-length", "content-encoding", "transfer-encoding"})


class Transport(httpx2.BaseTransport, httpx2.AsyncBaseTransport):
    """Sync if `inner` is, async if `inner` is."""

    def __init__(self, engine: Engine, inner: AnyTransport) -> None:
        self._engine = engine
        # Two in a row would archive and bill each call twice.
        self._inner: Any = inner._inner if isinstance(inner, Transport) else inner
        self._below = SigningAgain(self._inner)

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        if exchange := self._begin(request):
            body = _SyncBody(exchange(request.read(), request.headers.multi_items()), request, self._below)
            return _response(body.advance(), body)
        response: httpx2.Response = self._below.handle_request(_without_own_headers(request))
        return response

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if exchange := self._begin(request):
            body = _AsyncBody(
                exchange(await request.aread(), request.headers.multi_items()), request, self._below
            )
            return _response(await body.advance(), body)
        response: httpx2.Response = await self._below.handle_async_request(_without_own_headers(request))
        return response

    def _begin(self, request: httpx2.Request) -> Callable[[bytes, Headers], Steps[None]] | None:
        exchange = begin(self._engine, request.method, request.url.netloc.decode(), request.url.path)
        if exchange and is_sealed(request):
            self._engine.say_once(
                "Signed model calls are passed on as they are: not archived, folded or billed. "
                "Refold.wrap() manages those of Anthropic's and OpenAI's cloud clients."
            )
            return None
        return exchange

    def close(self) -> None:
        self._inner.close()

    async def aclose(self) -> None:
        await self._inner.aclose()


class _Driver:
    """What driving an exchange needs, apart from waiting."""

    def __init__(self, steps: Steps[None], request: httpx2.Request, inner: Any) -> None:
        self._steps = steps
        self._request = request
        self._inner = inner
        self._upstream: httpx2.Response | None = None
        self._answer: Any = None
        self._error: Exception | None = None

    def _next_effect(self) -> Effect | None:
        answer, error, self._answer, self._error = self._answer, self._error, None, None
        try:
            return self._steps.throw(error) if error else self._steps.send(answer)
        except StopIteration:
            return None
        finally:
            del error  # its traceback holds this frame: a cycle, which would keep the body in memory

    def _upstream_request(self, send: Send) -> httpx2.Request:
        url, extensions = self._request.url, self._request.extensions
        if send.path_suffix:
            url = url.copy_with(path=url.path + send.path_suffix)
        if send.timeout:
            extensions = {**extensions, "timeout": httpx2.Timeout(send.timeout).as_dict()}
        headers = [
            pair for pair in send.headers if pair[0].lower() not in ("content-length", "transfer-encoding")
        ]
        headers += [MANAGED] if is_loopback(url.host) else []
        return httpx2.Request("POST", url, headers=headers, content=send.content, extensions=extensions)


class _SyncBody(_Driver, httpx2.SyncByteStream):
    _chunks: Iterator[bytes]

    def advance(self) -> Head | Emit | None:
        """Run the exchange until it has something for the client."""
        try:
            while isinstance(effect := self._next_effect(), Work | Send | Receive):
                try:
                    self._answer = self._perform(effect)
                except Exception as error:
                    self._error = error
        except BaseException:
            self._close_upstream()
            raise
        return effect

    def _perform(self, effect: Work | Send | Receive) -> Any:
        if isinstance(effect, Receive):
            return next(self._chunks, None)
        if isinstance(effect, Work):
            return effect.job()
        self._close_upstream()
        self._upstream = upstream = self._inner.handle_request(self._upstream_request(effect))
        self._chunks = upstream.iter_bytes()
        return _head(upstream)

    def _close_upstream(self) -> None:
        if self._upstream is not None:
            self._upstream.close()

    def __iter__(self) -> Iterator[bytes]:
        while isinstance(effect := self.advance(), Emit):
            yield effect.content

    def close(self) -> None:
        self._close_upstream()
        self._error = ClientLeft()
        with suppress(ClientLeft):
            self.advance()


class _AsyncBody(_Driver, httpx2.AsyncByteStream):
    _chunks: AsyncIterator[bytes]

    async def advance(self) -> Head | Emit | None:
        try:
            while isinstance(effect := self._next_effect(), Work | Send | Receive):
                try:
                    self._answer = await self._perform(effect)
                except Exception as error:
                    self._error = error
        except anyio.get_cancelled_exc_class():
            await self.aclose()
            raise
        except Exception:
            await self._close_upstream()
            raise
        return effect

    async def _perform(self, effect: Work | Send | Receive) -> Any:
        if isinstance(effect, Receive):
            return await anext(self._chunks, None)
        if isinstance(effect, Work):
            return await anyio.to_thread.run_sync(effect.job)
        await self._close_upstream()
        self._upstream = upstream = await self._inner.handle_async_request(self._upstream_request(effect))
        self._chunks = upstream.aiter_bytes()
        return _head(upstream)

    async def _close_upstream(self) -> None:
        if self._upstream is not None:
            await self._upstream.aclose()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while isinstance(effect := await self.advance(), Emit):
            yield effect.content

    async def aclose(self) -> None:
        with anyio.CancelScope(shield=True), suppress(ClientLeft):
            await self._close_upstream()
            self._error = ClientLeft()
            await self.advance()


def _head(upstream: httpx2.Response) -> Head:
    headers = [(name, value) for name, value in upstream.headers.multi_items() if name not in _FRAMING]
    return Head(upstream.status_code, headers)


def _response(head: Head | Emit | None, body: _SyncBody | _AsyncBody) -> httpx2.Response:
    assert isinstance(head, Head), "an exchange begins its response with a head"
    return httpx2.Response(head.status, headers=head.headers, stream=body)


def _without_own_headers(request: httpx2.Request) -> httpx2.Request:
    headers = [
        pair for pair in request.headers.raw if not pair[0].decode().lower().startswith(OWN_HEADER_PREFIX)
    ]
    if len(headers) == len(request.headers.raw) or is_sealed(request):
        return request
    return httpx2.Request(
        request.method, request.url, headers=headers, stream=request.stream, extensions=request.extensions
    )
