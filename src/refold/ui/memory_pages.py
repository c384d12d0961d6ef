"""A scope's current records, and searches of a scope or of one session."""

from starlette.responses import Response

from refold.memory.caller import Caller
from refold.memory.inputs import check_session
from refold.memory.recall import PASSAGE, RecallFilters, recall
from refold.memory.scopes import readable_scopes
from refold.reports import session_reports
from refold.store import log, records, scopes
from refold.ui.site import PageRequest, Site

_RECORDS_PER_PAGE = 50
_HITS = 20


def search(site: Site, asked: PageRequest) -> Response:
    query = asked.fields.get("q", "").strip()
    with site.database.read() as connection:
        names = scopes.searchable(connection)
        scope = asked.scope or scopes.latest(connection) or next(iter(names), "")
        pager = asked.pager(_RECORDS_PER_PAGE, records.count_current(connection, readable_scopes(scope)))
        listed = [] if query else records.page(connection, readable_scopes(scope), pager.size, pager.offset)
    return site.render(
        "memory.html",
        scopes=names,
        scope=scope,
        query=query,
        hits=recall(site.memory, scope, query, limit=_HITS) if query else [],
        records=listed,
        pager=pager,
    )


def search_session(site: Site, asked: PageRequest) -> Response:
    """What has no scope can be searched only along a branch, as its model searches it."""
    session = session_reports.session(site.database, check_session(asked.path["session"]))
    query, caller = asked.fields.get("q", "").strip(), None
    if not session.scope:
        last = session_reports.calls(site.database, session.id)[-1]
        with site.database.read() as connection:
            branch = [entry.id for entry in log.ancestry(connection, last.reply or last.request)]
        caller = Caller("", session.id, session.last_at, branch)
    filters = RecallFilters(PASSAGE, session.id if session.scope else None)
    hits = recall(site.memory, session.scope, query, limit=_HITS, filters=filters, caller=caller)
    return site.render("search.html", session=session, query=query, hits=hits)
