"""Which provider a request is meant for, and the connections to it."""

import urllib.request
from collections.abc import Mapping

import httpx2

from refold.errors import InvalidInput
from refold.hosts.registry import HOSTS
from refold.hosts.wiring import PROVIDER_PATH
from refold.proxy.failures import ProxyError
from refold.wire.dialect import Dialect
from refold.wire.dialects import DIALECTS, route

_ANTHROPIC = httpx2.URL("https://api.anthropic.com")
_OPENAI = httpx2.URL("https://api.openai.com/v1")
_BACKENDS = {header: httpx2.URL(url) for host in HOSTS for header, url in host.openai_backends.items()}


class Upstreams:
    """Each URL is the base URL that the provider's SDK would be given. `named` ones are at `/to/NAME`."""

    def __init__(
        self, anthropic: str | None = None, openai: str | None = None, named: Mapping[str, str] = {}
    ) -> None:
        self.named = {name: _base_url(url) for name, url in named.items()}
        self.anthropic = _base_url(anthropic) if anthropic else None
        self.openai = _base_url(openai) if openai else None

    def __str__(self) -> str:
        bases = (self.anthropic or _ANTHROPIC, self.openai or _OPENAI)
        return " and ".join(dict.fromkeys(base.netloc.decode() for base in bases))

    @property
    def is_anthropic_itself(self) -> bool:
        return self.anthropic is None or self.anthropic.host == _ANTHROPIC.host

    def dialect(self, path: str, headers: Mapping[str, str]) -> Dialect:
        if routed := route(path):
            return routed[0]
        return DIALECTS["anthropic" if self._is_for_anthropic(path, headers) else "chat"]

    def url(self, path: str, query: bytes, headers: Mapping[str, str]) -> httpx2.URL:
        provider, rest = _split_provider(path)
        if provider in self.named:
            base = self.named[provider]
        elif provider not in (None, "anthropic", "openai"):
            raise ProxyError(404, "this proxy has no upstream of that name; restart the client")
        elif self._is_for_anthropic(path, headers):
            base = self.anthropic or _ANTHROPIC
        else:
            base = self.openai or next((url for name, url in _BACKENDS.items() if name in headers), _OPENAI)
        prefix = base.raw_path.partition(b"?")[0].rstrip(b"/")
        is_versioned = prefix.endswith(b"/v1") or (prefix and base in (self.openai, *_BACKENDS.values()))
        if not provider and is_versioned and rest.startswith("/v1/"):
            rest = rest.removeprefix("/v1")
        query = b"&".join(filter(None, (base.query, query)))
        return base.copy_with(raw_path=prefix + rest.encode("latin-1") + (b"?" + query if query else b""))

    def _is_for_anthropic(self, path: str, headers: Mapping[str, str]) -> bool:
        """A wrong guess would hand one provider's key to the other."""
        if provider := _split_provider(path)[0]:
            return provider == "anthropic"
        if routed := route(path):
            return routed[0].name == "anthropic"
        if (self.anthropic is None) != (self.openai is None) and "anthropic-version" not in headers:
            return self.openai is None
        return (
            any(name in headers for name in ("anthropic-version", "anthropic-beta", "x-api-key"))
            or headers.get("authorization", "").startswith("Bearer sk-ant-")
            or path.startswith(("/v1/messages", "/api/"))
        )


class Connections(httpx2.AsyncBaseTransport):
    """A pool for each upstream, through the HTTP proxy that the environment names for it."""

    def __init__(self) -> None:
        self._pools: dict[tuple[str, bytes], httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        origin = (request.url.scheme, request.url.netloc)
        if origin not in self._pools:
            # A stream holds its connection for minutes, so a cap would queue sessions behind each other.
            limits = httpx2.Limits(max_connections=None, max_keepalive_connections=50, keepalive_expiry=30)
            self._pools[origin] = httpx2.AsyncHTTPTransport(proxy=_proxy_for(request.url), limits=limits)
        return await self._pools[origin].handle_async_request(request)

    async def aclose(self) -> None:
        for pool in self._pools.values():
            await pool.aclose()


def _proxy_for(url: httpx2.URL) -> str | None:
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _split_provider(path: str) -> tuple[str | None, str]:
    if not path.startswith(PROVIDER_PATH):
        return None, path
    name, _, rest = path.removeprefix(PROVIDER_PATH).partition("/")
    return name, f"/{rest}"


def _base_url(text: str) -> httpx2.URL:
    try:
        url = httpx2.URL(text)
    except httpx2.InvalidURL:
        url = httpx2.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise InvalidInput("an upstream is a URL that starts with http:// or https://")
    if url.userinfo:
        raise InvalidInput("an upstream's URL cannot hold a password: let the client send it in a header")
    return url
