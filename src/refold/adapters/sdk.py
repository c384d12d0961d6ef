"""Putting the exchange under an Anthropic or OpenAI client. An SDK is imported only by those who have it."""

import sys
from importlib.util import find_spec
from types import ModuleType
from typing import Any, TypeVar, cast

import httpx2

from refold.adapters.libraries import is_managed, library_of, managed
from refold.adapters.litellm import warning_under_litellm
from refold.adapters.signing import is_signed, lending_signer
from refold.errors import InvalidInput
from refold.exchange.engine import Engine

Client = TypeVar("Client")

_CLOUDS = ("Bedrock", "Vertex", "AWS", "GoogleCloud", "Foundry")


class ThroughClient:
    """A transport that sends with an HTTP client, so its proxies, certificates and hooks still apply."""

    def __init__(self, http: Any, owner: object = None) -> None:
        self._http = http
        self._owner = owner  # an SDK client closes its connections when it is collected

    def handle_request(self, request: Any) -> Any:
        return self._http.send(request, stream=True, **_redirects(request))

    async def handle_async_request(self, request: Any) -> Any:
        return await self._http.send(request, stream=True, **_redirects(request))

    def close(self) -> None:
        self._http.close()

    async def aclose(self) -> None:
        await self._http.aclose()


def wrap(engine: Engine, client: Client) -> Client:
    original: Any = client
    library = library_of(getattr(original, "_client", None))
    if library is None or not hasattr(original, "copy"):
        raise InvalidInput(
            f"cannot wrap a {type(client).__name__}: wrap() takes an Anthropic or OpenAI client. "
            "For anything else, give it an httpx2 client built on Refold.transport()."
        )
    kind: Any = getattr(original, "_sdk_class", type(original))
    overrides: dict[str, Any] = {}
    if not _is_anthropic_cloud_client(original):
        wrapped = original.copy(http_client=_http_client(engine, library, original))
        if getattr(getattr(original, "_provider_runtime", None), "name", None) == "bedrock":
            overrides["_prepare_request"] = lending_signer(kind._prepare_request)
    elif hasattr(original, "with_middleware"):
        from refold.adapters.middleware import is_folding, with_middleware

        wrapped = with_middleware(engine, library, original)
        if library is not httpx2:
            from refold.adapters import older_clouds

            overrides |= older_clouds.overrides(kind, is_folding)
    else:
        raise InvalidInput(
            f"cannot wrap this {type(client).__name__}: it routes and signs its requests where refold "
            "cannot reach them. Upgrade to an anthropic that has middleware, such as 0.125."
        )
    if "litellm" in sys.modules or find_spec("litellm"):
        overrides["__class__"] = warning_under_litellm(engine)
    if overrides:
        _override(wrapped, kind, overrides)
    return cast(Client, wrapped)


def _http_client(engine: Engine, library: ModuleType, original: Any) -> Any:
    http = original._client
    inner = http._transport if is_managed(http._transport) else ThroughClient(http, original)
    return (library.Client if isinstance(http, library.Client) else library.AsyncClient)(
        transport=managed(engine, library, inner),
        headers=http.headers,
        params=http.params,
        timeout=http.timeout,
        trust_env=False,
    )


def _override(client: object, kind: type, overrides: dict[str, Any]) -> None:
    """In a subclass of the same name, which the client's copies take too."""
    subclass = type(kind.__name__, (kind,), {**overrides, "__module__": kind.__module__, "_sdk_class": kind})
    vars(object)["__class__"].__set__(client, subclass)  # an earlier override may have made it read-only


def _redirects(request: Any) -> dict[str, bool]:
    """A signature, and the session token beside it, are for one address only."""
    return {"follow_redirects": False} if is_signed(request) else {}


def _is_anthropic_cloud_client(client: object) -> bool:
    """These sign the body, or move the model from it to the path."""
    return any(
        kind.__module__.startswith("anthropic.") and cloud in kind.__name__
        for kind in type(client).__mro__
        for cloud in _CLOUDS
    )
