"""Carrying one request to its upstream, and the answer back as it arrives."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress

import anyio
import httpx2
from starlette.requests import ClientDisconnect, Request
from starlette.types import Send

from refold.adapters.listening import is_loopback
from refold.adapters.transport import MANAGED
from refold.exchange.options import OWN_HEADER_PREFIX, SCOPE_HEADER
from refold.hosts.requests import quota_in
from refold.hosts.wiring import PROJECT_HEADER
from refold.proxy.access import split_project
from refold.proxy.bodies import ClientBody
from refold.proxy.failures import ProxyError, upstream_failure
from refold.proxy.request_log import CLIENT_LEFT, RequestRecord, logger
from refold.proxy.room import Room
from refold.proxy.settings import Settings
from refold.wire.dialects import route

RawHeaders = list[tuple[bytes, bytes]]

_CONNECT_SECONDS = 15.0
_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer "
    b"transfer-encoding upgrade host expect".split()
)
_READABLE_ENCODINGS = (b"gzip", b"deflate", b"zstd", b"identity")


class Forwarding:
    """`manages` is false for a plain relay, whose transport is not refold's."""

    def __init__(
        self,
        transport: httpx2.AsyncBaseTransport,
        settings: Settings,
        room: Room,
        logged: RequestRecord,
        request: Request,
        send: Send,
        *,
        manages: bool,
    ) -> None:
        self._transport = transport
        self._settings = settings
        self._room = room
        self._logged = logged
        self._request = request
        self._send = send
        self._manages = manages
        self._at_event_boundary = False
        self._waiting = anyio.CancelScope()
        self._is_stopped = False

    async def run(self, scope: str | None) -> None:
        body = ClientBody(self._request, self._settings.max_body, self._room)
        try:
            with self._waiting:
                watcher = asyncio.create_task(self._cancel_if_client_leaves(body))
                try:
                    await self._relay(await self._upstream_request(body, scope), body)
                    return
                finally:
                    watcher.cancel()
                    body.release()
        except ClientDisconnect:
            pass
        if self._is_stopped:
            raise ProxyError(503, "the proxy is stopping; try again")
        report = self._logged.report
        if report is None or report.status == CLIENT_LEFT:  # some hang up as soon as they have the last event
            self._logged.status, self._logged.problem = CLIENT_LEFT, "the client left"

    def stop(self) -> None:
        self._is_stopped = True
        self._waiting.cancel()

    async def fail(self, failure: ProxyError) -> None:
        request, logged = self._request, self._logged
        dialect = self._settings.upstreams.dialect(logged.path, request.headers)
        logged.status, logged.problem = failure.status, str(failure)
        if logged.answered is None:
            await failure.response(dialect)(request.scope, request.receive, self._send)
        elif self._at_event_boundary:
            await self._send({"type": "http.response.body", "body": failure.event(dialect)})
        # Otherwise the response stays unfinished, and the server breaks the connection as the upstream did.

    async def _cancel_if_client_leaves(self, body: ClientBody) -> None:
        await body.has_arrived.wait()
        while (await self._request.receive())["type"] != "http.disconnect":
            pass
        self._waiting.cancel()

    async def _upstream_request(self, body: ClientBody, scope: str | None) -> httpx2.Request:
        request, settings = self._request, self._settings
        try:
            url = settings.upstreams.url(self._logged.path, request.scope["query_string"], request.headers)
        except (httpx2.InvalidURL, UnicodeError):
            raise ProxyError(400, "the path is not a valid URL") from None
        headers = [(b"host", url.netloc), *_end_to_end(request.headers.raw)]
        token, project = split_project(request.headers.get(PROJECT_HEADER, ""))
        if token:
            headers = _without(headers, PROJECT_HEADER.encode())
            headers += [(PROJECT_HEADER.encode(), project.encode("latin-1"))] if project else []
        if not self._manages:
            headers = [pair for pair in headers if not pair[0].startswith(OWN_HEADER_PREFIX.encode())]
            if not is_loopback(url.host):
                headers = [pair for pair in headers if pair != tuple(map(str.encode, MANAGED))]
        elif scope is not None:
            headers = [*_without(headers, SCOPE_HEADER.encode()), (SCOPE_HEADER.encode(), scope.encode())]
        timeout = httpx2.Timeout(settings.timeout, connect=min(settings.timeout, _CONNECT_SECONDS))
        extensions = {"timeout": timeout.as_dict()}
        if self._manages and request.method == "POST" and (routed := route(url.path)):
            content = await body.decoded(settings.timeout, routed[0].history_field)
            headers = [_readable(pair) for pair in _without(headers, b"content-encoding", b"content-length")]
            return httpx2.Request("POST", url, headers=headers, content=content, extensions=extensions)
        if "transfer-encoding" in request.headers:
            headers = [*_without(headers, b"content-length"), (b"transfer-encoding", b"chunked")]
        return httpx2.Request(request.method, url, headers=headers, stream=body, extensions=extensions)

    async def _relay(self, request: httpx2.Request, body: ClientBody) -> None:
        try:
            response = await self._transport.handle_async_request(request)
            try:
                await body.relax()
                await self._respond(response)
            finally:
                with anyio.CancelScope(shield=True), suppress(httpx2.RequestError):
                    await response.aclose()
        except httpx2.RequestError as error:
            raise upstream_failure(error, request.url) from None
        except (ProxyError, ClientDisconnect):
            raise
        except Exception as error:
            logger.exception("refold failed while it relayed a call.")
            raise ProxyError(503, f"an internal fault ({type(error).__name__}); try again") from None
        # Last, since the server reports a finished response as a client that has left.
        await self._send({"type": "http.response.body"})

    async def _respond(self, response: httpx2.Response) -> None:
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        headers = response.headers
        is_event_stream = headers.get("content-type", "").startswith("text/event-stream") and not (
            "content-encoding" in headers or "content-length" in headers
        )
        self._logged.status, self._logged.answered = response.status_code, time.monotonic()
        self._logged.quota = quota_in(headers)
        await self._send(
            {
                "type": "http.response.start",
                "status": response.status_code,
                "headers": _end_to_end(headers.raw),
            }
        )
        self._at_event_boundary = is_event_stream
        async for chunk in response.stream:
            if chunk:
                self._at_event_boundary = is_event_stream and chunk.endswith((b"\n\n", b"\r\n\r\n"))
                await self._send({"type": "http.response.body", "body": chunk, "more_body": True})


def _end_to_end(headers: Iterable[tuple[bytes, bytes]]) -> RawHeaders:
    lowered = [(name.lower(), value) for name, value in headers]
    listed = [
        word.strip() for name, value in lowered if name == b"connection" for word in value.lower().split(b",")
    ]
    return _without(lowered, *_HOP_BY_HOP, *listed)


def _without(headers: RawHeaders, *names: bytes) -> RawHeaders:
    return [pair for pair in headers if pair[0] not in names]


def _readable(header: tuple[bytes, bytes]) -> tuple[bytes, bytes]:
    """The exchange reads the reply, so the upstream must not be offered an encoding that it cannot undo."""
    name, value = header
    if name != b"accept-encoding":
        return header
    offers = [offer for offer in map(bytes.strip, value.split(b",")) if offer.startswith(_READABLE_ENCODINGS)]
    return name, b", ".join(offers) or b"identity"
