"""Reading a request's body within the limit, and within the memory that open calls share."""

import gzip
import io
import sys
import zlib
from collections.abc import AsyncIterator, Callable

import anyio
import httpx2
from starlette.requests import Request

from refold.proxy.failures import ProxyError
from refold.proxy.footprint import PER_BYTE, footprint
from refold.proxy.room import Room

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_OPENERS: dict[str, Callable[[io.BytesIO], io.BufferedIOBase]] = {
    "gzip": lambda file: gzip.GzipFile(fileobj=file),
    "zstd": zstd.ZstdFile,
}
_STEP = 1 << 20
_SMALL = 2_000_000  # such a body is not worth examining, and counts as its size
_ORDINARY_SHARE = 1 / 8
_TOO_COSTLY = (
    "the body has so large a message, or so many values, that it needs {:,} MB of memory, "
    "and the proxy has {:,} MB; a higher --max-body gives it more"
)


class ClientBody(httpx2.AsyncByteStream):
    def __init__(self, request: Request, limit: int, room: Room) -> None:
        self._request = request
        self._limit = limit
        self._room = room
        self._at_rest = 0
        self.has_arrived = anyio.Event()
        self._declared = int(request.headers.get("content-length", 0))
        self._check(self._declared)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._request.stream():
            size += len(chunk)
            self._check(size)
            yield chunk
        self.has_arrived.set()

    async def decoded(self, timeout: float, history_field: str = "") -> bytes:
        """The whole body, once there is the memory to manage it."""
        encoding = self._request.headers.get("content-encoding", "identity").lower()
        if encoding != "identity" and encoding not in _OPENERS:
            raise ProxyError(415, f"a compressed body must be {' or '.join(_OPENERS)}")
        await self._expect(self._declared)
        with anyio.move_on_after(timeout) as reading:  # or a stalled upload would keep its memory for good
            content = await self._received()
        if reading.cancelled_caught:
            raise ProxyError(408, "the body did not arrive in time")
        if encoding != "identity":
            content = await self._decompressed(content, encoding)
        if len(content) > _SMALL:
            await self._make_room_for(content, history_field)
        return content

    async def relax(self) -> None:
        """Once the reply has begun, an ordinary call needs little more than to keep its body."""
        if self._at_rest:
            await self._room.hold(self, self._at_rest)

    def release(self) -> None:
        self._room.release(self)

    async def _expect(self, size: int) -> None:
        await self._room.hold(self, PER_BYTE * size if size > _SMALL else size)

    async def _make_room_for(self, content: bytes, history_field: str) -> None:
        capacity = self._room.capacity
        needed = await anyio.to_thread.run_sync(footprint, content, history_field, capacity)
        if needed > capacity:
            raise ProxyError(413, _TOO_COSTLY.format(needed // 10**6, capacity // 10**6))
        await self._room.hold(self, needed)
        if needed < capacity * _ORDINARY_SHARE:
            self._at_rest = needed - (PER_BYTE - 1) * len(content)

    async def _received(self) -> bytes:
        whole = io.BytesIO()  # unlike a list to join, it grows in place and gives its bytes uncopied
        async for chunk in self:
            if not self._declared and whole.tell() <= _SMALL < whole.tell() + len(chunk):
                await self._expect(self._limit)  # at once, since two that grew together could both run out
            whole.write(chunk)
        return whole.getvalue()

    async def _decompressed(self, content: bytes, encoding: str) -> bytes:
        plain, size = await anyio.to_thread.run_sync(self._decompress, content, encoding, _SMALL)
        await self._expect(size)
        if size > len(plain):
            plain, _ = await anyio.to_thread.run_sync(self._decompress, content, encoding, size)
        return plain

    def _decompress(self, content: bytes, encoding: str, kept: int) -> tuple[bytes, int]:
        """Up to `kept` bytes of the result, and its whole size."""
        plain, size = io.BytesIO(), 0
        try:
            with _OPENERS[encoding](io.BytesIO(content)) as file:
                while chunk := file.read(_STEP):
                    self._check(size := size + len(chunk))
                    if size <= kept:
                        plain.write(chunk)
        except (OSError, EOFError, zlib.error, zstd.ZstdError):
            raise ProxyError(400, f"the body is not valid {encoding}") from None
        return plain.getvalue(), size

    def _check(self, size: int) -> None:
        if size > self._limit:
            raise ProxyError(413, f"the body is over the limit of {self._limit:,} bytes; see --max-body")
