"""A scope's current records, and searches of a scope or of one session."""

import sqlalchemy as sa
from starlette.responses import Response

from refold.memory.caller import Caller
from refold.memory.inputs import check_session
from refold.memory.recall import PASSAGE, Filters, recall
from refold.memory.scopes import readable_scopes
from refold.reports import session_reports
from refold.store import log, records
from refold.store.schema import entries
from refold.ui.site import Site, Visit

_RECORDS_PER_PAGE = 50
_HITS = 20
_COLUMN = records.records.c
_SCOPES = sa.union(sa.select(_COLUMN.scope), sa.select(entries.c.scope))


def search(site: Site, visit: Visit) -> Response:
    query = visit.fields.get("q", "").strip()
    with site.database.read() as connection:
        scopes = sorted(filter(None, connection.scalars(_SCOPES)))
        scope = visit.scope or _latest_scope(connection) or next(iter(scopes), "")
        current = (_COLUMN.scope.in_(readable_scopes(scope)), records.CURRENT)
        total = connection.scalar(sa.select(sa.func.count()).where(*current)) or 0
        pager = visit.pager(_RECORDS_PER_PAGE, total)
        in_order = sa.select(_COLUMN.id).where(*current).order_by(_COLUMN.pinned.desc(), _COLUMN.seq.desc())
        ids = [] if query else connection.scalars(in_order.limit(pager.size).offset(pager.offset)).all()
        found = records.with_ids(connection, ids)
    return site.render(
        "memory.html",
        scopes=scopes,
        scope=scope,
        query=query,
        hits=recall(site.memory, scope, query, limit=_HITS) if query else [],
        records=[found[record_id] for record_id in ids if record_id in found],
        pager=pager,
    )


def search_session(site: Site, visit: Visit) -> Response:
    """What has no scope can be searched only along a branch, as its model searches it."""
    session = session_reports.session(site.database, check_session(visit.path["session"]))
    query, caller = visit.fields.get("q", "").strip(), None
    if not session.scope:
        last = session_reports.calls(site.database, session.id)[-1]
        with site.database.read() as connection:
            branch = [entry.id for entry in log.ancestry(connection, last.reply or last.request)]
        caller = Caller("", session.id, session.last_at, branch)
    filters = Filters(PASSAGE, session.id if session.scope else None)
    hits = recall(site.memory, session.scope, query, limit=_HITS, filters=filters, caller=caller)
    return site.render("search.html", session=session, query=query, hits=hits)


def _latest_scope(connection: sa.Connection) -> str:
    for table in (records.records, entries):
        if scope := connection.scalar(sa.select(table.c.scope).order_by(table.c.seq.desc()).limit(1)):
            return str(scope)
    return ""
