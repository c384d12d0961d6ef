"""refold's transport for a client of either HTTP library. httpx is imported only for those who use it."""

import sys
from types import ModuleType
from typing import Any

import httpx2

from refold.adapters.transport import Transport
from refold.exchange.engine import Engine


def library_of(http: object) -> ModuleType | None:
    """httpx2 or httpx, if `http` is a client of one."""
    for library in (httpx2, sys.modules.get("httpx")):
        if library and isinstance(http, library.Client | library.AsyncClient):
            return library
    return None


def managed(engine: Engine, library: ModuleType, inner: Any) -> Any:
    """The exchange over `inner`. Both that and the result are transports of `library`."""
    if library is httpx2:
        return Transport(engine, inner)
    from refold.adapters.bridge import Bridge

    is_crossed = isinstance(inner, Bridge)
    return Bridge(library, Transport(engine, inner.inner if is_crossed else Bridge(httpx2, inner)))


def is_managed(transport: Any) -> bool:
    return isinstance(getattr(transport, "inner", transport), Transport)
