"""Reading sessions as wholes: their calls, their passes and their totals."""

from collections.abc import Iterator, Sequence

import msgspec
import sqlalchemy as sa

from refold.store import log
from refold.store.index_lists import among
from refold.store.ledger import SELECT_PASSES, PassRow
from refold.store.log import SELECT_CALLS, SELECT_ENTRIES, CallRow, Entry, rows_among
from refold.store.schema import calls, entries, passes

_TOKEN_COLUMNS = ("input", "cache_read", "cache_write", "cache_write_long", "output")
_ENTRY_IN_RANGE = (
    sa.select(entries.c.id)
    .where(entries.c.id >= sa.bindparam("low"), entries.c.id < sa.bindparam("high"))
    .limit(1)
)


class SessionSpan(msgspec.Struct, frozen=True):
    """A session's first and last call."""

    first: CallRow
    last: CallRow


class SessionBill(msgspec.Struct, frozen=True):
    tokens: tuple[int, ...]  # in the order of the ledger's columns
    dollars: float | None  # None if any pass has no price


def _in_scope(scope: str | None) -> sa.ColumnElement[bool]:
    return sa.true() if scope is None else calls.c.scope == scope


def spans(
    connection: sa.Connection,
    scope: str | None,
    limit: int | None,
    offset: int,
    ids: list[str] | None = None,
) -> list[SessionSpan]:
    """The session with the latest call comes first."""
    query = sa.select(sa.func.min(calls.c.seq), sa.func.max(calls.c.seq)).where(_in_scope(scope))
    if ids is not None:
        query = query.where(among(calls.c.session, ids))
    query = query.group_by(calls.c.session).order_by(
        sa.func.max(calls.c.at).desc(), sa.func.max(calls.c.seq).desc()
    )
    ends = connection.execute(query.limit(limit).offset(offset)).all()
    wanted = among(calls.c.seq, {seq for pair in ends for seq in pair})
    found = connection.execute(SELECT_CALLS.add_columns(calls.c.seq).where(wanted))
    rows = {row[-1]: CallRow(*row[:-1]) for row in found}
    # A session that is forgotten between the two queries drops out.
    return [SessionSpan(rows[first], rows[last]) for first, last in ends if first in rows and last in rows]


def calls_of(connection: sa.Connection, session: str) -> list[CallRow]:
    query = SELECT_CALLS.where(calls.c.session == session).order_by(calls.c.seq)
    return [CallRow(*row) for row in connection.execute(query)]


def decisions(connection: sa.Connection, sessions: Sequence[str]) -> dict[str, list[tuple[int, bytes]]]:
    """The status and the decision of each session's calls, oldest first."""
    found: dict[str, list[tuple[int, bytes]]] = {session: [] for session in sessions}
    query = sa.select(calls.c.session, calls.c.status, calls.c.decision).order_by(
        calls.c.session, calls.c.seq
    )
    for session, status, decision in rows_among(connection, query, calls.c.session, sessions):
        found[session].append((status, decision))
    return found


def set_outcome(connection: sa.Connection, session: str, score: float) -> None:
    first = sa.select(sa.func.min(calls.c.seq)).where(calls.c.session == session).scalar_subquery()
    connection.execute(calls.update().where(calls.c.seq == first).values(outcome=score))


def replies(connection: sa.Connection, session: str) -> Iterator[Entry]:
    query = SELECT_ENTRIES.where(entries.c.session == session, entries.c.role == "assistant")
    return (Entry(*row) for row in connection.execute(query.order_by(entries.c.seq)))


def bills(connection: sa.Connection, sessions: Sequence[str]) -> dict[str, SessionBill]:
    unpriced = sa.func.count() - sa.func.count(passes.c.dollars)
    sums = [sa.func.sum(passes.c[name]) for name in _TOKEN_COLUMNS]
    query = sa.select(passes.c.session, unpriced, sa.func.sum(passes.c.dollars), *sums).group_by(
        passes.c.session
    )
    return {
        session: SessionBill(tuple(map(int, tokens)), None if missing else dollars)
        for session, missing, dollars, *tokens in rows_among(connection, query, passes.c.session, sessions)
    }


def passes_of(connection: sa.Connection, session: str) -> list[PassRow]:
    query = SELECT_PASSES.where(passes.c.session == session).order_by(passes.c.seq)
    return [PassRow(*row) for row in connection.execute(query)]


def call_with_id(connection: sa.Connection, call_id: str, session: str | None = None) -> CallRow | None:
    query = SELECT_CALLS.where(calls.c.id == call_id)
    row = connection.execute(query if session is None else query.where(calls.c.session == session)).first()
    return CallRow(*row) if row else None


def entries_beside(connection: sa.Connection, branch: Sequence[Entry]) -> list[Entry]:
    """The entries that were logged together with one of `branch` and at its position, oldest first."""
    places = {(entry.parent, entry.at, entry.session) for entry in branch}
    own = {entry.id for entry in branch}
    query = sa.select(entries.c.id, entries.c.parent, entries.c.at, entries.c.session).where(
        entries.c.session.in_({entry.session for entry in branch}),
        entries.c.position >= min((entry.position for entry in branch), default=0),
    )
    rows = connection.execute(query.order_by(entries.c.seq))
    ids = [row.id for row in rows if row.id not in own and (row.parent, row.at, row.session) in places]
    return list(log.read_entries(connection, ids))


