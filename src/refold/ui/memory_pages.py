"""A scope's records, a search of it, and the form that adds a record."""

from starlette.responses import Response

from refold.errors import Conflict, InvalidInput
from refold.memory import inputs, lookup
from refold.memory.scoped import ScopedMemory
from refold.memory.scopes import readable_scopes
from refold.store import records, retired_records, scopes
from refold.ui import search_pages
from refold.ui.site import PageRequest, Site, status_of

_PER_PAGE = 50


def show(site: Site, asked: PageRequest, error: Exception | None = None) -> Response:
    """After a refusal, the form keeps what was typed."""
    wants_retired = asked.fields.get("only") == "retired"
    with site.database.read() as connection:
        names = scopes.searchable(connection)
        scope = asked.scope or scopes.latest(connection) or next(iter(names), "")
        readable, retired = readable_scopes(scope), retired_records.last_versions(connection, scope)
        pager = asked.pager(
            _PER_PAGE, len(retired) if wants_retired else records.count_current(connection, readable)
        )
        if wants_retired:
            listed = list(records.with_ids(connection, pager.of(retired)).values())[::-1]
        else:
            listed = [] if asked.query else records.page(connection, readable, pager.size, pager.offset)
        sides = lookup.other_sides(connection, listed, scope, site.memory.clock())
    return site.render(
        "memory.html",
        status_of(error) if error else 200,
        scopes=names,
        scope=scope,
        found=search_pages.results(site, asked, scope) if asked.query else None,
        records=listed,
        disputed=sides,
        retired=len(retired),
        wants_retired=wants_retired,
        pager=pager,
        kinds=inputs.KINDS,
        typed=asked.fields if error else {},
        error=str(error or ""),
    )


def add(site: Site, asked: PageRequest) -> Response:
    """The same words a second time lead to the same record."""
    form = asked.fields
    try:
        record = ScopedMemory(site.memory, form.get("into", "").strip()).remember(
            form.get("text", ""),
            inputs.check_record_kind(form.get("kind", "fact")),
            key=form.get("key", "").strip() or None,
            tags=_tags(form.get("tags", "")),
            expires=form.get("expires"),
            pin="pin" in form,
        )
    except (InvalidInput, Conflict) as error:
        return show(site, asked, error)
    return site.changed("refs", record.id, scope=record.scope)


def _tags(text: str) -> dict[str, str] | None:
    pairs = [pair.partition("=") for pair in text.split(",") if pair.strip()]
    if not all(sign for _, sign, _ in pairs):
        raise InvalidInput("tags are written like crm=4411, team=billing")
    return {name.strip(): value.strip() for name, _, value in pairs} or None
