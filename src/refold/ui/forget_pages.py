"""Forgetting a message, a record or a text. One address asks first and afterwards shows the result."""

import hmac
from collections.abc import Iterator

from starlette.responses import Response

from refold.errors import NotFound
from refold.memory import forgetting, lookup
from refold.memory.inputs import check_ref
from refold.memory.lookup import ANY_SCOPE
from refold.memory.scopes import check_scope
from refold.memory.sources import message_of, texts_by_source
from refold.store import records
from refold.store.log import Entry
from refold.store.records import Record, Source
from refold.ui import leftovers
from refold.ui.messages import Typesetter
from refold.ui.site import Erasure, PageRequest, Site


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
        return site.render("forget.html", ref=ref, query=asked.query, versions=_versions(site, found))
    if found and found.body:
        card = Typesetter(site, query=asked.query).entry(found)
        return site.render("forget.html", ref=ref, query=asked.query, card=card, versions=[])
    erasure = site.erasures.get(ref)
    left = leftovers.holders(site.database, erasure.scope, erasure.texts) if erasure else []
    left = [each for each in left if each.entries or each.records]
    return site.render("forgotten.html", entry=found, erasure=erasure, left=left)


def forget(site: Site, asked: PageRequest) -> Response:
    found, ref = find(site, asked), check_ref(asked.path["ref"])
    if isinstance(found, Record) or (found and found.body):
        texts = leftovers.likely_secrets(_texts(site, found), asked.query)
        site.erasures[ref] = Erasure(found.scope, texts, forgetting.forget(site.memory, ANY_SCOPE, found.id))
    return site.changed("refs", ref, "forget")


def show_text(site: Site, asked: PageRequest) -> Response:
    if (erasure := site.erasures.get(asked.path["key"])) is None:
        raise NotFound("this page lasts only until the inspector stops")
    left = leftovers.holders(site.database, erasure.scope, erasure.texts)
    return site.render("erase.html", erasure=erasure, left=left)


def forget_text(site: Site, asked: PageRequest) -> Response:
    """Unless `confirmed`, it only leads to a list of what holds the text. No address ever holds that."""
    scope = check_scope(within) if (within := asked.fields.get("within")) else ""
    text = forgetting.check_text(asked.fields.get("text", ""))
    key = hmac.new(site.salt, repr((scope, text)).encode(), "sha256").hexdigest()[:16]
    if "confirmed" not in asked.fields:
        site.erasures[key] = Erasure(scope, [text])
        return site.redirect("erase", key)
    outcome, earlier = forgetting.forget_text(site.memory, text, scope), site.erasures.get(key)
    if outcome.entries or outcome.records or outcome.copies or not (earlier and earlier.outcome):
        site.erasures[key] = Erasure(scope, [], outcome)
    for each in site.erasures.values():
        if each.scope == scope and text in each.texts:
            each.texts.remove(text)
    return site.changed("erase", key)


def _versions(site: Site, record: Record) -> list[Record]:
    with site.database.read() as connection:
        return records.versions(connection, record.lineage)


def _texts(site: Site, found: Entry | Record) -> Iterator[tuple[Source, str]]:
    if isinstance(found, Record):
        yield from (("user", version.text) for version in _versions(site, found))
    elif message := message_of(found):
        yield from texts_by_source(message)
