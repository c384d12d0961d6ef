"""What an audit finds. Amounts are in dollars, sizes in tokens and times in seconds since the epoch."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, Literal, Self, TypeVar

import msgspec
from msgspec.structs import astuple, replace

Number = TypeVar("Number", int, float)
Key = TypeVar("Key")

Part = Literal[
    "main", "subagents", "rewound", "hidden", "compaction_passes", "subagent_calls", "output", "unlogged"
]
ESTIMATED: frozenset[Part] = frozenset({"compaction_passes", "subagent_calls", "output", "unlogged"})
Cause = Literal["expired", "broken", "trimmed", "untimed", "uncached"]
ChargeKey = tuple[str, Part, str]  # a model, a part, and the day if days were asked for
Grouping = Literal["project", "day", "model"]

KINDS = ("input", "cache_read", "cache_write", "output")
UNKNOWN_MODEL = "unknown model"
CEILING = 150_000  # where hosts and the API compact by default


class ByKind(msgspec.Struct, Generic[Number], gc=False):
    input: Number
    cache_read: Number
    cache_write: Number
    output: Number

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.input + other.input,
            self.cache_read + other.cache_read,
            self.cache_write + other.cache_write,
            self.output + other.output,
        )

    @property
    def total(self) -> Number:
        return self.input + self.cache_read + self.cache_write + self.output


class Charge(msgspec.Struct, gc=False):
    """Some passes together. `dollars` covers those that have a price."""

    calls: int = 0
    usage: ByKind[int] = msgspec.field(default_factory=lambda: ByKind(0, 0, 0, 0))
    dollars_by_kind: ByKind[float] = msgspec.field(default_factory=lambda: ByKind(0.0, 0.0, 0.0, 0.0))
    dollars: float = 0.0  # with web searches
    unpriced_tokens: int = 0

    def __add__(self, other: "Charge") -> "Charge":
        return Charge(
            self.calls + other.calls,
            self.usage + other.usage,
            self.dollars_by_kind + other.dollars_by_kind,
            self.dollars + other.dollars,
            self.unpriced_tokens + other.unpriced_tokens,
        )

    @property
    def known_dollars(self) -> float | None:
        """None if nothing in it has a price."""
        return None if self.unpriced_tokens and self.unpriced_tokens == self.usage.total else self.dollars


class Attempt(msgspec.Struct):
    call: str
    error: str
    failed_again: bool | None = None  # for one that was repeated


class Dropped(msgspec.Struct):
    """What a readable summary left out. Each count is of how many there were to keep."""

    sentences: list[str]  # rules first
    rules: int  # how many of `sentences` read as standing instructions
    of_sentences: int
    failures: list[Attempt]
    of_failures: int
    names: list[str]
    of_names: int


class Aftermath(msgspec.Struct):
    mid_step: bool
    dropped: Dropped | None
    repeated: list[Attempt]
    reread: list[str]


class CompactionReport(msgspec.Struct, kw_only=True):
    id: str | None
    time: float | None
    after_call: int
    in_subagent: bool = False
    is_fold: bool = False  # one of refold's
    trigger: str | None
    tokens_before: int | None
    tokens_after: int | None = None
    cost: float | None = None  # the pass, and writing the cache anew
    estimated: bool
    saving_per_call: float | None = None
    payback_calls: float | None = None  # None if it saved nothing, or has no price
    calls_after: int = 0  # until the next compaction or the end
    paid_back: bool | None = None
    # These need the conversation, which not every log holds.
    mid_step: bool | None = None
    dropped: Dropped | None = None
    repeated: list[Attempt] = []
    reread: list[str] = []


class Miss(msgspec.Struct, gc=False):
    """A call that paid again for what an earlier one had sent."""

    call: int
    cause: Cause
    tokens: int
    dollars: float | None
    subagent: bool


class Waste(msgspec.Struct):
    calls: int = 0
    tokens: int = 0
    dollars: float = 0.0
    unpriced_tokens: int = 0

    def __add__(self, other: "Waste") -> "Waste":
        return Waste(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    @property
    def known_dollars(self) -> float | None:
        return None if self.unpriced_tokens and self.unpriced_tokens == self.tokens else self.dollars


class AuditedSession(msgspec.Struct, kw_only=True):
    source: str  # a file, or a session of the ledger
    format: str
    subagent: bool
    started: float | None = None
    ended: float | None = None
    label: str | None = None  # the host's id for it
    project: str | None = None
    prompt: str = ""  # the start of the user's first, masked
    charges: dict[ChargeKey, Charge] = {}
    compactions: list[CompactionReport] = []
    misses: list[Miss] = []
    windows: list[int] = []  # at each call of the conversation itself; only if they were asked for
    peak: int = 0
    past_ceiling: float = 0.0  # paid for carrying what lay above CEILING
    hour_cache_gain: float = 0.0  # what a one-hour cache would have saved, net; can be negative
    simulated: bool = False  # the demo or a replay made it
    saving: float | None = None  # where refold managed the session: its estimate of what it saved
    has_history: bool = True
    broken_lines: int = 0

    @property
    def total(self) -> Charge:
        return sum(self.charges.values(), Charge())


class Skipped(msgspec.Struct):
    path: str
    reason: str


class Audit(msgspec.Struct):
    sessions: list[AuditedSession] = []
    skipped: list[Skipped] = []
    copies: list[str] = []  # files whose every response was counted in another
    unanswered: list[str] = []  # sessions in which no model replied
    untimed: list[str] = []  # sessions that no range of days can hold
    with_losses: bool = True

    def compactions(self) -> Iterator[tuple[AuditedSession, CompactionReport]]:
        return ((session, each) for session in self.sessions for each in session.compactions)


class Simulated(msgspec.Struct):
    dollars: float
    mean_window: float | None
    words_kept: float | None
    failures_kept: float | None


class ReplayedAudit(msgspec.Struct):
    model: str
    sessions: int
    left_out: list[str]  # those that hold no conversation, or that a manager could not play to the end
    managers: dict[str, Simulated]


class Bill(msgspec.Struct):
    total: Charge
    logged: Charge
    estimated: Charge
    models: dict[str, Charge]  # the dearest first
    parts: dict[Part, Charge]
    waste: dict[Cause, Waste]

    @property
    def top_level(self) -> Charge:
        """What adding up the top-level usage of the conversations themselves gives."""
        return self.parts.get("main", Charge())


def bill_of(sessions: Iterable[AuditedSession]) -> Bill:
    charges: defaultdict[ChargeKey, Charge] = defaultdict(Charge)
    waste: defaultdict[Cause, Waste] = defaultdict(Waste)
    for session in sessions:
        for key, charge in session.charges.items():
            charges[key] += charge
        for miss in session.misses:
            wasted = waste[miss.cause]
            wasted.calls += 1
            wasted.tokens += miss.tokens
            wasted.dollars += miss.dollars or 0.0
            wasted.unpriced_tokens += miss.tokens if miss.dollars is None else 0

    def grouped(key_of: Callable[[str, Part], Key]) -> defaultdict[Key, Charge]:
        groups: defaultdict[Key, Charge] = defaultdict(Charge)
        for (model, part, _), charge in charges.items():
            groups[key_of(model, part)] += charge
        return groups

    is_estimate = grouped(lambda _, part: part in ESTIMATED)
    models = sorted(grouped(lambda model, _: model).items(), key=lambda item: (-item[1].dollars, item[0]))
    logged, estimated = is_estimate[False], is_estimate[True]
    parts = dict(grouped(lambda _, part: part))
    return Bill(logged + estimated, logged, estimated, dict(models), parts, dict(waste))


def bills_by(grouping: Grouping, sessions: Iterable[AuditedSession]) -> dict[str, Bill]:
    """Days in their order, and otherwise the dearest first. Cache misses are left out."""
    groups: defaultdict[str, list[AuditedSession]] = defaultdict(list)
    for session in sessions:
        for key, charge in session.charges.items():
            name = {"model": key[0], "day": key[2], "project": session.project}[grouping]
            groups[name or f"unknown {grouping}"].append(replace(session, charges={key: charge}, misses=[]))
    bills = sorted((name, bill_of(parts)) for name, parts in groups.items())
    return dict(bills if grouping == "day" else sorted(bills, key=lambda pair: -pair[1].total.dollars))


class CompactionTotals(msgspec.Struct):
    """Every compaction together."""

    compactions: int = 0
    cost: float = 0.0
    unpriced: int = 0  # of the compactions
    estimated: bool = False
    mid_step: int = 0
    paid_back: int = 0
    unpaid: int = 0
    summaries: int = 0
    sentences: int = 0
    rules: int = 0
    of_sentences: int = 0
    failures: int = 0
    of_failures: int = 0
    names: int = 0
    of_names: int = 0
    repeated: int = 0
    failed_again: int = 0
    reread: int = 0


def losses_of(audit: Audit) -> CompactionTotals:
    losses = CompactionTotals()
    for _, each in audit.compactions():
        losses.compactions += 1
        losses.cost += each.cost or 0.0
        losses.unpriced += each.cost is None
        losses.estimated |= each.estimated
        losses.mid_step += bool(each.mid_step)
        losses.paid_back += each.paid_back is True
        losses.unpaid += each.paid_back is False
        losses.repeated += len(each.repeated)
        losses.failed_again += sum(bool(attempt.failed_again) for attempt in each.repeated)
        losses.reread += len(each.reread)
        if dropped := each.dropped:
            losses.summaries += 1
            losses.sentences += len(dropped.sentences)
            losses.rules += dropped.rules
            losses.of_sentences += dropped.of_sentences
            losses.failures += len(dropped.failures)
            losses.of_failures += dropped.of_failures
            losses.names += len(dropped.names)
            losses.of_names += dropped.of_names
    return losses
