"""What the store says of past sessions: their bills, their calls and their folds. It only reads."""

from collections import defaultdict
from collections.abc import Sequence

import msgspec

from refold.billing.cache import is_miss
from refold.billing.usage import Tokens
from refold.errors import InvalidInput, NotFound, StoreError
from refold.figures import TimeRange
from refold.reports.titles import title_of
from refold.store import scopes
from refold.store import sessions as stored
from refold.store.database import Connection, Database
from refold.store.ledger import PassRow
from refold.store.log import UNSTORABLE
from refold.store.sessions import SessionBill, SessionSpan
from refold.window.policy import Decision
from refold.window.view import Meter

_PROMPT_KINDS = ("message", "hidden", "fallback_message")


class _MeteredView(msgspec.Struct):
    meter: Meter = Meter()


_decode_decision = msgspec.json.Decoder(Decision).decode
_decode_view = msgspec.json.Decoder(_MeteredView).decode


class SessionReport(msgspec.Struct, frozen=True, kw_only=True):
    """Amounts are in dollars, and None where any price is unknown. Times are seconds since the epoch."""

    id: str
    scope: str
    label: str | None
    title: str  # the user's first words; empty if there are none, or they were forgotten
    first_at: float
    last_at: float
    model: str  # of the last call
    calls: int
    folds: int
    shadow: bool  # refold only watched: `folds` and `saving` are what would have been
    tokens: Tokens
    dollars: float | None
    unmanaged: float | None  # an estimate of what the same client would have paid without refold
    saving: float | None
    simulated: bool = False  # the demo or a replay made it, and nobody paid
    holdout: float = 0.0  # the chance that it had of being held out
    held_out: bool = False  # refold left it unmanaged, to compare others with
    outcome: float | None = None  # how its task went, from 0 to 1