def number_of_call_at(connection: sa.Connection, entry: Entry) -> int | None:
    """Which call of its session, counted from 1, brought this entry."""
    own = calls.c.session == entry.session
    first = connection.scalar(sa.select(sa.func.min(calls.c.seq)).where(own, calls.c.at == entry.at))
    return first and connection.scalar(sa.select(sa.func.count()).where(own, calls.c.seq <= first))


def entry_after(connection: sa.Connection, entry: Entry) -> Entry | None:
    """Where the session branched, the latest branch."""
    return _newest(connection, entries.c.session == entry.session, entries.c.parent == entry.id)


def logged_refs(connection: sa.Connection, refs: Sequence[str]) -> set[str]:
    """Those of `refs` that name an entry."""
    return {ref for ref in refs if connection.scalar(_ENTRY_IN_RANGE, {"low": ref, "high": ref + "g"})}


def with_label(connection: sa.Connection, scope: str, label: str, long_enough: int) -> str | None:
    """The latest session that a host calls so, preferring one whose request had `long_enough` entries."""
    query = sa.select(calls.c.session).where(calls.c.scope == scope, calls.c.label == label)
    return connection.scalars(query.order_by(calls.c.length < long_enough, calls.c.seq.desc())).first()


def named(connection: sa.Connection, scope: str, name: str) -> list[str]:
    """The sessions with this id or label. The one with the id comes first, and then that with most calls."""
    name = log.UNSTORABLE.sub("\ufffd", name)
    query = sa.select(calls.c.session).where(
        calls.c.scope == scope, (calls.c.session == name) | (calls.c.label == name)
    )
    order = (calls.c.session != name, sa.func.count().desc())
    return list(connection.scalars(query.group_by(calls.c.session).order_by(*order)))


def label_of(connection: sa.Connection, session: str | None) -> str | None:
    query = sa.select(calls.c.label).where(calls.c.session == session, calls.c.label.is_not(None))
    return connection.scalars(query.order_by(calls.c.seq.desc()).limit(1)).first()


def labelled(connection: sa.Connection) -> list[tuple[str, str]]:
    """Each label with each session that has it."""
    query = sa.select(calls.c.label, calls.c.session).where(calls.c.label.is_not(None)).distinct()
    return [(label, session) for label, session in connection.execute(query)]


def ends_of_calls(connection: sa.Connection, session: str) -> list[tuple[float, str]]:
    """When each call began, and its last entry. The earliest first."""
    query = sa.select(calls.c.at, sa.func.coalesce(calls.c.reply, calls.c.request)).where(
        calls.c.session == session
    )
    return [(at, entry) for at, entry in connection.execute(query.order_by(calls.c.at))]


def last_main_call(connection: sa.Connection, scope: str, label: str) -> CallRow | None:
    """Of the sessions that a host calls so, which include its subagents', the one with the most calls."""
    query = sa.select(calls.c.session).where(calls.c.label == label, calls.c.scope == scope)
    session = connection.scalars(query.group_by(calls.c.session).order_by(sa.func.count().desc())).first()
    return log.latest_call(connection, session) if session else None


def tip(connection: sa.Connection, session: str | None) -> Entry | None:
    return _newest(connection, entries.c.session == session) if session else None


def newest_entry(
    connection: sa.Connection, scope: str, least_position: int, passed_over: Sequence[str]
) -> Entry | None:
    """Of no session that has a label with one of the endings `passed_over`, and no other."""
    is_passed_over = sa.or_(*(calls.c.label.endswith(ending, autoescape=True) for ending in passed_over))
    own = sa.exists().where(calls.c.session == entries.c.session)
    wanted = ~own.where(is_passed_over) | own.where(~is_passed_over)
    # By time, since a transcript may be archived after a later one, as a subagent's is after its parent's.
    query = sa.select(entries.c.id).where(
        entries.c.scope == scope, entries.c.position >= least_position, wanted
    )
    latest = query.order_by(entries.c.at.desc(), entries.c.seq.desc()).limit(1)
    return _newest(connection, entries.c.id == connection.scalar(latest))


def last_answered_at(connection: sa.Connection, label: str) -> float | None:
    query = sa.select(sa.func.max(calls.c.at)).where(calls.c.label == label, calls.c.status == 200)
    at: float | None = connection.scalar(query)
    return at


def view_at(connection: sa.Connection, entry: Entry) -> bytes | None:
    """That of the first call which was answered from this entry on, or else of its session's last call."""
    own = sa.select(calls.c.view).where(calls.c.session == entry.session).limit(1)
    by_then = entries.c.seq >= sa.select(entries.c.seq).where(entries.c.id == entry.id).scalar_subquery()
    first_after = own.join(entries, entries.c.id == calls.c.reply).where(by_then).order_by(calls.c.seq)
    return (
        connection.scalars(first_after).first()
        or connection.scalars(own.order_by(calls.c.seq.desc())).first()
    )


def _newest(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> Entry | None:
    row = connection.execute(
        SELECT_ENTRIES.where(*conditions).order_by(entries.c.seq.desc()).limit(1)
    ).first()
    return Entry(*row) if row else None
