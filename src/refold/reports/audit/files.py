"""Auditing files: first the bill of all, then the conversation of those that were compacted."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from refold.billing.prices import Catalog
from refold.errors import InvalidInput
from refold.hosts.logs.folders import LogFiles, exact_copies, subagent_ids
from refold.hosts.logs.transcript import NoReply, Transcript
from refold.hosts.logs.usage import UsageLog
from refold.reports.audit.results import Aftermath, Audit, AuditedSession, Skipped
from refold.reports.audit.tally import Tally
from refold.reports.audit.workers import Workers

Progress = Callable[[str, int, int], None]  # what is being done, how much of it is done, and of how much


def audit_files(
    found: LogFiles,
    read_usage: Callable[[Path], UsageLog],
    read_transcript: Callable[[Path], Transcript],
    catalog: Catalog | None = None,
    *,
    losses: bool = True,
    windows: bool = False,
    jobs: int | None = None,
    progress: Progress = lambda *_: None,
) -> Audit:
    audit = Audit(with_losses=losses)
    # Where files overlap, the largest has the whole history and the final counts, so it is billed.
    sizes = dict(sorted(found.files.items(), key=lambda item: (-item[1], item[0])))
    copies = exact_copies({path: size for path, size in sizes.items() if size})
    audit.copies = sorted(map(str, copies))
    sizes = {path: size for path, size in sizes.items() if path not in copies}
    tally = Tally(catalog or Catalog(), subagent_ids(found.files), windows=windows)
    compacted: dict[Path, AuditedSession] = {}
    done, total = 0, sum(sizes.values())
    with Workers(total, jobs) as workers:
        for path, log in workers.map(read_usage, sizes):
            done += sizes[path]
            progress("Adding up", done, total)
            if isinstance(log, NoReply):
                audit.unanswered.append(str(path))
            elif isinstance(log, InvalidInput):
                audit.skipped.append(Skipped(str(path), str(log)))
            elif session := tally.add(log):
                audit.sessions.append(session)
                if losses and session.compactions and session.has_history:
                    compacted[path] = session
            else:
                audit.copies.append(str(path))
        tally.finish()
        results = workers.map(
            partial(_read_aftermaths, read_transcript), {path: sizes[path] for path in compacted}
        )
        for done, (path, aftermaths) in enumerate(results, 1):
            progress("Reading summaries", done, len(compacted))
            if not isinstance(aftermaths, InvalidInput):  # its bill stands without its conversation
                _attach(compacted[path], aftermaths)
    audit.sessions.sort(key=lambda session: (session.started or 0, session.source))
    audit.skipped.sort(key=lambda skipped: skipped.path)
    audit.skipped += [Skipped(str(path), reason) for path, reason in found.passed_over.items()]
    return audit


def _read_aftermaths(read: Callable[[Path], Transcript], path: Path) -> list[tuple[str | None, Aftermath]]:
    from refold.reports.audit.losses import aftermaths

    return aftermaths(read(path))


def _attach(session: AuditedSession, aftermaths: list[tuple[str | None, Aftermath]]) -> None:
    """A compaction on a rewound branch, or in a subagent, has none."""
    for report in session.compactions:
        index = next((index for index, (key, _) in enumerate(aftermaths) if key == report.id), None)
        if index is not None:
            _, after = aftermaths.pop(index)
            report.mid_step, report.dropped = after.mid_step, after.dropped
            report.repeated, report.reread = after.repeated, after.reread
