"""The audited sessions once more, simulated with and without refold."""

import os
from pathlib import Path

import msgspec

from refold.replay.compare import Comparison, compare_files, corpus_totals
from refold.reports.audit.files import Progress
from refold.reports.audit.findings import Audit
from refold.window.policy import Policy


class Simulated(msgspec.Struct):
    dollars: float
    mean_window: float | None
    words_kept: float | None
    failures_kept: float | None


class Simulation(msgspec.Struct):
    model: str
    sessions: int
    left_out: list[str]  # those that hold no conversation, or that a manager could not play to the end
    managers: dict[str, Simulated]


def simulate(audit: Audit, jobs: int | None, progress: Progress) -> Simulation:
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
    return Simulation(comparison.model, len(played), left_out, managers)
