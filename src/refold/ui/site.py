"""What every page needs: the store, links that carry the token, templates, and paging."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import quote, urlencode

from starlette.responses import HTMLResponse, RedirectResponse, Response

from refold.errors import Conflict, InvalidInput, NotFound
from refold.memory.inputs import check_storable
from refold.memory.service import Memory
from refold.ui import templating

_LONGEST_NAME = 200
_STATUSES = {NotFound: 404, InvalidInput: 400, Conflict: 409}


def status_of(error: Exception) -> int:
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 503)


def whole_number(text: str, name: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text) or not int(text):
        raise InvalidInput(f"{name} is a whole number from 1 up")
    return int(text)


@dataclass(frozen=True)
class Pager:
    page: int
    size: int
    total: int

    @property
    def pages(self) -> int:
        return max(math.ceil(self.total / self.size), 1)

    @property
    def offset(self) -> int:
        return (self.page - 1) * self.size


@dataclass(frozen=True)
class PageRequest:
    path: Mapping[str, str]
    fields: Mapping[str, str]  # the query of a GET, or the form of a POST

    @property
    def scope(self) -> str | None:
        """No scope's name starts with a slash, so "/" can stand for the absence of one."""
        name = check_storable(self.fields.get("scope", ""), "a scope", _LONGEST_NAME)
        return "" if name == "/" else name or None

    def pager(self, size: int, total: int) -> Pager:
        wanted = whole_number(self.fields.get("page", "1"), "a page")
        return Pager(min(wanted, Pager(1, size, total).pages), size, total)


class Site:
    def __init__(self, memory: Memory, token: str) -> None:
        self.memory = memory
        self.database = memory.database
        self._token = token
        self._templates = templating.environment()
        self._templates.globals.update(link=self.link, token=token)

    def link(self, *parts: object, **query: object) -> str:
        path = "/".join(quote(str(part), safe="") for part in parts)
        given = {name: value for name, value in query.items() if value is not None}
        return f"/{path}?{urlencode({**given, 'token': self._token})}"

    def render(self, template: str, status: int = 200, **values: object) -> Response:
        return HTMLResponse(self._templates.get_template(template).render(values, status=status), status)

    def redirect(self, *parts: object, **query: object) -> Response:
        return RedirectResponse(self.link(*parts, **query), 303)
