"""What every part of memory works on: a store, its search index and a clock."""

import time
from collections.abc import Callable
from contextlib import suppress

from refold.errors import StoreError
from refold.memory import pruning
from refold.memory.search.index import Index
from refold.store.backlog import Backlog
from refold.store.database import Database


class Memory:
    def __init__(
        self, database: Database, clock: Callable[[], float] = time.time, embeddings: bool = False
    ) -> None:
        self.database = database
        self.clock = clock
        self.backlog = Backlog(database)
        self.index = Index(database, embeddings=embeddings)

    def prune(
        self,
        older_than: float | None = None,
        max_bytes: int | None = None,
        *,
        scope: str | None = None,
        dry_run: bool = False,
    ) -> pruning.Pruned:
        """Delete sessions idle for `older_than` seconds, then the idlest until the log fits `max_bytes`."""
        limits = pruning.RetentionLimits(older_than, max_bytes, scope)
        return pruning.prune(self.database, self.index, self.clock(), limits, dry_run=dry_run)

    def close(self) -> None:
        """Stop the index's background work. The database is its owner's to close."""
        self.index.close()
        with suppress(StoreError):
            self.backlog.catch_up(only_own=True)
