"""What every page needs: the store, links that carry the token, templates, and paging."""

import math
import re
import secrets
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Self, TypeVar
from urllib.parse import quote, urlencode

from starlette.responses import HTMLResponse, RedirectResponse, Response

from refold.errors import Conflict, InvalidInput, NotFound
from refold.memory.forgetting import Forgotten
from refold.memory.inputs import check_query, check_storable
from refold.memory.service import Memory
from refold.ui import templating

Item = TypeVar("Item")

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

    def of(self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.offset : self.offset + self.size]


@dataclass(frozen=True)
class PageRequest:
    path: Mapping[str, str]
    fields: Mapping[str, str]  # the query and, for a POST, the form

    @property
    def scope(self) -> str | None:
        """No scope's name starts with a slash, so "/" can stand for the absence of one."""
        name = check_storable(self.fields.get("scope", ""), "a scope", _LONGEST_NAME)
        return "" if name == "/" else name or None

    @property
    def query(self) -> str:
        """What was searched for, on the way to this page."""
        return check_query(self.fields.get("q", "")).strip()

    def number(self, name: str, default: int) -> int:
        return whole_number(self.fields[name], f"`{name}`") if name in self.fields else default

    def pager(self, size: int, total: int) -> Pager:
        wanted = self.number("page", 1)
        return Pager(min(wanted, Pager(1, size, total).pages), size, total)


@dataclass(frozen=True)
class Erasure:
    scope: str
    texts: list[str]  # that a person may yet erase everywhere
    outcome: Forgotten | None = None  # None until they have confirmed it


class Site:
    def __init__(self, memory: Memory, token: str) -> None:
        self.memory = memory
        self.database = memory.database
        self.erasures: dict[str, Erasure] = {}  # so that their pages can be reloaded
        self.salt = secrets.token_bytes(16)
        self._carried = {"token": token}
        self._templates = templating.environment()

    def choosing(self, scope: str | None) -> Self:
        """The same site, in which every link and form keeps this scope chosen."""
        site = copy(self)
        site._carried = self._carried | ({} if scope is None else {"scope": scope or "/"})
        return site

    def link(self, *parts: object, **query: object) -> str:
        path = "/".join(quote(str(part), safe="") for part in parts)
        given = {name: value for name, value in query.items() if value not in (None, "")}
        return f"/{path}?{urlencode(sorted((self._carried | given).items()))}"

    def render(self, template: str, status: int = 200, **values: object) -> Response:
        page = self._templates.get_template(template)
        return HTMLResponse(
            page.render(
                values, status=status, now=self.memory.clock(), link=self.link, carried=self._carried
            ),
            status,
        )

    def redirect(self, *parts: object, **query: object) -> Response:
        return RedirectResponse(self.link(*parts, **query), 303)

    def changed(self, *parts: object, **query: object) -> Response:
        """To the result of a change, where the anchor has the page ignore the rest of a double click."""
        return RedirectResponse(self.link(*parts, **query) + "#done", 303)
