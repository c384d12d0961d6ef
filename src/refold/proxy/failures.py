"""The proxy's own errors, in the dialect of the client that gets them."""

import httpx2
from starlette.responses import Response

from refold.wire.dialect import Dialect, Preamble, Request
from refold.wire.history import EncodedHistory

_NO_REQUEST = Request({}, EncodedHistory.of([]), Preamble(b"{}", "", 0, frozenset()), model="", stream=True)


class ProxyError(Exception):
    """The message is shown and logged, so it holds no credential and no text of the request."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    def response(self, dialect: Dialect) -> Response:
        return Response(self._body(dialect), self.status, media_type="application/json")

    def event(self, dialect: Dialect) -> bytes:
        """For a stream whose status line has already gone out."""
        return dialect.relay(_NO_REQUEST, ()).fail(self._body(dialect))

    def _body(self, dialect: Dialect) -> bytes:
        return dialect.error(self.status, f"refold: {self}")


def upstream_failure(error: httpx2.RequestError, url: httpx2.URL) -> ProxyError:
    where = f"the upstream {url.netloc.decode()}"
    if isinstance(error, httpx2.TimeoutException):
        return ProxyError(504, f"{where} did not answer in time")
    if isinstance(error, httpx2.ConnectError):
        return ProxyError(502, f"cannot connect to {where}: {error}")
    # Other messages can quote a header.
    return ProxyError(502, f"{where} broke off its answer ({type(error).__name__})")
