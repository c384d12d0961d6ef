"""What every part of memory works on: a store, its search index and a clock."""

import time
from collections.abc import Callable

from refold.memory.search.index import Index
from refold.store.database import Database


class Memory:
    def __init__(
        self, database: Database, clock: Callable[[], float] = time.time, embeddings: bool = False
    ) -> None:
        self.database = database
        self.clock = clock
        self.index = Index(database, embeddings=embeddings)

    def close(self) -> None:
        """Stop the index's background work. The database is its owner's to close."""
        self.index.close()
