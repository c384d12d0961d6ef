"""Putting a proxy on a port: in the foreground, or on a thread beside other work."""

import asyncio
import ctypes
import gc
import logging
import platform
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from refold.adapters.listening import is_loopback, listen
from refold.errors import InvalidInput
from refold.proxy.app import Proxy

# Longer than clients and balancers keep an idle connection, so that it is they who close it.
_KEEP_ALIVE_SECONDS = 620
_LAST_WORDS_SECONDS = 10  # after the drain, to record the calls that it has cut short
# While one thread folds or indexes, every socket read and query of the others waits this long for its turn.
_THREAD_SWITCH_SECONDS = 0.00005
# A full collection stops every stream. By Python's own rule, each large fold would set one off.
_FULL_COLLECTION_SECONDS = 60
_NEVER = 2**31 - 1
_M_ARENA_MAX = -8  # from glibc's malloc.h
# The proxy's own line already covers a refused upgrade and a broken stream.
_ALREADY_LOGGED = (
    "Unsupported upgrade",
    "No supported WebSocket",
    "ASGI callable returned without completing",
)


class Server:
    """Listens from the moment it is made, and answers once it runs."""

    def __init__(self, proxy: Proxy, listener: socket.socket | None = None) -> None:
        settings = proxy.settings
        if not is_loopback(settings.host) and not settings.grants:
            raise InvalidInput(f"listening on {settings.host} needs access tokens: give --tokens FILE")
        if listener is None:  # otherwise clients are waiting, and are better off with no store than no proxy
            proxy.check_store()
        self._socket = listener or listen(settings.host, settings.port)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        self.url = f"http://{host}:{self._socket.getsockname()[1]}"
        config = uvicorn.Config(
            proxy,
            ws="none",
            lifespan="on",
            log_config=None,
            log_level=logging.WARNING,
            access_log=False,  # it would show tokens in paths and keys in queries
            proxy_headers=False,
            server_header=False,
            date_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=round(settings.drain) + _LAST_WORDS_SECONDS,
        )
        logging.getLogger("uvicorn.error").addFilter(_is_news)
        self._uvicorn = _Draining(config, proxy)

    def run(self) -> None:
        """Until SIGINT or SIGTERM, and then until the open calls have ended."""
        self._uvicorn.run([self._socket])

    def stop(self) -> None:
        self._uvicorn.should_exit = True

    @contextmanager
    def in_background(self) -> Iterator[str]:
        thread = threading.Thread(target=self.run, name="refold-proxy", daemon=True)
        thread.start()
        try:
            yield self.url
        finally:
            self.stop()
            thread.join()
            self._socket.close()


class _Draining(uvicorn.Server):
    """uvicorn's own time limit would break connections and lose the calls' bills."""

    def __init__(self, config: uvicorn.Config, proxy: Proxy) -> None:
        super().__init__(config)
        self._proxy = proxy

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.get_running_loop().call_later(self._proxy.settings.drain, self._proxy.stop_open_calls)
        await super().shutdown(sockets)


def tune_process() -> None:
    """For a process that does nothing but serve."""
    sys.setswitchinterval(_THREAD_SWITCH_SECONDS)
    gc.freeze()  # the modules, which are most of what a collection would visit
    gc.set_threshold(*gc.get_threshold()[:2], _NEVER)
    glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
    # With a heap for each thread, each would stay as large as the largest fold that it has made.
    if glibc:
        glibc.mallopt(_M_ARENA_MAX, 1)
    threading.Thread(target=_tidy_memory, args=(glibc,), name="refold-tidying", daemon=True).start()


def _tidy_memory(glibc: ctypes.CDLL | None) -> None:
    while True:
        time.sleep(_FULL_COLLECTION_SECONDS)
        gc.collect()
        if glibc:  # by itself it gives back only the top of the heap
            glibc.malloc_trim(0)


def _is_news(record: logging.LogRecord) -> bool:
    return not str(record.msg).startswith(_ALREADY_LOGGED)
