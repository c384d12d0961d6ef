"""Putting the exchange under an Anthropic or OpenAI client. An SDK is imported only by those who have it."""

from typing import Any, TypeVar

import httpx2

from refold.adapters.transport import Transport
from refold.errors import InvalidInput
from refold.exchange.engine import Engine

Client = TypeVar("Client")

_CLOUDS = ("Bedrock", "Vertex", "AWS", "GoogleCloud", "Foundry")


class _ThroughClient(httpx2.BaseTransport, httpx2.AsyncBaseTransport):
    """Sends with the original client's connections, so its proxies, certificates and hooks still apply."""

    def __init__(self, original: Any) -> None:
        self._original = original  # an SDK client closes its connections when it is collected
        self._http: Any = original._client

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        response: httpx2.Response = self._http.send(request, stream=True)
        return response

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        response: httpx2.Response = await self._http.send(request, stream=True)
        return response

    def close(self) -> None:
        self._http.close()

    async def aclose(self) -> None:
        await self._http.aclose()


def wrap(engine: Engine, client: Client) -> Client:
    original: Any = client
    http = getattr(original, "_client", None)
    if not isinstance(http, httpx2.Client | httpx2.AsyncClient) or not hasattr(original, "copy"):
        raise InvalidInput(
            f"cannot wrap a {type(client).__name__}: wrap() takes an Anthropic or OpenAI client. "
            "For anything else, give it an httpx2 client built on Refold.transport()."
        )
    if _is_cloud_client(original):
        from refold.adapters.middleware import with_middleware

        signed_afterwards: Client = with_middleware(engine, original)
        return signed_afterwards
    http_type = httpx2.Client if isinstance(http, httpx2.Client) else httpx2.AsyncClient
    is_managed = isinstance(http._transport, Transport)
    managed = http_type(
        transport=Transport(engine, http._transport if is_managed else _ThroughClient(original)),
        headers=http.headers,
        params=http.params,
        timeout=http.timeout,
        trust_env=False,
    )
    wrapped: Client = original.copy(http_client=managed)
    return wrapped


def _is_cloud_client(client: object) -> bool:
    """Anthropic's clients for other clouds sign the body, or move the model from it to the path."""
    return hasattr(client, "with_middleware") and any(
        cloud in kind.__name__ for kind in type(client).__mro__ for cloud in _CLOUDS
    )
