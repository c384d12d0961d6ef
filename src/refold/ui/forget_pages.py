"""Forgetting. One address asks first and afterwards shows the result, so that reloading and Back are safe."""

from starlette.responses import Response

from refold.errors import NotFound
from refold.memory import forgetting, lookup
from refold.memory.inputs import check_ref
from refold.memory.lookup import ANY_SCOPE
from refold.store import records
from refold.store.log import Entry
from refold.store.records import Record
from refold.ui.messages import Typesetter
from refold.ui.site import PageRequest, Site


def find(site: Site, asked: PageRequest) -> Entry | Record | None:
    """None for a record that was forgotten."""
    ref = check_ref(asked.path["ref"])
    with site.database.read() as connection:
        try:
            return lookup.find(connection, ref, ANY_SCOPE)
        except NotFound:
            if records.is_taken(connection, ref):
                return None
            raise


def show(site: Site, asked: PageRequest) -> Response:
    found, ref = find(site, asked), check_ref(asked.path["ref"])
    if isinstance(found, Record):
        with site.database.read() as connection:
            return site.render(
                "forget.html",
                ref=ref,
                query=asked.query,
                versions=records.versions(connection, found.lineage),
            )
    if found and found.body:
        card = Typesetter(site, query=asked.query).entry(found)
        return site.render("forget.html", ref=ref, query=asked.query, card=card, versions=[])
    return site.render("forgotten.html", entry=found, outcome=site.erased.get(ref))


def forget(site: Site, asked: PageRequest) -> Response:
    found, ref = find(site, asked), check_ref(asked.path["ref"])
    if isinstance(found, Record) or (found and found.body):
        site.erased[ref] = forgetting.forget(site.memory, ANY_SCOPE, found.id)
    return site.changed("refs", ref, "forget", q=asked.query)
