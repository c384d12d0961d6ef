"""Retention: deleting whole idle sessions. Unlike forgetting, it leaves no tombstones and spares records."""

import math
from dataclasses import dataclass
from itertools import groupby

from refold.errors import InvalidInput
from refold.memory.scopes import check_scope
from refold.memory.search.index import Index
from refold.store import erase, retention
from refold.store.database import Database
from refold.store.retention import SessionSize

LIVE_SECONDS = 3_600  # a session this recent is never pruned for size

_SESSIONS_PER_TRANSACTION = 100
_BYTES_PER_TRANSACTION = 5_000_000  # so that live sessions get their turn to write


@dataclass(frozen=True)
class RetentionLimits:
    older_than: float | None = None
    max_bytes: int | None = None
    scope: str | None = None

    def __post_init__(self) -> None:
        given = [limit for limit in (self.older_than, self.max_bytes) if limit is not None]
        if not given:
            raise InvalidInput("pruning needs an age or a size to keep to")
        if not all(isinstance(limit, int | float) and 0 <= limit < math.inf for limit in given):
            raise InvalidInput("an age or a size must be a number, zero or more")
        if self.scope is not None:
            check_scope(self.scope)


@dataclass
class Pruned:
    sessions: int = 0
    entries: int = 0
    freed_bytes: int = 0  # of entries


def prune(
    database: Database, index: Index, now: float, limits: RetentionLimits, *, dry_run: bool = False
) -> Pruned:
    with database.read() as connection:
        chosen = _choose(retention.usage(connection, limits.scope), now, limits)
    pruned = Pruned()
    for batch in _batches(chosen):
        scope = batch[0].scope
        with (database.read if dry_run else database.write)() as connection:
            sessions = retention.still_idle(connection, batch)
            sizes = retention.unneeded_entries(connection, scope, sessions)
            emptied = retention.affected(connection, scope, sessions, list(sizes))
            if emptied and not dry_run:
                erase.announce(connection)
                index.remove(connection, list(sizes))
                retention.delete_entries(connection, list(sizes))
                erase.delete_traffic(connection, scope, sessions)
        pruned.sessions += len(emptied)
        pruned.entries += len(sizes)
        pruned.freed_bytes += sum(sizes.values())
    return pruned


def _choose(sessions: list[SessionSize], now: float, limits: RetentionLimits) -> list[SessionSize]:
    remaining = sum(item.size for item in sessions)
    chosen = []
    for item in sorted(sessions, key=lambda item: item.active_at):
        idle = now - item.active_at
        too_old = limits.older_than is not None and idle >= limits.older_than
        if too_old or (
            limits.max_bytes is not None and remaining > limits.max_bytes and idle >= LIVE_SECONDS
        ):
            chosen.append(item)
            remaining -= item.size
    return chosen


def _batches(chosen: list[SessionSize]) -> list[list[SessionSize]]:
    """Each of one scope. Forks go first, or they would hold on to the sessions that they left."""
    ordered = sorted(chosen, key=lambda item: (item.scope, -(item.first_entry or math.inf)))
    batches: list[list[SessionSize]] = []
    for _, sessions in groupby(ordered, key=lambda item: item.scope):
        size = _BYTES_PER_TRANSACTION
        for item in sessions:
            if size >= _BYTES_PER_TRANSACTION or len(batches[-1]) == _SESSIONS_PER_TRANSACTION:
                batches.append([])
                size = 0
            batches[-1].append(item)
            size += item.size
    return batches
