"""The page of a ref, which is an entry of the log or a record, and the changes that a person can make."""

import msgspec
from starlette.responses import Response

from refold.errors import Conflict, InvalidInput
from refold.memory import forgetting, lookup, writing
from refold.memory.lookup import ANY_SCOPE
from refold.memory.scoped import ScopedMemory
from refold.memory.sources import message_of
from refold.store import records, sessions
from refold.store.log import Entry, read_entries
from refold.store.records import Record
from refold.ui.messages import Card, Typesetter, as_json
from refold.ui.site import PageRequest, Site, status_of
from refold.wire.chain import ref_of


def show(site: Site, asked: PageRequest) -> Response:
    found = _find(site, asked)
    return _record_page(site, found) if isinstance(found, Record) else _entry_page(site, found)


def correct(site: Site, asked: PageRequest) -> Response:
    with site.database.read() as connection:
        record = lookup.find_record(connection, asked.path["ref"], ANY_SCOPE)
    text, reason = asked.fields.get("text", ""), asked.fields.get("reason", "")
    try:
        corrected = ScopedMemory(site.memory, record.scope).correct(record, text, reason=reason)
    except (InvalidInput, Conflict) as error:
        return _record_page(site, record, error, text, reason)
    return site.redirect("refs", corrected.id)


def approve(site: Site, asked: PageRequest) -> Response:
    return site.redirect("refs", writing.approve(site.memory, ANY_SCOPE, asked.path["ref"]).id)


def pin(site: Site, asked: PageRequest) -> Response:
    return site.redirect("refs", writing.set_pinned(site.memory, ANY_SCOPE, asked.path["ref"], True).id)


def unpin(site: Site, asked: PageRequest) -> Response:
    return site.redirect("refs", writing.set_pinned(site.memory, ANY_SCOPE, asked.path["ref"], False).id)


def confirm_forget(site: Site, asked: PageRequest) -> Response:
    found = _find(site, asked)
    if isinstance(found, Entry):
        return site.render(
            "forget.html", ref=ref_of(found.id), card=_card(Typesetter(site), found), versions=[]
        )
    with site.database.read() as connection:
        versions = records.versions(connection, found.lineage)
    return site.render("forget.html", ref=found.id, card=None, versions=versions)


def forget(site: Site, asked: PageRequest) -> Response:
    found = _find(site, asked)
    outcome = forgetting.forget(site.memory, ANY_SCOPE, found.id)
    return site.render("forgotten.html", outcome=outcome, scope=found.scope)


def _find(site: Site, asked: PageRequest) -> Entry | Record:
    with site.database.read() as connection:
        return lookup.find(connection, asked.path["ref"], ANY_SCOPE)


def _card(typesetter: Typesetter, entry: Entry | None) -> Card | None:
    message = message_of(entry) if entry else None
    return typesetter.card(message, ref_of(entry.id)) if entry and message else None


def _entry_page(site: Site, entry: Entry) -> Response:
    with site.database.read() as connection:
        before = next(read_entries(connection, [entry.parent]), None) if entry.parent else None
        after = sessions.entry_after(connection, entry)
        number = sessions.number_of_call_at(connection, entry)
        citing = records.citing(connection, [entry.id])
    brief = Typesetter(site)
    return site.render(
        "entry.html",
        entry=entry,
        card=_card(Typesetter(site, whole=True), entry),
        before=_card(brief, before),
        after=_card(brief, after),
        number=number,
        citing=citing,
        raw=as_json(msgspec.Raw(entry.body)) if entry.body else "",
    )


def _record_page(
    site: Site, record: Record, error: Exception | None = None, text: str | None = None, reason: str = ""
) -> Response:
    """After a refused correction, the form keeps what was typed."""
    with site.database.read() as connection:
        versions = records.versions(connection, record.lineage) or [record]
        source = next(read_entries(connection, [record.entry]), None) if record.entry else None
    return site.render(
        "record.html",
        status_of(error) if error else 200,
        record=record,
        versions=versions,
        source=_card(Typesetter(site), source),
        error=str(error or ""),
        text=versions[-1].text if text is None else text,
        reason=reason,
    )