class CallSummary(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    number: int  # from 1
    at: float
    model: str
    status: int
    request: str  # the id of the request's last entry
    reply: str | None
    decision: Decision
    size: int  # of the last window sent, in tokens: the provider's count, or else refold's estimate
    unfolded: int  # an estimate of the size without refold
    passes: list[PassRow]
    dollars: float | None
    cache_missed: bool  # much of a prefix that had been sent before was not read from the cache
    # For a fold: False if the next fold came before it had paid back, and None while it still may.
    paid_back: bool | None = None
    net: float | None = None  # its estimated saving until the next fold, less its price


def existing_store(location: str | None) -> Database:
    """A command that only reads must not make one."""
    database = Database(location)
    if database.path and not (database.path.is_file() and database.path.stat().st_size):
        raise StoreError(f"there is no store at {database.name}")
    return database


def sessions(
    database: Database, scope: str | None = None, limit: int | None = 50, offset: int = 0
) -> list[SessionReport]:
    """The latest first. A `scope` of None means all scopes, and "" the sessions that have none."""
    with database.read() as connection:
        return _reports(connection, stored.spans(connection, scope, limit, offset))


def named(database: Database, scope: str | None, name: str) -> list[SessionReport]:
    """Those that refold or their caller calls so, in a scope or in all. The latest first."""
    name = UNSTORABLE.sub("\ufffd", name)
    with database.read() as connection:
        homes = scopes.of_label(connection, name) if scope is None else [scope]
        ids = [id_ for home in homes for id_ in stored.named(connection, home, name)]
        return _reports(connection, stored.spans(connection, scope, None, 0, [name, *ids]))


def price(database: Database, scope: str, chat: SessionReport | str) -> float | None:
    """Of every session that has this name, since a caller's id also covers its side calls and restarts."""
    name = _name_of(chat)
    bills = [report.dollars for report in named(database, scope, name)]
    if not bills:
        raise NotFound(f"unknown session {name!a}")
    return None if None in bills else sum(filter(None, bills), 0.0)


def begun(database: Database, scope: str | None, period: TimeRange) -> list[SessionReport]:
    """The sessions that began in a period, in a scope and those nested in it or in all. The latest first."""
    with database.read() as connection:
        spans = [
            span
            for span in stored.spans(connection, None, None, 0)
            if period.holds(span.first.at)
            and (scope is None or f"{span.first.scope}/".startswith(f"{scope}/"))
        ]
        return _reports(connection, spans)


def session(database: Database, session: str) -> SessionReport:
    with database.read() as connection:
        found = with_ids(connection, [session])
    if not found:
        raise NotFound(f"unknown session {session!a}")
    return found[session]


def with_ids(connection: Connection, ids: list[str]) -> dict[str, SessionReport]:
    """Of those that have made a call."""
    return {
        report.id: report for report in _reports(connection, stored.spans(connection, None, None, 0, ids))
    }


def in_scope(database: Database, scope: str | None, named: SessionReport | str) -> SessionReport:
    """By its id, or else by the caller's own, which a host's subagents share with their longer parent."""
    name = _name_of(named)
    with database.read() as connection:
        for id_ in stored.named(connection, scope or "", name):
            return _reports(connection, stored.spans(connection, None, None, 0, [id_]))[0]
    raise NotFound(f"unknown session {name!a}")


def calls(database: Database, session: str) -> list[CallSummary]:
    """Oldest first, rewound and failed calls included."""
    passes: dict[str, list[PassRow]] = defaultdict(list)
    with database.read() as connection:
        rows = stored.calls_of(connection, session)
        for row in stored.passes_of(connection, session):
            passes[row.call].append(row)
    if not rows:
        raise NotFound(f"unknown session {session!a}")
    summaries: list[CallSummary] = []
    cached = 0
    for number, call in enumerate(rows, 1):
        decision, own = _decode_decision(call.decision), passes[call.id]
        prompts = prompt_passes(own)
        prices = [row.dollars for row in own if row.dollars is not None]
        priced = len(prices) == len(own) and (bool(own) or call.status != 200)
        summaries.append(
            CallSummary(
                id=call.id,
                number=number,
                at=call.at,
                model=call.model,
                status=call.status,
                request=call.request,
                reply=call.reply,
                decision=decision,
                size=_prompt(prompts[-1]) if prompts else decision.size,
                unfolded=_decode_view(call.view).meter.unfolded,
                passes=own,
                dollars=sum(prices) if priced else None,
                cache_missed=bool(prompts) and _missed(prompts[0], cached, decision),
            )
        )
        cached = _prompt(prompts[-1]) if prompts else cached
    return _with_paybacks(summaries)


def prompt_passes(passes: Sequence[PassRow]) -> list[PassRow]:
    """Those that were sent the window."""
    return [row for row in passes if row.kind in _PROMPT_KINDS]


def _name_of(session: SessionReport | str) -> str:
    name = session.id if isinstance(session, SessionReport) else session
    if not isinstance(name, str):
        raise InvalidInput(f"a session is named by its id, not by {type(name).__name__}")
    return name


def _prompt(row: PassRow) -> int:
    return row.input + row.cache_read + row.cache_write + row.cache_write_long


def _missed(first: PassRow, cached: int, decision: Decision) -> bool:
    if decision.fold and not (decision.cold or decision.shadow):
        return False  # rewriting the cache is the fold's price
    return is_miss(first.cache_read, min(cached, _prompt(first)))


def _with_paybacks(summaries: list[CallSummary]) -> list[CallSummary]:
    folds = [index for index, call in enumerate(summaries) if call.decision.fold]
    for start, end in zip(folds, [*folds[1:], None], strict=False):
        decision = summaries[start].decision
        net = decision.saving * sum(call.status == 200 for call in summaries[start:end]) - decision.price
        summaries[start] = msgspec.structs.replace(
            summaries[start],
            paid_back=True if net >= 0 else None if end is None else False,
            net=net if decision.priced else None,
        )
    return summaries


def _reports(connection: Connection, spans: Sequence[SessionSpan]) -> list[SessionReport]:
    ids = [span.last.session for span in spans]
    bills = stored.bills(connection, ids)
    decided = stored.decisions(connection, ids)
    return [
        _report(span, title_of(connection, id_), decided[id_], bills.get(id_, SessionBill((), None)))
        for id_, span in zip(ids, spans, strict=True)
    ]


def _report(
    span: SessionSpan, title: str, decided: Sequence[tuple[int, bytes]], billed: SessionBill
) -> SessionReport:
    decisions = [_decode_decision(decision) for _, decision in decided]
    answered = any(status == 200 for status, _ in decided)
    shadow = any(decision.shadow for decision in decisions)
    meter = _decode_view(span.last.view).meter
    dollars = billed.dollars if billed.tokens or answered else 0.0  # refused calls cost nothing
    saved = [decision.saved for decision in decisions if decision.saved is not None]
    # Calls that 0.1.0 recorded have only the running total of their branch.
    saving = sum(saved) if len(saved) == len(decisions) else meter.unmanaged - meter.spent
    return SessionReport(
        id=span.last.session,
        scope=span.last.scope,
        label=span.last.label or span.first.label,
        title=title,
        first_at=span.first.at,
        last_at=span.last.at,
        model=span.last.model,
        calls=len(decided),
        folds=sum(decision.fold for decision in decisions),
        shadow=shadow,
        tokens=Tokens(*billed.tokens),
        dollars=dollars,
        unmanaged=dollars if dollars is None or shadow else dollars + saving,
        saving=None if dollars is None else saving,
        simulated=decisions[0].simulated,
        holdout=decisions[0].holdout,
        held_out=decisions[0].held_out,
        outcome=span.first.outcome,
    )
