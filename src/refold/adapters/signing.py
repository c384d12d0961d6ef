"""Requests under AWS's signature, which covers the body and the headers: any change needs a new one."""

from collections.abc import Callable
from functools import partial
from typing import Any

import httpx2

_SIGNER = "refold_signer"
_SIGNATURE = ("authorization", "x-amz-content-sha256", "x-amz-date", "x-amz-security-token")


def lending_signer(prepare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """In place of an SDK's `_prepare_request`. The signer rides on the request, so each copy uses its own."""

    def prepare_request(client: Any, request: Any) -> Any:
        request.extensions[_SIGNER] = partial(prepare, client)
        return prepare(client, request)

    return prepare_request


class SigningAgain(httpx2.BaseTransport, httpx2.AsyncBaseTransport):
    def __init__(self, inner: Any) -> None:
        self._inner = inner

    def handle_request(self, request: httpx2.Request) -> Any:
        if sign := _take_signature(request):
            sign(request)
        return self._inner.handle_request(request)

    async def handle_async_request(self, request: httpx2.Request) -> Any:
        if sign := _take_signature(request):
            await sign(request)
        return await self._inner.handle_async_request(request)


def is_signed(request: httpx2.Request) -> bool:
    return request.headers.get("authorization", "").startswith("AWS4-")


def is_sealed(request: httpx2.Request) -> bool:
    """Signed, with no way to sign it again."""
    return is_signed(request) and _SIGNER not in request.extensions


def _take_signature(request: httpx2.Request) -> Any:
    """Removes a signature that can be made again, and gives what makes it."""
    if _SIGNER not in request.extensions or not is_signed(request):
        return None
    for name in _SIGNATURE:
        request.headers.pop(name, None)
    request.read()
    return request.extensions[_SIGNER]
