"""What all exchanges of one process share. Its caches only save work: the store has the last word."""

import logging
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property

import msgspec

from refold.billing.cost import Cost
from refold.billing.prices import Catalog
from refold.memory.service import Memory
from refold.shared_cache import SharedCache
from refold.store.database import Database
from refold.store.lessons import Lesson
from refold.store.lineage import Lineage
from refold.store.log import CallRow
from refold.window.activity.tracker import Activity
from refold.window.known_messages import KnownMessages
from refold.window.policy import Decision, Policy, Steer
from refold.window.steering import OnFold
from refold.wire.dialect import Dialect, Piece, Raw

logger = logging.getLogger("refold")


@dataclass(frozen=True)
class Kept:
    """A blob in memory."""

    dialect: Dialect
    body: bytes
    entry: str | None = None

    @cached_property
    def pieces(self) -> list[Piece]:
        return [Piece(raw, self.dialect.shape(raw)) for raw in msgspec.json.decode(self.body, type=list[Raw])]


class CallReport(msgspec.Struct, frozen=True):
    """One finished request, for logs and metrics. It holds no text of the conversation."""

    session: str
    scope: str
    model: str
    status: int
    decision: Decision
    costs: list[Cost]
    hidden_turns: int
    store_failed: bool
    saving: float = 0.0  # an estimate in dollars, against the same call without refold; it can be negative
    label: str | None = None


@dataclass
class Engine:
    database: Database
    memory: Memory
    policy: Policy
    catalog: Catalog
    clock: Callable[[], float]
    scope: str = ""
    on_fold: OnFold | None = None
    auto_recall: bool = False
    listeners: list[Callable[[CallReport], None]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.known = KnownMessages()
        self.blobs: SharedCache[Kept] = SharedCache(8 << 20, lambda kept: len(kept.body) + 500)
        self.activities: SharedCache[Activity] = SharedCache(16 << 20, lambda activity: activity.weight)
        self.lineages: SharedCache[Lineage] = SharedCache(100_000, lambda lineage: len(lineage.ids))
        self.begun: SharedCache[bool] = SharedCache(2_000)  # ids of sessions, which may not be stored yet
        # This carries sessions through a time when the store is out of order.
        self.recent_calls: SharedCache[CallRow] = SharedCache(2_000)
        self.lessons: SharedCache[tuple[float, dict[str, Lesson]]] = SharedCache(1_000)  # and when read
        self.faulted: SharedCache[bool] = SharedCache(1_000)  # requests that an upstream answered with a 500
        self.erasures = 0
        self.erased_from_prompts: SharedCache[frozenset[str]] = SharedCache(10_000)
        self.host_settings: Mapping[str, str] = {}  # of the program that `refold run` has started
        self.simulated = False  # the upstream is the stand-in, so nobody pays the bill
        # What `Refold.steer` has asked of the calls made in its block.
        self.steering: ContextVar[list[Steer]] = ContextVar("steering")
        self._said: set[str] = set()

    def notice_erasures(self, count: int) -> None:
        if count != self.erasures:
            for cache in (self.blobs, self.activities, self.lineages, self.recent_calls):
                cache.clear()
            self.erasures = count

    def say_once(self, message: str) -> None:
        if message not in self._said and len(self._said) < 1_000:
            self._said.add(message)
            logger.warning(message)
