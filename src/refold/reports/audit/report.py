"""An audit with its totals and advice, and the words that every form of it shares."""

import math
import re
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

import msgspec

from refold.figures import counted, dollars
from refold.hosts.logs.folders import COMPRESSED, encodable
from refold.reports.audit.advice import Advice, advise
from refold.reports.audit.results import (
    ESTIMATED,
    Audit,
    AuditedSession,
    Bill,
    Cause,
    Charge,
    CompactionReport,
    CompactionTotals,
    Grouping,
    Part,
    ReplayedAudit,
    Waste,
    bill_of,
    bills_by,
    losses_of,
)

KIND_NAMES = {"input": "Input", "cache_read": "Cache read", "cache_write": "Cache write", "output": "Output"}
_PART_NAMES: dict[Part, str] = {
    "main": "top-level usage",
    "subagents": "subagents",
    "rewound": "rewound branches",
    "hidden": "passes below the top level",
    "compaction_passes": "compaction passes",
    "subagent_calls": "unlogged subagent calls",
    "output": "unlogged output",
    "unlogged": "calls logged without usage",
}
_CAUSE_NAMES: dict[Cause, str] = {
    "expired": "after a pause let it expire",
    "broken": "after a broken prefix",
    "trimmed": "after the history was cleared or folded",
    "untimed": "at times that are not logged",
    "uncached": "with caching off",
}


@dataclass
class Report:
    audit: Audit
    simulation: ReplayedAudit | None = None
    grouping: Grouping | None = None

    @cached_property
    def groups(self) -> dict[str, Bill]:
        return bills_by(self.grouping, self.audit.sessions) if self.grouping else {}

    @cached_property
    def bill(self) -> Bill:
        return bill_of(self.audit.sessions)

    @cached_property
    def losses(self) -> CompactionTotals:
        return losses_of(self.audit)

    @cached_property
    def advice(self) -> list[Advice]:
        return advise(self.audit, self.bill, self.losses)

    @property
    def scope(self) -> str:
        sessions = self.audit.sessions
        times = [
            time for session in sessions for time in (session.started, session.ended) if time is not None
        ]
        days = dict.fromkeys(map(day, (min(times), max(times)))) if times else ()
        counts = [counted(len(sessions), "session"), counted(self.bill.total.calls, "call")]
        if simulated := sum(session.simulated for session in sessions):
            counts[0] += f" ({simulated:,} simulated)"
        return ", ".join(filter(None, [*counts, " to ".join(days)]))

    @property
    def parts(self) -> list[tuple[str, Charge, bool]]:
        """What the bill is made of: a name, a charge, and whether it is an estimate."""
        found = self.bill.parts
        return [(name, found[part], part in ESTIMATED) for part, name in _PART_NAMES.items() if part in found]

    @property
    def waste(self) -> list[tuple[str, Waste]]:
        found = self.bill.waste
        return [(name, found[cause]) for cause, name in _CAUSE_NAMES.items() if cause in found]

    @property
    def all_waste(self) -> Waste:
        return sum(self.bill.waste.values(), Waste())

    @property
    def compaction_cost(self) -> str:
        losses = self.losses
        known = None if losses.unpriced == losses.compactions else losses.cost
        return amount(known, losses.estimated, is_partial=bool(losses.unpriced))

    @property
    def unpriced(self) -> list[str]:
        return [model for model, charge in self.bill.models.items() if charge.unpriced_tokens]

    @property
    def is_estimate(self) -> bool:
        return self.bill.estimated.dollars > 0

    @property
    def peak(self) -> int:
        return max(session.peak for session in self.audit.sessions)

    @property
    def read_conversations(self) -> bool:
        """Whether the conversation around any compaction was there to be read. A fold loses nothing."""
        return any(
            session.has_history and each.mid_step is not None and not each.is_fold
            for session, each in self.compactions
        )

    @property
    def saving(self) -> float | None:
        """refold's own estimate of what it saved in the sessions that it managed."""
        savings = [session.saving for session in self.audit.sessions if session.saving is not None]
        return sum(savings) if savings else None

    @cached_property
    def compactions(self) -> list[tuple[AuditedSession, CompactionReport]]:
        """The latest first."""
        return sorted(self.audit.compactions(), key=lambda pair: pair[1].time or 0)[::-1]

    def as_json(self) -> dict[str, object]:
        audit = self.audit
        return {
            "total": _bill_json(self.bill),
            "groups": [{self.grouping: name, **_charges_json(bill)} for name, bill in self.groups.items()],
            "losses": self.losses if audit.with_losses else None,
            "recommendations": self.advice,
            "under_refold": self.simulation,
            "sessions": list(map(_session_json, audit.sessions)),
            "skipped": [{"path": encodable(each.path), "reason": each.reason} for each in audit.skipped],
            "copies": list(map(encodable, audit.copies)),
            "unanswered": list(map(encodable, audit.unanswered)),
            "untimed": list(map(encodable, audit.untimed)),
        }


