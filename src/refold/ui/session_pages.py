"""The pages of sessions: all of them, one of them, its calls, and the window of one call."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from starlette.responses import Response

from refold.billing.usage import Tokens
from refold.errors import NotFound
from refold.memory.inputs import check_session
from refold.memory.sources import message_of
from refold.reports import session_reports
from refold.reports.past_window import SeenWindow, window_at
from refold.reports.session_reports import CallSummary
from refold.store import sessions
from refold.store.ledger import PassRow
from refold.store.log import read_entries
from refold.ui.messages import Card, ShownBlock, Typesetter, as_json
from refold.ui.site import PageRequest, Site, whole_number
from refold.ui.timeline import timeline
from refold.wire.chain import ref_of
from refold.wire.dialects import DIALECTS
from refold.wire.size import tokens_in

_SESSIONS_PER_PAGE = 25
_FOLDS_PER_PAGE = 50
_CALLS_PER_PAGE = 100


@dataclass
class BillLine:
    kind: str
    model: str
    passes: int = 0
    tokens: Tokens = Tokens()  # noqa: RUF009 - it is frozen
    dollars: float | None = 0.0


def listing(site: Site, asked: PageRequest) -> Response:
    with site.database.read() as connection:
        scopes = sessions.scopes(connection)
        pager = asked.pager(_SESSIONS_PER_PAGE, sessions.count(connection, asked.scope))
    return site.render(
        "sessions.html",
        sessions=session_reports.sessions(site.database, asked.scope, pager.size, pager.offset),
        pager=pager,
        scopes=scopes,
        scope=asked.scope,
        store=site.database.name,
    )


def overview(site: Site, asked: PageRequest) -> Response:
    session = session_reports.session(site.database, check_session(asked.path["session"]))
    every = session_reports.calls(site.database, session.id)
    folds = [each for each in every if each.decision.fold]
    pager = asked.pager(_FOLDS_PER_PAGE, len(folds))
    return site.render(
        "session.html",
        session=session,
        calls=every,
        folds=folds,
        pager=pager,
        charts=timeline(
            every, lambda n: site.link("sessions", session.id, "calls", n), shadow=session.shadow
        ),
        bill=_bill([row for each in every for row in each.passes]),
    )


def calls(site: Site, asked: PageRequest) -> Response:
    session = session_reports.session(site.database, check_session(asked.path["session"]))
    if "number" in asked.fields:
        return site.redirect("sessions", session.id, "calls", whole_number(asked.fields["number"], "a call"))
    every = session_reports.calls(site.database, session.id)
    pager = asked.pager(_CALLS_PER_PAGE, len(every))
    shown = every[pager.offset : pager.offset + pager.size]
    return site.render("calls.html", session=session, calls=shown, pager=pager)


def call(site: Site, asked: PageRequest) -> Response:
    session = session_reports.session(site.database, check_session(asked.path["session"]))
    summary, window = _window(site, asked)
    messages = [(seen, DIALECTS[window.dialect].read(seen.message)) for seen in window.messages]
    typesetter = Typesetter(site, (message.text for seen, message in messages if seen.origin != "log"))
    cards = [typesetter.card(message, seen.ref, seen.origin, seen.tokens) for seen, message in messages]
    return site.render(
        "call.html",
        session=session,
        call=summary,
        window=window,
        bill=_bill(summary.passes),
        shares=_shares(window, summary.size),
        preamble=_preamble(typesetter, window),
        groups=[
            (folded, list(group)) for folded, group in groupby(cards, lambda c: c.origin == "checkpoint")
        ],
        reply=_reply(site, typesetter, summary),
    )


def window_json(site: Site, asked: PageRequest) -> Response:
    return Response(as_json(_window(site, asked)[1]), media_type="application/json")


def _window(site: Site, asked: PageRequest) -> tuple[CallSummary, SeenWindow]:
    session, number = check_session(asked.path["session"]), whole_number(asked.path["number"], "a call")
    every = session_reports.calls(site.database, session)
    if number > len(every):
        raise NotFound(f"there is no call {number}; this session's last is {len(every)}")
    return every[number - 1], window_at(site.database, every[number - 1].id, session)


def _bill(passes: Sequence[PassRow]) -> list[BillLine]:
    lines: dict[tuple[str, str], BillLine] = {}
    for row in passes:
        line = lines.setdefault((row.kind, row.model), BillLine(row.kind, row.model))
        line.passes += 1
        line.tokens += Tokens(row.input, row.cache_read, row.cache_write, row.cache_write_long, row.output)
        line.dollars = None if line.dollars is None or row.dollars is None else line.dollars + row.dollars
    return list(lines.values())


def _shares(window: SeenWindow, size: int) -> dict[str, float]:
    """The estimates of the window's parts, scaled to the size that the provider counted."""
    parts = Counter({"preamble": tokens_in(as_json([window.preamble, window.tools]))})
    for seen in window.messages:
        parts["checkpoint" if seen.origin == "checkpoint" else "turns"] += seen.tokens
    scale = size / parts.total() if size and not window.gaps else 1
    return {name: count * scale for name, count in parts.items() if count}


def _preamble(typesetter: Typesetter, window: SeenWindow) -> list[ShownBlock]:
    fields = {**window.preamble, "refold's tools": window.tools}
    return [typesetter.block("output", _readable(value), name) for name, value in fields.items() if value]


def _readable(value: object) -> str:
    """A prompt as its text, and anything else as JSON."""
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        texts = [item.get("text", item.get("content")) for item in value]
        if all(isinstance(text, str) for text in texts):
            return "\n\n".join(texts)
    return value if isinstance(value, str) else as_json(value)


def _reply(site: Site, typesetter: Typesetter, summary: CallSummary) -> list[Card]:
    """A reply can be several entries, which lead back from its last to the request."""
    cards: list[Card] = []
    entry_id = summary.reply
    with site.database.read() as connection:
        while entry_id and entry_id != summary.request:
            entry = next(read_entries(connection, [entry_id]), None)
            if entry and (message := message_of(entry)):
                cards.insert(0, typesetter.card(message, ref_of(entry.id)))
            entry_id = entry.parent if entry else None
    return cards
