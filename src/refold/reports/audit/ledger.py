"""Auditing refold's own ledger. A fold drops nothing for good, so there are no losses to find."""

from collections.abc import Collection
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from refold.figures import TimeRange
from refold.hosts.logs.usage import Boundary, RecordedUsage, UsageLog
from refold.hosts.requests import session_in
from refold.memory.masking import masked_title
from refold.reports import session_reports
from refold.reports.audit.results import AuditedSession, CompactionReport
from refold.reports.audit.tally import AuditOptions, Tally
from refold.reports.session_reports import CallSummary, SessionReport
from refold.store import sessions as stored
from refold.store.database import Database
from refold.store.ledger import PassRow

_BEFORE_THE_FOLD = ("note", "compaction")


def audit_ledger(
    store: str | None, asked: AuditOptions, counted: Collection[str | None]
) -> list[AuditedSession]:
    """Without the sessions whose labels are among those `counted` from their hosts' logs."""
    tally, sessions = Tally(asked), []
    with closing(session_reports.existing_store(store)) as database:
        for report in reversed(session_reports.sessions(database, limit=None)):
            if report.label and session_in(report.label) in counted:
                continue
            calls = session_reports.calls(database, report.id)
            if session := tally.add(_log(report, calls)):
                session.saving = _saving(report, calls, asked.period)
                session.simulated = report.simulated
                _describe_folds(session, calls)
                sessions.append(session)
    return sessions


class ManagedSessions:
    """What a store knows of the sessions in the hosts' logs, which show a fold only as a cache miss."""

    def __init__(self, database: Database, period: TimeRange) -> None:
        self._database, self._period = database, period
        self._ids: dict[str | None, list[str]] = {}
        with database.read() as connection:
            for label, id_ in stored.labelled(connection):
                self._ids.setdefault(session_in(label), []).append(id_)
        self._calls: dict[str, list[CallSummary]] = {}
        self._credited: set[str | None] = set()

    def fill_in(self, log: UsageLog) -> None:
        """Add the folds and hidden passes. A call is found by the counts of its last, which the host logs."""
        unseen: dict[tuple[int, int, int], list[list[RecordedUsage | Boundary]]] = {}
        for call in self._calls_of(log.label):
            if len(own := _events(call)) > 1 and isinstance(last := own.pop(), RecordedUsage):
                unseen.setdefault(_counts(last), []).append(own)
        events, log.events = log.events, []
        for event in events:
            if unseen and isinstance(event, RecordedUsage) and (alike := unseen.get(_counts(event))):
                log.events += (replace(each, agent=event.agent) for each in alike.pop(0))
            log.events.append(event)

    def complete(self, session: AuditedSession) -> None:
        _describe_folds(session, self._calls_of(session.label))
        if not session.subagent and session.label not in self._credited:  # subagents share a label
            self._credited.add(session.label)
            savings = [
                _saving(session_reports.session(self._database, id_), self._calls[id_], self._period)
                for id_ in dict.fromkeys(self._ids.get(session.label, ()))
            ]
            known = [saving for saving in savings if saving is not None]
            session.saving = sum(known) if known else None

    def _calls_of(self, label: str | None) -> list[CallSummary]:
        ids = dict.fromkeys(self._ids.get(label, ()))
        if ids:  # only the latest label's are kept
            self._calls = {
                id_: self._calls.get(id_) or session_reports.calls(self._database, id_) for id_ in ids
            }
        return [call for id_ in ids for call in self._calls[id_]]


def _counts(usage: RecordedUsage) -> tuple[int, int, int]:
    return usage.prompt, usage.cache_read, usage.input


def _saving(report: SessionReport, calls: list[CallSummary], period: TimeRange) -> float | None:
    if report.shadow or report.held_out or report.saving is None:
        return None
    return report.saving - sum(call.decision.saved or 0.0 for call in calls if not period.holds(call.at))


def _describe_folds(session: AuditedSession, calls: list[CallSummary]) -> None:
    folds = {call.id: call for call in calls if _folded(call)}
    for compaction in session.compactions:
        if compaction.id in folds:
            _as_decided(compaction, folds[compaction.id])


def _folded(call: CallSummary) -> bool:
    return call.decision.fold and not call.decision.shadow


def _log(report: SessionReport, calls: list[CallSummary]) -> UsageLog:
    log = UsageLog(Path(report.id), "refold", has_history=False, prompt=masked_title(report.title))
    log.label, log.project = report.label, report.scope or None
    log.events = [event for call in calls for event in _events(call)]
    return log


def _events(call: CallSummary) -> list[RecordedUsage | Boundary]:
    rows = [row for row in call.passes if row.kind != "refused"]
    passes = [replace(recorded_usage(row), id=f"{call.id}/{number}") for number, row in enumerate(rows)]
    first, folds = [each for each in passes if each.kind in _BEFORE_THE_FOLD], []
    if _folded(call):
        folds.append(Boundary(call.id, call.at, call.decision.size, prompt="logged"))
    elif first:
        folds.append(Boundary(call.id, call.at, first[0].prompt, trigger="provider", prompt="logged"))
    return [*first, *folds, *(each for each in passes if each.kind not in _BEFORE_THE_FOLD)]


def recorded_usage(row: PassRow) -> RecordedUsage:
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
    decision, compaction.is_fold = call.decision, True
    compaction.trigger, compaction.mid_step = decision.reason, decision.moment != "closed"
    compaction.payback_calls, compaction.paid_back = decision.payback, call.paid_back
    if decision.priced:
        compaction.cost, compaction.saving_per_call = decision.price, decision.saving
        compaction.estimated = True
