"""The calls that are served. Each takes the arguments of the Python method of its name, as a JSON object."""

import inspect
import operator
from collections.abc import Callable
from datetime import date, datetime, timedelta
from functools import reduce
from pathlib import Path
from types import UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

import msgspec

from refold.errors import InvalidInput
from refold.memory.forgetting import Forgotten
from refold.memory.inputs import check_count
from refold.memory.pruning import Pruned
from refold.memory.scoped import ScopedMemory
from refold.memory.search.turns import MatchKind
from refold.reports import session_reports
from refold.reports.holdout import record_outcome
from refold.store.records import Author, Record, RecordKind, Source

_ONLY_IN_PYTHON = (Record, datetime, date, timedelta)
_GIVEN_BY_THE_SERVER = ("self", "scope", "path")
_MOST_SESSIONS = 1_000


class RecordVersion(msgspec.Struct):
    """One version of a record. Times are seconds since 1970."""

    id: str
    lineage: str
    version: int
    current: bool
    scope: str
    kind: RecordKind
    text: str
    key: str | None
    tags: dict[str, str]
    expires: float | None
    disputes: str | None
    author: Author
    source: Source
    at: float
    pinned: bool
    entry: str | None
    session: str | None
    quote: str | None
    reason: str | None
    path: str | None
    superseded_at: float | None
    source_gone: Literal["forgotten", "pruned"] | None


class WrittenRecord(RecordVersion):
    """A record as a write left it, with those that it may be replacing."""

    duplicate: bool
    merged: str | None
    similar: list[RecordVersion]


class RecallHit(msgspec.Struct):
    """A record or a passage. Each highlight is a start and a stop in `text`, counted in code points."""

    ref: str
    text: str
    kind: RecordKind | Literal["passage"]
    at: float
    source: Literal["user", "assistant", "agent", "tool", "system", "host"]
    session: str | None
    score: float
    record: RecordVersion | None
    corrected_by: str | None
    match: MatchKind
    highlights: list[tuple[int, int]]


class MemoryCall(NamedTuple):
    method: Callable[..., Any]
    arguments: type[msgspec.Struct]
    result: Any  # Path for a file


def _call(method: Callable[..., Any], result: Any) -> MemoryCall:
    hints = get_type_hints(method)
    fields: list[Any] = [
        (name, _in_json(hints[name]), *(() if given.default is given.empty else [given.default]))
        for name, given in inspect.signature(method).parameters.items()
        if name not in _GIVEN_BY_THE_SERVER
    ]
    name = method.__name__.title().replace("_", "") + "Arguments"
    return MemoryCall(
        method, msgspec.defstruct(name, fields, kw_only=True, forbid_unknown_fields=True), result
    )


def _in_json(hint: Any) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return reduce(operator.or_, (_in_json(each) for each in arguments if each not in _ONLY_IN_PYTHON))
    return hint if origin in (None, Literal) else origin[tuple(map(_in_json, arguments))]


def outcome(self: ScopedMemory, session: str, score: float, scope: str | None) -> None:
    """Record how a session's task went, from 0 to 1. A later score replaces it. It needs no scope."""
    record_outcome(self.database, scope, session, score)


def sessions(
    self: ScopedMemory, limit: int = 50, offset: int = 0, *, scope: str
) -> list[session_reports.SessionReport]:
    """The sessions of exactly this scope, the latest first. `label` is the caller's x-refold-session."""
    check_count(limit, "limit", _MOST_SESSIONS)
    if not 0 <= offset < 2**31:
        raise InvalidInput(f"offset must be from 0 to {2**31 - 1:,}")
    return session_reports.sessions(self.database, scope, limit, offset)


def price(self: ScopedMemory, session: str, scope: str | None) -> float | None:
    """A chat's bill in dollars, by its x-refold-session or refold's id. Null if a model has no price."""
    return session_reports.price(self.database, scope or "", session)


CALLS = {
    method.__name__: _call(method, result)
    for method, result in (
        (ScopedMemory.remember, WrittenRecord),
        (ScopedMemory.correct, WrittenRecord),
        (ScopedMemory.approve, WrittenRecord),
        (ScopedMemory.pin, RecordVersion),
        (ScopedMemory.unpin, RecordVersion),
        (ScopedMemory.history, list[RecordVersion]),
        (ScopedMemory.records, list[RecordVersion]),
        (ScopedMemory.recall, list[RecallHit]),
        (ScopedMemory.read, RecordVersion | dict[str, Any]),
        (ScopedMemory.ingest, list[str]),
        (ScopedMemory.forget, Forgotten),
        (ScopedMemory.forget_text, Forgotten),
        (ScopedMemory.forget_session, Forgotten),
        (ScopedMemory.forget_scope, Forgotten),
        (ScopedMemory.prune, Pruned),
        (ScopedMemory.scopes, list[str]),
        (ScopedMemory.export, Path),
        (sessions, list[session_reports.SessionReport]),
        (price, float | None),
        (outcome, None),
    )
}


def encoded(call: MemoryCall, result: object) -> bytes:
    if not isinstance(result, dict):  # a message stays as it was sent
        wanted = RecordVersion if call.method is ScopedMemory.read else call.result
        result = msgspec.convert(result, wanted, from_attributes=True)
    return msgspec.json.encode(result)
