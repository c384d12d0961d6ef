"""Searches of a scope or of one session, counted and paged."""

from collections.abc import Sequence
from typing import NamedTuple

from starlette.responses import Response

from refold.memory.caller import Caller
from refold.memory.hits import Hit, caveat
from refold.memory.masking import MASK
from refold.memory.recall import NO_FILTERS, PASSAGE, RecallFilters, recall
from refold.store import index_writes, log
from refold.ui.session_pages import session_named
from refold.ui.site import Pager, PageRequest, Site

_PER_PAGE = 20
_MOST = 200


class SearchResults(NamedTuple):
    query: str
    hits: Sequence[Hit]  # those of this page
    pager: Pager
    has_more: bool  # than were counted
    caveat: str
    is_partial: bool  # some of the log was not yet indexed


def results(
    site: Site,
    asked: PageRequest,
    scope: str,
    filters: RecallFilters = NO_FILTERS,
    caller: Caller | None = None,
) -> SearchResults:
    found = recall(site.memory, scope, asked.query, limit=_MOST, filters=filters, caller=caller)
    # A person who opens or forgets a hit expects the words in it, and not only in the call that it answers.
    hits = sorted((hit for hit in found if hit.record or hit.match != "context"), key=_lacks_the_words)
    pager = asked.pager(_PER_PAGE, len(hits))
    with site.database.read() as connection:
        waiting = index_writes.waiting(connection, scope, 1, caller.ancestors if caller else None)
    return SearchResults(
        asked.query, pager.of(hits), pager, len(found) == _MOST, caveat(hits, asked.query), bool(waiting)
    )


def of_session(site: Site, asked: PageRequest) -> Response:
    """What has no scope can be searched only along a branch, as its model searches it."""
    session, caller = session_named(site, asked.path["session"]), None
    with site.database.read() as connection:
        if not session.scope and (last := log.latest_call(connection, session.id)):
            branch = [entry.id for entry in log.ancestry(connection, last.reply or last.request)]
            caller = Caller("", session.id, last.at, branch)
    filters = RecallFilters(PASSAGE, session.id if session.scope else None)
    return site.render(
        "search.html", session=session, found=results(site, asked, session.scope, filters, caller)
    )


def _lacks_the_words(hit: Hit) -> bool:
    return not (hit.highlights or hit.match in ("ref", "exact") or MASK in hit.text)
