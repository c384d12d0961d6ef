"""The inspector's addresses, and what its errors look like."""

import asyncio
from collections.abc import Callable
from contextlib import nullcontext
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
from refold.ui import (
    call_page,
    forget_pages,
    memory_pages,
    record_pages,
    ref_pages,
    report_page,
    search_pages,
    session_list,
    session_pages,
    templating,
)
from refold.ui.guard import Guard
from refold.ui.site import PageRequest, Site, status_of

_LARGEST_FORM = 256 << 10

Page = Callable[[Site, PageRequest], Response]

_PAGES: list[tuple[str, str, Page]] = [
    ("GET", "/", session_list.show),
    ("GET", "/sessions/{session}", session_pages.overview),
    ("GET", "/sessions/{session}/messages", session_pages.conversation),
    ("GET", "/sessions/{session}/calls", session_pages.calls),
    ("GET", "/sessions/{session}/calls/{number}", call_page.show),
    ("GET", "/sessions/{session}/calls/{number}/window.json", call_page.window_json),
    ("GET", "/sessions/{session}/search", search_pages.of_session),
    ("GET", "/report", report_page.show),
    ("GET", "/memory", memory_pages.show),
    ("POST", "/memory", memory_pages.add),
    ("GET", "/refs/{ref}", ref_pages.show),
    ("GET", "/refs/{ref}/forget", forget_pages.show),
    ("POST", "/refs/{ref}/forget", forget_pages.forget),
    ("POST", "/erase", forget_pages.forget_text),
    ("GET", "/erase/{key}", forget_pages.show_text),
    ("POST", "/refs/{ref}/correct", record_pages.correct),
    ("POST", "/refs/{ref}/pin", record_pages.pin),
    ("POST", "/refs/{ref}/unpin", record_pages.unpin),
    ("POST", "/refs/{ref}/approve", record_pages.approve),
]


def create_app(memory: Memory, token: str) -> ASGIApp:
    site = Site(memory, token)
    static = files("refold.ui") / "static"
    css = templating.stylesheet()
    one_change_at_a_time = asyncio.Lock()  # so that the second half of a double click finds the first done

    def route(method: str, path: str, page: Page) -> Route:
        async def endpoint(request: Request) -> Response:
            form = await _form(request) if method == "POST" else {}
            asked = PageRequest(request.path_params, {**request.query_params, **form})
            async with one_change_at_a_time if method == "POST" else nullcontext():
                return await run_in_threadpool(page, site.choosing(asked.scope), asked)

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
