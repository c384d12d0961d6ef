"""The audited sessions once more, simulated with and without refold."""

import os
from pathlib import Path

from refold.replay.compare import Comparison, compare_files, corpus_totals
from refold.reports.audit.files import Progress
from refold.reports.audit.results import Audit, ReplayedAudit, Simulated
from refold.window.policy import Policy


def simulate(audit: Audit, jobs: int | None, progress: Progress) -> ReplayedAudit:
    comparison = Comparison(None, Policy())
    paths = [Path(session.source) for session in audit.sessions if session.has_history]
    played = []
    for done, report in enumerate(compare_files(paths, comparison, jobs or os.cpu_count() or 1), 1):
        progress("Replaying", done, len(paths))
        if not report.error and not report.stopped:
            played.append(report)
    sources = {str(report.path) for report in played}
    managers = {
        name: Simulated(totals.bill, totals.mean_window, totals.words, totals.failures)
        for name, totals in corpus_totals(played).items()
    }
    left_out = [session.source for session in audit.sessions if session.source not in sources]
    return ReplayedAudit(comparison.model, len(played), left_out, managers)
