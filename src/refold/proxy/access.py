"""Who may use the proxy, and in which scope."""

import hashlib
from collections.abc import Collection, Iterable
from pathlib import Path

import msgspec
from starlette.datastructures import Headers

from refold.adapters.listening import ip_address, is_loopback
from refold.errors import InvalidInput
from refold.exchange.options import SCOPE_HEADER
from refold.hosts.wiring import PROJECT_HEADER, PROJECT_PREFIX, TOKEN_HEADER, TOKEN_PATH
from refold.memory.scopes import check_scope
from refold.proxy.failures import ProxyError

ANY_SCOPE = "*"

_SHORTEST_TOKEN = 24


class Grant(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A token and its scopes: names, `name/*` for all that lie below one, or `*`."""

    token: str
    scopes: tuple[str, ...]
    memory: bool = True  # it may also use the memory calls, with a person's rights

    def __post_init__(self) -> None:
        plain = self.token.isascii() and self.token.replace("-", "").replace("_", "").isalnum()
        if len(self.token) < _SHORTEST_TOKEN or not plain:
            raise InvalidInput(f"a token has at least {_SHORTEST_TOKEN} letters, digits, - or _")
        if not self.scopes:
            raise InvalidInput("a token needs at least one scope")
        for scope in self.scopes:
            check_scope(scope)

    def __repr__(self) -> str:
        return f"Grant(scopes={self.scopes})"

    def scope_for(self, asked: str | None) -> str | None:
        """None leaves it to the proxy's own scope."""
        if asked is None:
            named = next((scope for scope in self.scopes if not _is_pattern(scope)), None)
            if named is None and ANY_SCOPE not in self.scopes:
                raise ProxyError(403, f"this token has no scope of its own: send the header {SCOPE_HEADER}")
            return named
        if self.allows(asked):
            return asked
        raise ProxyError(403, "this token may not use that scope")

    def allows(self, asked: str) -> bool:
        return any(
            asked.startswith(scope[:-1]) if _is_pattern(scope) else asked == scope for scope in self.scopes
        )


class Gate:
    def __init__(self, grants: Iterable[Grant], hosts: Collection[str], origins: Collection[str]) -> None:
        # By digest, so that the time a look-up takes says nothing about a token.
        self._grants = {_digest(grant.token): grant for grant in grants}
        self._hosts = {"localhost", *(host.lower() for host in hosts)}
        self._origins = origins

    def check_sender(self, headers: Headers) -> None:
        """Keep web pages out: one can post to loopback, or point its own name at it."""
        host = headers.get("host", "").lower()
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if not (name in self._hosts or is_loopback(name) or (self._grants and ip_address(name))):
            raise ProxyError(403, "this Host is not allowed; see --allow-host")
        if "origin" in headers and headers["origin"] not in self._origins:
            raise ProxyError(403, "this Origin is not allowed; see --allow-origin")

    def grant(self, headers: Headers, path_token: str | None) -> Grant | None:
        """None if the proxy has no tokens."""
        if not self._grants:
            return None
        token = path_token or headers.get(TOKEN_HEADER) or split_project(headers.get(PROJECT_HEADER, ""))[0]
        grant = self._grants.get(_digest(token))
        if grant is None:
            raise ProxyError(401, f"this proxy needs an access token, in {TOKEN_HEADER} or in the base URL")
        return grant

    def grant_for_own_call(self, headers: Headers, path_token: str | None) -> Grant | None:
        """What goes to no provider carries no provider's key, so a bearer token there is refold's."""
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        is_given = scheme.lower() == "bearer" and TOKEN_HEADER not in headers
        return self.grant(headers, path_token or (bearer if is_given else None))


def asked_scope(headers: Headers) -> str | None:
    asked = headers.get(SCOPE_HEADER)
    return asked and asked.encode("latin-1").decode(errors="replace")


def split_token(path: str) -> tuple[str | None, str]:
    if not path.startswith(TOKEN_PATH):
        return None, path
    token, _, rest = path.removeprefix(TOKEN_PATH).partition("/")
    return token, "/" + rest


def split_project(value: str) -> tuple[str, str]:
    """The token in a project header, if any, and the project."""
    if not value.startswith(PROJECT_PREFIX):
        return "", value
    token, _, project = value.removeprefix(PROJECT_PREFIX).partition(":")
    return token, project


def read_grants(path: Path) -> list[Grant]:
    try:
        grants = list(msgspec.toml.decode(path.read_bytes(), type=dict[str, Grant]).values())
    except (OSError, ValueError) as error:
        raise InvalidInput(f"cannot read tokens from {path}: {error}") from None
    if not grants or len({grant.token for grant in grants}) < len(grants):
        raise InvalidInput(f"{path} must list at least one token, and none twice")
    return grants


def _is_pattern(scope: str) -> bool:
    return scope == ANY_SCOPE or scope.endswith("/*")


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()
