"""The memory that open calls share. A large call waits for its part, so several cannot kill the proxy."""

import anyio

from refold.proxy.failures import ProxyError

_PER_BYTE_ALLOWED = 8
_LEAST_BYTES = 200_000_000
_NEVER_WAITS = 16_000_000  # so that a large call cannot hold up ordinary ones
_PATIENCE_SECONDS = 120.0


class Room:
    def __init__(self, max_body: int) -> None:
        self.capacity = max(_PER_BYTE_ALLOWED * max_body, _LEAST_BYTES)
        self._held: dict[object, int] = {}
        self._waiting: set[object] = set()
        self._freed = anyio.Event()

    async def hold(self, call: object, size: int) -> None:
        """Make the call's part `size` bytes, which must be within the capacity."""
        held = self._held.get(call, 0)
        with anyio.move_on_after(_PATIENCE_SECONDS):
            while size > max(held, _NEVER_WAITS) and not self._fits(size - held):
                if self._held.keys() <= {call, *self._waiting}:  # each would wait for the others
                    break
                await self._wait(call)
            else:
                self._held[call] = size
                if size < held:
                    self._wake()
                return
        raise ProxyError(503, "other large requests are using the proxy's memory; try again")

    def release(self, call: object) -> None:
        if self._held.pop(call, None) is not None:
            self._wake()

    def _fits(self, more: int) -> bool:
        return sum(self._held.values()) + more <= self.capacity

    async def _wait(self, call: object) -> None:
        self._waiting.add(call)
        try:
            await self._freed.wait()
        finally:
            self._waiting.discard(call)

    def _wake(self) -> None:
        if self._waiting:
            freed, self._freed, self._waiting = self._freed, anyio.Event(), set()
            freed.set()
