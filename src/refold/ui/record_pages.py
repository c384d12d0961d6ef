"""The page of a record, and the changes that a person can make to it. Each is harmless to repeat."""

from collections.abc import Callable

from starlette.responses import Response

from refold.errors import Conflict, InvalidInput
from refold.memory import lookup, writing
from refold.memory.lookup import ANY_SCOPE
from refold.memory.scoped import ScopedMemory
from refold.store import records
from refold.store.database import Connection
from refold.store.log import read_entries
from refold.store.records import Record
from refold.ui.messages import Typesetter
from refold.ui.site import PageRequest, Site, status_of


def show(site: Site, asked: PageRequest, record: Record, error: Exception | None = None) -> Response:
    """After a refused correction, the form keeps what was typed."""
    now = site.memory.clock()
    with site.database.read() as connection:
        versions = records.versions(connection, record.lineage) or [record]
        source = next(read_entries(connection, [record.entry]), None) if record.entry else None
        sides = lookup.other_sides(connection, [record] if record.current else [], record.scope, now)
        unpinnable = _why_not_pinned(connection, record, now)
    return site.render(
        "record.html",
        status_of(error) if error else 200,
        record=record,
        query=asked.query,
        versions=versions,
        other_side=sides.get(record.id),
        unpinnable=unpinnable,
        source=Typesetter(site).entry(source) if source and not record.source_gone else None,
        error=str(error or ""),
        text=asked.fields.get("text", versions[-1].text),
        reason=asked.fields.get("reason", ""),
    )


def correct(site: Site, asked: PageRequest) -> Response:
    text, reason = asked.fields.get("text", ""), asked.fields.get("reason", "")
    return _change(
        site, asked, lambda old: ScopedMemory(site.memory, old.scope).correct(old, text, reason=reason), text
    )


def approve(site: Site, asked: PageRequest) -> Response:
    return _change(site, asked, lambda old: writing.approve(site.memory, ANY_SCOPE, old))


def pin(site: Site, asked: PageRequest) -> Response:
    return _change(site, asked, lambda old: writing.set_pinned(site.memory, ANY_SCOPE, old, True))


def unpin(site: Site, asked: PageRequest) -> Response:
    return _change(site, asked, lambda old: writing.set_pinned(site.memory, ANY_SCOPE, old, False))


def _change(
    site: Site, asked: PageRequest, make: Callable[[Record], Record], text: str | None = None
) -> Response:
    with site.database.read() as connection:
        record = lookup.find_record(connection, asked.path["ref"], ANY_SCOPE)
        lineage = record.disputes or record.lineage
        latest = records.current_versions(connection, [lineage]).get(lineage)
    try:
        return site.changed("refs", make(record).id)
    except (InvalidInput, Conflict) as error:
        wanted = ("person", (record.text if text is None else text).strip())
        if not record.current and latest and (latest.author, latest.text) == wanted:  # the form came twice
            return site.changed("refs", latest.id)
        return show(site, asked, record, error)


def _why_not_pinned(connection: Connection, record: Record, now: float) -> str:
    if record.pinned or not record.current:
        return ""
    if record.disputes:
        return "settle the dispute first"
    if record.has_expired(now):
        return "it has expired"
    try:
        writing.check_may_be_pinned(connection, record)
    except InvalidInput as error:
        return str(error)
    return ""
