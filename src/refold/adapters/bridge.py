"""Carrying requests between httpx, which older SDKs and LiteLLM use, and httpx2, which refold does.

The two have one interface but no class in common, so one bridge serves both directions.
"""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import httpx
import httpx2


class Bridge(httpx.BaseTransport, httpx.AsyncBaseTransport, httpx2.BaseTransport, httpx2.AsyncBaseTransport):
    """A transport for callers of the `near` library, over `inner`, which is one of the other."""

    def __init__(self, near: ModuleType, inner: Any) -> None:
        self._near, self._far = near, httpx2 if near is httpx else httpx
        self.inner = inner

    def handle_request(self, request: Any) -> Any:
        with self.errors():
            return self._response(self.inner.handle_request(self._request(request)))

    async def handle_async_request(self, request: Any) -> Any:
        with self.errors():
            return self._response(await self.inner.handle_async_request(self._request(request)))

    def close(self) -> None:
        self.inner.close()

    async def aclose(self) -> None:
        await self.inner.aclose()

    @contextmanager
    def errors(self) -> Iterator[None]:
        """An SDK tells a timeout from an outage by the class of the error."""
        try:
            yield
        except self._far.RequestError as error:
            names = (kind.__name__ for kind in type(error).__mro__)
            twin = next(getattr(self._near, name) for name in names if hasattr(self._near, name))
            raise twin(str(error)) from error

    def _request(self, request: Any) -> Any:
        crossed = self._far.Request(
            request.method,
            str(request.url),
            headers=request.headers.raw,
            stream=_Upload(request.stream),
            extensions=request.extensions,
        )
        if isinstance(request.stream, self._near.ByteStream):
            crossed.read()  # hooks and signers expect its `content`
        return crossed

    def _response(self, response: Any) -> Any:
        """Decoded, since a hook may have read the body already."""
        outdated = (b"content-encoding", b"content-length") if "content-encoding" in response.headers else ()
        return self._near.Response(
            response.status_code,
            headers=[pair for pair in response.headers.raw if pair[0].lower() not in outdated],
            stream=_Download(response, self),
            extensions=response.extensions,
        )


class _EitherStream(
    httpx.SyncByteStream, httpx.AsyncByteStream, httpx2.SyncByteStream, httpx2.AsyncByteStream
):
    pass


class _Upload(_EitherStream):
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __iter__(self) -> Iterator[bytes]:
        yield from self._stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            yield chunk


class _Download(_EitherStream):
    def __init__(self, response: Any, bridge: Bridge) -> None:
        self._response = response
        self._errors = bridge.errors

    def __iter__(self) -> Iterator[bytes]:
        with self._errors():
            yield from self._response.iter_bytes()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with self._errors():
            async for chunk in self._response.aiter_bytes():
                yield chunk

    def close(self) -> None:
        self._response.close()

    async def aclose(self) -> None:
        await self._response.aclose()
