"""Who may use the inspector: a holder of the token, on a loopback name, writing only from its own pages."""

import re
import secrets

from starlette.datastructures import Headers, MutableHeaders, QueryParams
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Any port, so that a forwarded one works. Another name could be a stranger's, rebound to this machine.
_LOOPBACK_HOST = re.compile(r"(?:127\.0\.0\.1|localhost|\[::1\])(?::\d{1,5})?", re.IGNORECASE)

_HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'self'; img-src 'self' data:; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "referrer-policy": "same-origin",  # under no-referrer, browsers post with a null origin
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}


class Guard:
    """The token travels in each address. A cookie would also go to every other port of the machine."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = None if scope["type"] == "lifespan" else self._refusal(scope)
        await (PlainTextResponse(refusal, 403) if refusal else self._app)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if not _LOOPBACK_HOST.fullmatch(host):
            return "The inspector answers only at 127.0.0.1 and localhost."
        given = QueryParams(scope["query_string"]).get("token", "")
        if not secrets.compare_digest(given.encode(), self._token):
            return "Open the whole address that `refold ui` printed. Its token is new at each start."
        own = f"http://{host}"
        foreign = headers.get("origin", own) != own or headers.get("sec-fetch-site") not in (
            None,
            "same-origin",
        )
        if foreign and scope["method"] not in ("GET", "HEAD"):
            return "The inspector takes changes only from its own pages."
        return None
