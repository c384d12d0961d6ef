"""The pages of one session: its figures, its conversation and its calls."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from starlette.responses import Response

from refold.errors import InvalidInput, NotFound
from refold.memory.inputs import check_session
from refold.reports import cache_misses, session_reports
from refold.reports.cache_misses import ExplainedMiss
from refold.reports.charts import Mark, WindowChart
from refold.reports.session_reports import CallSummary, SessionReport
from refold.reports.titles import title_of
from refold.store import conversations
from refold.ui.bill import bill_of
from refold.ui.messages import Typesetter
from refold.ui.site import PageRequest, Site

MESSAGES_PER_PAGE = 50

_FOLDS_PER_PAGE = 50
_CALLS_PER_PAGE = 100
_KINDS_OF_CALL: dict[str, Callable[[CallSummary], bool]] = {
    "": lambda call: True,
    "folds": lambda call: call.decision.fold,
    "misses": lambda call: call.cache_missed,
}


class ArchivedSession(NamedTuple):
    """One whose messages were imported, ingested or archived by a hook."""

    id: str
    scope: str
    title: str
    first_at: float
    calls: int = 0


def session_named(site: Site, name: str) -> SessionReport | ArchivedSession:
    with site.database.read() as connection:
        if report := session_reports.with_ids(connection, [check_session(name)]).get(name):
            return report
        for first in conversations.messages(connection, name, 1):
            return ArchivedSession(name, first.scope, title_of(connection, name), first.at)
    raise NotFound(f"unknown session {name!a}")


def overview(site: Site, asked: PageRequest) -> Response:
    session = session_named(site, asked.path["session"])
    if isinstance(session, ArchivedSession):
        return conversation(site, asked)
    every = session_reports.calls(site.database, session.id)
    folds = [call for call in every if call.decision.fold]
    misses = cache_misses.explained(site.database, session.id, every)

    def address(kind: str, first: int, last: int) -> str:
        path = ("sessions", session.id, "calls")
        return (
            site.link(*path, first) if first == last else site.link(*path, only=kind, first=first, last=last)
        )

    return site.render(
        "session.html",
        session=session,
        calls=every,
        folds=folds,
        misses=misses,
        wasted=_cost_of(misses),
        pager=asked.pager(_FOLDS_PER_PAGE, len(folds)),
        chart=WindowChart(
            [call.size for call in every], [] if session.shadow else [call.unfolded for call in every]
        ),
        lanes=[
            ("folds", "Folds", [Mark(call.number, f"a fold, as {call.decision.reason}") for call in folds]),
            ("misses", "Misses", [Mark(n, f"a cache miss, as {miss.cause}") for n, miss in misses.items()]),
        ],
        address=address,
        bill=bill_of([row for call in every for row in call.passes]),
    )


def conversation(site: Site, asked: PageRequest) -> Response:
    session = session_named(site, asked.path["session"])
    with site.database.read() as connection:
        pager = asked.pager(MESSAGES_PER_PAGE, conversations.length(connection, session.id))
        entries = conversations.messages(connection, session.id, pager.size, pager.offset)
    typesetter = Typesetter(site)
    shown = [(entry, typesetter.entry(entry)) for entry in entries]
    return site.render("conversation.html", session=session, shown=shown, pager=pager)


def calls(site: Site, asked: PageRequest) -> Response:
    session = session_reports.session(site.database, check_session(asked.path["session"]))
    if "number" in asked.fields:
        return site.redirect("sessions", session.id, "calls", asked.number("number", 1))
    if (only := asked.fields.get("only", "")) not in _KINDS_OF_CALL:
        raise InvalidInput("`only` is folds or misses")
    every = session_reports.calls(site.database, session.id)
    first, last = asked.number("first", 1), asked.number("last", len(every))
    found = list(filter(_KINDS_OF_CALL[only], every[first - 1 : last]))
    misses = cache_misses.explained(site.database, session.id, every)
    return site.render(
        "calls.html",
        session=session,
        calls=found,
        misses=misses,
        wasted=_cost_of({number: miss for number, miss in misses.items() if first <= number <= last}),
        only=only,
        span={} if (first, last) == (1, len(every)) else {"first": first, "last": last},
        pager=asked.pager(_CALLS_PER_PAGE, len(found)),
    )


def _cost_of(misses: Mapping[int, ExplainedMiss]) -> float | None:
    prices = [miss.dollars for miss in misses.values() if miss.dollars is not None]
    return sum(prices) if len(prices) == len(misses) else None
