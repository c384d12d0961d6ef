"""The list of sessions, filtered and sorted."""

from collections.abc import Callable
from datetime import date
from typing import NamedTuple

from starlette.responses import Response

from refold.errors import InvalidInput
from refold.reports import session_reports
from refold.reports.session_reports import SessionReport
from refold.reports.titles import title_of
from refold.store import conversations
from refold.store.conversations import ListedSession
from refold.store.database import Connection
from refold.ui.site import PageRequest, Site

_PER_PAGE = 25
_ORDERS: dict[str, Callable[[ListedSession], float]] = {
    "latest": lambda session: -session.last_at,
    "oldest": lambda session: session.first_at,
    "dearest": lambda session: -session.dollars,
    "longest": lambda session: -session.calls,
}


class SessionRow(NamedTuple):
    listed: ListedSession
    title: str
    report: SessionReport | None  # None if it made no call through refold
    messages: int = 0


def show(site: Site, asked: PageRequest) -> Response:
    order, day = asked.fields.get("order", "latest"), _day(asked.fields.get("day", ""))
    if order not in _ORDERS:
        raise InvalidInput(f"the order is one of {', '.join(_ORDERS)}")
    with site.database.read() as connection:
        every = conversations.every(connection)
        found = [
            session
            for session in every
            if asked.scope in (None, session.scope)
            and (
                day is None
                or date.fromtimestamp(session.first_at) <= day <= date.fromtimestamp(session.last_at)
            )
            and (not asked.query or _has_words(connection, session, asked.query))
        ]
        pager = asked.pager(_PER_PAGE, len(found))
        shown = pager.of(sorted(found, key=_ORDERS[order]))
        reports = session_reports.with_ids(connection, [session.id for session in shown])
        rows = [_row(connection, session, reports.get(session.id)) for session in shown]
    return site.render(
        "sessions.html",
        rows=rows,
        pager=pager,
        scopes=sorted({session.scope for session in every}),
        scope=asked.scope,
        orders=_ORDERS,
        filters={"q": asked.query, "day": day or "", "order": order},
        store=site.database.name,
    )


def _day(text: str) -> date | None:
    try:
        return date.fromisoformat(text) if text else None
    except ValueError as error:
        raise InvalidInput("a day is written like 2027-03-01") from error


def _has_words(connection: Connection, session: ListedSession, query: str) -> bool:
    text = f"{session.id} {session.scope} {session.names} {title_of(connection, session.id)}".casefold()
    return all(word in text for word in query.casefold().split())


def _row(connection: Connection, session: ListedSession, report: SessionReport | None) -> SessionRow:
    if report:
        return SessionRow(session, report.title, report)
    return SessionRow(
        session, title_of(connection, session.id), None, conversations.length(connection, session.id)
    )
