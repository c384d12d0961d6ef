"""The inspector's addresses, and what its errors look like."""

from collections.abc import Callable
from importlib.resources import files
from urllib.parse import parse_qsl

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from refold.errors import RefoldError
from refold.memory.service import Memory
from refold.reports.charts import CHART_CSS
from refold.ui import memory_pages, ref_pages, session_pages
from refold.ui.guard import Guard
from refold.ui.site import PageRequest, Site, status_of

_LARGEST_FORM = 256 << 10

Page = Callable[[Site, PageRequest], Response]

_PAGES: list[tuple[str, str, Page]] = [
    ("GET", "/", session_pages.listing),
    ("GET", "/sessions/{session}", session_pages.overview),
    ("GET", "/sessions/{session}/calls", session_pages.calls),
    ("GET", "/sessions/{session}/calls/{number}", session_pages.call),
    ("GET", "/sessions/{session}/calls/{number}/window.json", session_pages.window_json),
    ("GET", "/sessions/{session}/search", memory_pages.search_session),
    ("GET", "/memory", memory_pages.search),
    ("GET", "/refs/{ref}", ref_pages.show),
    ("GET", "/refs/{ref}/forget", ref_pages.confirm_forget),
    ("POST", "/refs/{ref}/forget", ref_pages.forget),
    ("POST", "/refs/{ref}/correct", ref_pages.correct),
    ("POST", "/refs/{ref}/pin", ref_pages.pin),
    ("POST", "/refs/{ref}/unpin", ref_pages.unpin),
    ("POST", "/refs/{ref}/approve", ref_pages.approve),
]


def create_app(memory: Memory, token: str) -> ASGIApp:
    site = Site(memory, token)
    static = files("refold.ui") / "static"
    css = CHART_CSS + "".join((static / name).read_text("utf-8") for name in ("base.css", "parts.css"))

    def route(method: str, path: str, page: Page) -> Route:
        async def endpoint(request: Request) -> Response:
            fields = await _form(request) if method == "POST" else dict(request.query_params)
            return await run_in_threadpool(page, site, PageRequest(request.path_params, fields))

        return Route(path, endpoint, methods=[method])

    def error_page(_: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            return site.render("error.html", error.status_code, message=error.detail)
        return site.render("error.html", status_of(error), message=str(error))

    routes = [route(*page) for page in _PAGES]
    routes.append(Route("/style.css", lambda _: Response(css, media_type="text/css")))
    routes.append(
        Route("/icon.svg", lambda _: Response((static / "icon.svg").read_bytes(), media_type="image/svg+xml"))
    )
    handlers = {RefoldError: error_page, HTTPException: error_page}
    return Guard(Starlette(routes=routes, exception_handlers=handlers), token)


async def _form(request: Request) -> dict[str, str]:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > _LARGEST_FORM:
            raise HTTPException(413, "That is far more text than a record can hold")
    # Browsers send every line break as CRLF.
    return {name: value.replace("\r\n", "\n") for name, value in parse_qsl(body.decode(errors="replace"))}
