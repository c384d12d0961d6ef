"""The page of one call: why it did or did not fold, what the model saw, its answer and its cost."""

from collections import Counter
from itertools import groupby

from starlette.responses import Response

from refold.errors import NotFound
from refold.memory.inputs import check_session
from refold.reports import cache_misses, session_reports
from refold.reports.past_window import SeenWindow, window_at
from refold.reports.session_reports import CallSummary
from refold.store.log import read_entries
from refold.ui.bill import bill_of
from refold.ui.messages import Card, ShownBlock, Typesetter, as_json
from refold.ui.site import PageRequest, Site, whole_number
from refold.wire.dialects import DIALECTS
from refold.wire.size import tokens_in


def show(site: Site, asked: PageRequest) -> Response:
    session = session_reports.session(site.database, check_session(asked.path["session"]))
    every, summary, window = _window(site, asked)
    messages = [(seen, DIALECTS[window.dialect].read(seen.message)) for seen in window.messages]
    typesetter = Typesetter(site, (message.text for seen, message in messages if seen.origin != "log"))
    cards = [typesetter.card(message, seen.ref, seen.origin, seen.tokens) for seen, message in messages]
    return site.render(
        "call.html",
        session=session,
        call=summary,
        miss=cache_misses.explained(site.database, session.id, every)[summary.number]
        if summary.cache_missed
        else None,
        window=window,
        bill=bill_of(summary.passes),
        shares=_shares(window, summary.size),
        preamble=_preamble(typesetter, window),
        groups=[
            (folded, list(group)) for folded, group in groupby(cards, lambda c: c.origin == "checkpoint")
        ],
        reply=_reply(site, typesetter, summary),
    )


def window_json(site: Site, asked: PageRequest) -> Response:
    return Response(as_json(_window(site, asked)[-1]), media_type="application/json")


def _window(site: Site, asked: PageRequest) -> tuple[list[CallSummary], CallSummary, SeenWindow]:
    session, number = check_session(asked.path["session"]), whole_number(asked.path["number"], "a call")
    every = session_reports.calls(site.database, session)
    if number > len(every):
        raise NotFound(f"there is no call {number}; this session's last is {len(every)}")
    return every, every[number - 1], window_at(site.database, every[number - 1].id, session)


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
            if entry:
                cards.insert(0, typesetter.entry(entry))
            entry_id = entry.parent if entry else None
    return cards
