"""The page of a ref: a message of the log, a record, or what is left of one that was forgotten."""

import msgspec
from starlette.responses import Response

from refold.reports import whereabouts
from refold.store import conversations, records, sessions
from refold.store.log import Entry, read_entries
from refold.store.records import Record
from refold.ui import forget_pages, record_pages
from refold.ui.messages import Typesetter, as_json
from refold.ui.session_pages import MESSAGES_PER_PAGE, session_named
from refold.ui.site import PageRequest, Site


def show(site: Site, asked: PageRequest) -> Response:
    found = forget_pages.find(site, asked)
    if found is None:
        return forget_pages.show(site, asked)
    return (
        record_pages.show(site, asked, found) if isinstance(found, Record) else _message(site, asked, found)
    )


def _message(site: Site, asked: PageRequest, entry: Entry) -> Response:
    with site.database.read() as connection:
        before = next(read_entries(connection, [entry.parent]), None) if entry.parent else None
        after = sessions.entry_after(connection, entry)
        number = sessions.number_of_call_at(connection, entry)
        citing = records.citing(connection, [entry.id])
        earlier = conversations.logged_before(connection, entry)
    brief = Typesetter(site, query=asked.query)
    return site.render(
        "entry.html",
        entry=entry,
        session=session_named(site, entry.session),
        query=asked.query,
        card=Typesetter(site, whole=True, query=asked.query).entry(entry),
        before=before and brief.entry(before),
        after=after and brief.entry(after),
        number=number,
        place=earlier + 1,
        page=earlier // MESSAGES_PER_PAGE + 1,
        where=whereabouts.of_entry(site.database, entry) if entry.body else None,
        citing=citing,
        raw=as_json(msgspec.Raw(entry.body)) if entry.body else "",
    )
