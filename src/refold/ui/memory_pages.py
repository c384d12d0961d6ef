"""The memory page: a scope's current records, or what a search of it finds."""

import sqlalchemy as sa
from starlette.responses import Response

from refold.memory.recall import recall
from refold.memory.scopes import readable_scopes
from refold.store import records
from refold.store.schema import entries
from refold.ui.site import Site, Visit

_RECORDS_PER_PAGE = 50
_HITS = 20
_COLUMN = records.records.c


def search(site: Site, visit: Visit) -> Response:
    query = visit.fields.get("q", "").strip()
    with site.database.read() as connection:
        scopes = sorted(connection.scalars(sa.union(sa.select(_COLUMN.scope), sa.select(entries.c.scope))))
        scope = visit.scope if visit.scope is not None else _latest_scope(connection)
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


def _latest_scope(connection: sa.Connection) -> str:
    for table in (records.records, entries):
        if scope := connection.scalar(sa.select(table.c.scope).order_by(table.c.seq.desc()).limit(1)):
            return str(scope)
    return ""
