"""Auditing refold's own ledger. A fold drops nothing for good, so there are no losses to find."""

from contextlib import closing
from pathlib import Path

from refold.billing.prices import Catalog
from refold.hosts.logs.usage import Boundary, RecordedUsage, UsageLog
from refold.reports import session_reports
from refold.reports.audit.results import AuditedSession, CompactionReport
from refold.reports.audit.tally import Tally
from refold.reports.session_reports import CallSummary, SessionReport
from refold.store.ledger import PassRow

_BEFORE_THE_FOLD = ("note", "compaction")


def audit_ledger(
    store: str | None, catalog: Catalog | None = None, *, windows: bool = False
) -> list[AuditedSession]:
    tally = Tally(catalog or Catalog(), windows=windows)
    sessions = []
    with closing(session_reports.existing_store(store)) as database:
        for report in reversed(session_reports.sessions(database, limit=None)):
            calls = session_reports.calls(database, report.id)
            if session := tally.add(_log(report, calls)):
                session.saving = None if report.shadow else report.saving
                folds = {call.id: call for call in calls if _folded(call)}
                for compaction in session.compactions:
                    if compaction.id in folds:
                        _as_decided(compaction, folds[compaction.id])
                sessions.append(session)
    return sessions


def _folded(call: CallSummary) -> bool:
    return call.decision.fold and not call.decision.shadow


def _log(report: SessionReport, calls: list[CallSummary]) -> UsageLog:
    log = UsageLog(Path(report.id), "refold", has_history=False)
    for call in calls:
        first = [row for row in call.passes if row.kind in _BEFORE_THE_FOLD]
        log.events += map(_usage, first)
        if _folded(call):
            log.events.append(Boundary(call.id, call.at, call.decision.size, prompt="logged"))
        elif first:
            before = _usage(first[0]).prompt
            log.events.append(Boundary(call.id, call.at, before, trigger="provider", prompt="logged"))
        log.events += (_usage(row) for row in call.passes if row.kind not in (*_BEFORE_THE_FOLD, "refused"))
    return log


def _usage(row: PassRow) -> RecordedUsage:
    tokens = (
        row.input,
        row.cache_read,
        row.cache_write + row.cache_write_long,
        row.output,
        row.cache_write_long,
    )
    kind = "message" if row.kind == "fallback_message" else row.kind
    return RecordedUsage(None, row.model, row.at, *tokens, kind=kind, dollars=row.dollars)


def _as_decided(compaction: CompactionReport, call: CallSummary) -> None:
    """The figures that the inspector shows too."""
    decision = call.decision
    compaction.trigger, compaction.mid_step = decision.reason, decision.moment != "closed"
    compaction.payback_calls, compaction.paid_back = decision.payback, call.paid_back
    if decision.priced:
        compaction.cost, compaction.saving_per_call = decision.price, decision.saving
        compaction.estimated = True
