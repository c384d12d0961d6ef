"""Reading a request's body without ever holding more than the limit."""

import gzip
import io
import sys
import zlib
from collections.abc import AsyncIterator, Callable

import anyio
import httpx2
from starlette.requests import Request

from refold.proxy.failures import ProxyError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_OPENERS: dict[str, Callable[[io.BytesIO], io.BufferedIOBase]] = {
    "gzip": lambda file: gzip.GzipFile(fileobj=file),
    "zstd": zstd.ZstdFile,
}
_STEP = 1 << 20


class ClientBody(httpx2.AsyncByteStream):
    def __init__(self, request: Request, limit: int) -> None:
        self._request = request
        self._limit = limit
        self.has_arrived = anyio.Event()
        self._check(int(request.headers.get("content-length", 0)))

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._request.stream():
            size += len(chunk)
            self._check(size)
            yield chunk
        self.has_arrived.set()

    async def decoded(self) -> bytes:
        encoding = self._request.headers.get("content-encoding", "identity").lower()
        if encoding != "identity" and encoding not in _OPENERS:
            raise ProxyError(415, f"a compressed body must be {' or '.join(_OPENERS)}")
        content = b"".join([chunk async for chunk in self])
        if encoding == "identity":
            return content
        return await anyio.to_thread.run_sync(self._decompress, content, encoding)

    def _decompress(self, content: bytes, encoding: str) -> bytes:
        plain = io.BytesIO()
        try:
            with _OPENERS[encoding](io.BytesIO(content)) as file:
                while chunk := file.read(_STEP):
                    self._check(plain.tell() + len(chunk))
                    plain.write(chunk)
        except (OSError, EOFError, zlib.error, zstd.ZstdError):
            raise ProxyError(400, f"the body is not valid {encoding}") from None
        return plain.getvalue()

    def _check(self, size: int) -> None:
        if size > self._limit:
            raise ProxyError(413, f"the body is over the limit of {self._limit:,} bytes; see --max-body")
