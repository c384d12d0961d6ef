"""Auditing files: first the bill of all, then the conversation of those that were compacted."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from refold.errors import InvalidInput
from refold.hosts.logs.folders import LogFiles, encodable, exact_copies, subagent_ids
from refold.hosts.logs.transcript import NoReply, Transcript
from refold.hosts.logs.usage import Boundary, UsageLog
from refold.reports.audit.read_before import ReadBefore
from refold.reports.audit.results import Aftermath, Audit, AuditedSession, Skipped
from refold.reports.audit.tally import AuditOptions, Tally

if TYPE_CHECKING:
    from refold.reports.audit.ledger import ManagedSessions

Progress = Callable[[str, int, int], None]  # what is being done, how much of it is done, and of how much
_Aftermaths = list[tuple[str | None, Aftermath]]

_WORTH_KEEPING = 16_000_000  # bytes of logs


def audit_files(
    found: LogFiles,
    read_usage: Callable[[Path], UsageLog],
    read_transcript: Callable[[Path], Transcript],
    asked: AuditOptions,
    *,
    managed: "ManagedSessions | None" = None,
    cache: Path | None = None,
    jobs: int | None = None,
    progress: Progress = lambda *_: None,
) -> Audit:
    # Where files overlap, the largest has the whole history and the final counts, so it is billed.
    sizes = dict(sorted(found.files.items(), key=lambda item: (-item[1], item[0])))
    copies = exact_copies({path: size for path, size in sizes.items() if size})
    sizes = {path: size for path, size in sizes.items() if path not in copies}
    logs = _Logs(Tally(asked, subagent_ids(found.files)), asked, managed)
    audit = logs.audit
    audit.copies = sorted(map(str, copies))
    done, total = 0, sum(sizes.values())
    cache = cache if cache and (total >= _WORTH_KEEPING or cache.is_dir()) else None
    usages = ReadBefore(cache and cache / "usage", partial(_read_titled, read_usage), UsageLog)
    for path, log in usages.map(sizes, jobs):
        done += sizes[path]
        progress("Adding up", done, total)
        logs.add(path, log)
    logs.finish()
    compacted = logs.compacted if asked.losses else {}
    losses = ReadBefore(cache and cache / "losses", partial(_read_aftermaths, read_transcript), _Aftermaths)
    for done, (path, aftermaths) in enumerate(losses.map({path: sizes[path] for path in compacted}, jobs), 1):
        progress("Reading summaries", done, len(compacted))
        if not isinstance(aftermaths, InvalidInput):  # its bill stands without its conversation
            _attach(compacted[path], aftermaths)
    audit.sessions.sort(key=lambda session: (session.started or 0, session.source))
    audit.skipped.sort(key=lambda skipped: skipped.path)
    audit.skipped += [Skipped(str(path), reason) for path, reason in found.passed_over.items()]
    return audit


class _Logs:
    """Tallies logs as they come, but a fork after what it was forked from, which has the true times."""

    def __init__(self, tally: Tally, asked: AuditOptions, managed: "ManagedSessions | None") -> None:
        self._tally, self._period, self._managed = tally, asked.period, managed
        self.audit = Audit(with_losses=asked.losses)
        self.compacted: dict[Path, AuditedSession] = {}
        self._forks: list[UsageLog] = []
        self._folders: dict[str | None, str] = {}  # by the host's name for a project

    def add(self, path: Path, log: UsageLog | InvalidInput) -> None:
        if isinstance(log, NoReply):
            self.audit.unanswered.append(str(path))
        elif isinstance(log, InvalidInput):
            self.audit.skipped.append(Skipped(str(path), str(log)))
        elif log.parent:
            self._forks.append(replace(log, path=path))  # as it was named this time
        else:
            self._count(replace(log, path=path), log.label)

    def finish(self) -> None:
        parents = {log.label: log.parent for log in self._forks}

        def lineage(log: UsageLog) -> list[str | None]:
            labels = {log.label: None}
            while (parent := parents.get(next(reversed(labels)))) and parent not in labels:
                labels[parent] = None
            return list(labels)

        for labels, log in sorted(
            ((lineage(log), log) for log in self._forks), key=lambda pair: len(pair[0])
        ):
            self._count(log, labels[-1])
        self._tally.finish()
        for session in self.audit.sessions:
            session.project = self._folders.get(session.project, session.project)

    def _count(self, log: UsageLog, root: str | None) -> None:
        if log.project and log.folder:
            self._folders[log.project] = log.folder
        has_summaries = any(isinstance(event, Boundary) for event in log.events)
        if self._managed:
            self._managed.fill_in(log)
        if session := self._tally.add(log, root if log.ids_are_relative else None):
            self.audit.sessions.append(session)
            if self._managed:
                self._managed.complete(session)
            if has_summaries and session.compactions and session.has_history:
                self.compacted[log.path] = session
        elif any(self._period.holds(event.time) for event in log.events):
            self.audit.copies.append(str(log.path))
        elif all(event.time is None for event in log.events):
            self.audit.untimed.append(str(log.path))


def _read_titled(read: Callable[[Path], UsageLog], path: Path) -> UsageLog:
    from refold.memory.masking import masked_title

    log = read(path)
    log.prompt, log.project = masked_title(log.prompt), log.project and encodable(log.project)
    return log


def _read_aftermaths(read: Callable[[Path], Transcript], path: Path) -> _Aftermaths:
    from refold.reports.audit.losses import aftermaths

    return aftermaths(read(path))


def _attach(session: AuditedSession, aftermaths: _Aftermaths) -> None:
    """A compaction on a rewound branch, or in a subagent, has none."""
    for report in session.compactions:
        index = next((index for index, (key, _) in enumerate(aftermaths) if key == report.id), None)
        if index is not None:
            _, after = aftermaths.pop(index)
            report.mid_step, report.dropped = after.mid_step, after.dropped
            report.repeated, report.reread = after.repeated, after.reread
