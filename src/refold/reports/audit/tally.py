"""Turns logs into sessions, counting each response once however many files hold it."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field

from refold.billing.prices import Catalog
from refold.figures import TimeRange
from refold.hosts.logs.usage import Boundary, Delegation, RecordedUsage, UsageLog
from refold.reports.audit.context import Context
from refold.reports.audit.pricing import Prices, TokenSums
from refold.reports.audit.results import AuditedSession, Part

_CALLS = frozenset({"message", "hidden", "unlogged"})  # the passes that were sent the conversation itself
_SUMMARIES = frozenset({"compaction", "note"})
_TOOLS_PER_CALL = 2


@dataclass(frozen=True, kw_only=True)
class AuditOptions:
    catalog: Catalog = field(default_factory=Catalog)
    period: TimeRange = field(default_factory=TimeRange)
    by_day: bool = False
    windows: bool = False  # keep the size of each call's
    losses: bool = True  # read the conversations that were compacted


class Tally:
    """`filed_agents` are subagents with a file of their own, which is fuller than what a parent relays."""

    def __init__(self, asked: AuditOptions, filed_agents: Collection[str] = ()) -> None:
        self._asked, self._prices = asked, Prices(asked.catalog)
        self._filed_agents = set(filed_agents)
        self._seen: set[int] = set()  # hashes, which take a third of the memory of the ids
        self._delegations: list[tuple[AuditedSession, RecordedUsage, int]] = []

    def add(self, log: UsageLog, family: str | None = None) -> AuditedSession | None:
        """None if all of it has been counted before, or lies outside the period. Forks share a `family`."""
        session = AuditedSession(
            source=str(log.path),
            format=log.format,
            subagent=log.subagent,
            has_history=log.has_history,
            broken_lines=log.broken_lines,
            label=log.label,
            project=log.project or log.folder,
            prompt=log.prompt,
        )
        sums, rates_of, seen = TokenSums(by_day=self._asked.by_day), self._prices.rates, self._seen
        in_period = self._asked.period.holds if self._asked.period.is_bounded else None
        contexts: dict[str, Context] = {}
        times, windows = [], []
        for event in log.events:
            agent = event.agent
            side = bool(agent) and not log.subagent
            if side and agent in self._filed_agents:
                continue
            context = contexts.get(agent)
            if context is None:
                context = contexts[agent] = Context(
                    session, self._prices, sums, side=side, in_order=log.in_order
                )
            key = hash((type(event) is Boundary, family, event.id))
            is_new = (event.id is None or key not in seen) and (not in_period or in_period(event.time))
            seen.add(key)
            if isinstance(event, Boundary):
                context.boundary(event, is_new=is_new)
                continue
            prompt = event.prompt
            rates = rates_of(event, prompt)
            if is_new:
                sums.add(event, _part_of(event), rates, calls=event.kind in ("message", "unlogged"))
                if event.unlogged_output:
                    output = RecordedUsage(None, event.model, event.time, 0, 0, 0, event.unlogged_output)
                    sums.add(output, "output", rates, calls=0)
                if event.time is not None:
                    times.append(event.time)
            if event.kind in _CALLS:
                context.call(event, prompt, rates, is_new=is_new)
                if not side and event.kind != "hidden":
                    windows.append(prompt)
            elif event.kind in _SUMMARIES:
                context.side_pass(event, rates)
        for context in contexts.values():
            context.finish()
        sums.empty_into(session.charges)
        if log.subagent:
            self._filed_agents.update(contexts)
        if not session.charges and not session.compactions:
            return None
        for delegation in log.delegations:
            if self._asked.period.holds(delegation.last.time):
                self._note_delegation(session, delegation, contexts)
        session.started, session.ended = min(times, default=None), max(times, default=None)
        session.peak = max(windows, default=0)
        session.windows = windows if self._asked.windows else []
        return session

    def finish(self) -> None:
        """Add the subagents whose own logs never turned up."""
        for session, usage, size in self._delegations:
            if usage.agent not in self._filed_agents:
                sums = TokenSums(by_day=self._asked.by_day)
                sums.add(usage, "subagent_calls", self._prices.rates(usage, size), calls=0)
                sums.empty_into(session.charges)

    def _note_delegation(
        self, session: AuditedSession, delegation: Delegation, contexts: dict[str, Context]
    ) -> None:
        last = delegation.last
        key = hash((last.agent, last.prompt))
        if key in self._seen:
            return
        self._seen.add(key)
        relayed = contexts[last.agent].last if last.agent in contexts else None
        if relayed and (relayed.prompt, relayed.cache_read) == (last.prompt, last.cache_read):
            return
        like = relayed or (contexts[""].last if "" in contexts else None)
        last.model, size = like.model if like else None, last.prompt
        if relayed is None and delegation.tool_calls:
            # Its earlier calls wrote what its last one read, and read on average half of that each.
            earlier_calls = math.ceil(delegation.tool_calls / _TOOLS_PER_CALL)
            last.cache_write += last.cache_read
            last.cache_read += (earlier_calls - 1) * last.cache_read // 2
        self._delegations.append((session, last, size))


def _part_of(usage: RecordedUsage) -> Part:
    if usage.kind != "message":
        return "unlogged" if usage.kind == "unlogged" else "hidden"
    return "subagents" if usage.agent else "rewound" if usage.rewound else "main"