def day(at: float) -> str:
    time = datetime.fromtimestamp(at)
    return f"{time.day} {time:%b %Y}"


def name_of(session: AuditedSession) -> str:
    """What the user typed first, or else the name of the file."""
    name = Path(session.source).name.removesuffix(COMPRESSED).removesuffix(".jsonl").removesuffix(".json")
    return session.prompt or name


def project_of(session: AuditedSession) -> str:
    return re.split(r"[/\\]", (session.project or "").rstrip("/\\"))[-1]


def amount(value: float | None, estimated: bool = False, *, is_partial: bool = False) -> str:
    """A plus sign says that something more has no price."""
    return dollars(value) if value is None else f"{'~' * estimated}{dollars(value)}{'+' * is_partial}"


def charged(charge: Charge | Waste, estimated: bool = False) -> str:
    return amount(charge.known_dollars, estimated, is_partial=bool(charge.unpriced_tokens))


def payback(compaction: CompactionReport) -> str:
    if compaction.paid_back is None and compaction.payback_calls is None:
        return "unknown"
    return (
        "never" if compaction.payback_calls is None else counted(math.ceil(compaction.payback_calls), "call")
    )


def _session_json(session: AuditedSession) -> dict[str, object]:
    return {
        "source": encodable(session.source),
        "format": session.format,
        "subagent": session.subagent,
        "project": session.project,
        "prompt": session.prompt,
        "started": session.started,
        "ended": session.ended,
        "peak_window": session.peak,
        **_bill_json(bill_of([session])),
        "saving": session.saving,
        "compactions": session.compactions,
        "broken_lines": session.broken_lines,
    }


def _bill_json(bill: Bill) -> dict[str, object]:
    wasted = {cause: bill.waste.get(cause, Waste()) for cause in _CAUSE_NAMES}
    cache = {
        cause: msgspec.structs.asdict(each) | {"dollars": each.known_dollars}
        for cause, each in wasted.items()
    }
    return {**_charges_json(bill), "cache": cache}


def _charges_json(bill: Bill) -> dict[str, object]:
    return {
        "calls": bill.total.calls,
        "usage": bill.logged.usage,
        "dollars": bill.total.known_dollars,
        "unpriced_tokens": bill.total.unpriced_tokens,
        "logged": _charge_json(bill.logged),
        "estimated": _charge_json(bill.estimated),
        "top_level": _charge_json(bill.top_level),
        "models": {model: _charge_json(charge) for model, charge in bill.models.items()},
        "parts": {
            part: _charge_json(charge) | {"estimated": part in ESTIMATED}
            for part, charge in bill.parts.items()
        },
    }


def _charge_json(charge: Charge) -> dict[str, object]:
    unknown = {"dollars": None, "dollars_by_kind": None} if charge.known_dollars is None else {}
    return msgspec.structs.asdict(charge) | unknown
