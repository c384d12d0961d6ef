"""How `refold replay` shows its results."""

import os
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table

from refold.figures import counted, printable
from refold.replay.compare import REFOLD, UNIT, Comparison, FileReport, corpus_totals, relative_bill
from refold.replay.results import Totals

_COLUMNS = (
    "Bill",
    "Ratio",
    "Mean",
    "Peak",
    "Miss",
    "Re-read",
    "Words",
    "Failed",
    "Thread",
    "Fresh",
    "Closed",
)
_LEGEND = f"""\
The bill is simulated: recorded replies, a stand-in provider, {{model}} prices.
Bill      what was charged, plus a look-up for each call with a miss or a re-read
Ratio     the bill over what {UNIT} was charged, without look-ups
Mean/Peak the window, in tokens
Miss      calls that use an earlier name that has left the window
Re-read   calls that edit an earlier line that has left the window
Words     the user's typed turns that are still in the window
Failed    failed calls that are still in the window, with a line of their error
Thread    calls that still see the answer before the request in hand
Fresh     calls that still see the results of the last five replies
Closed    folds that came after a user's turn, a passing test or a commit
Summaries and notes are filler, so what they would have kept counts as lost."""


def as_json(reports: Sequence[FileReport], comparison: Comparison) -> dict[str, object]:
    files = [
        {
            "path": _name(report),
            "format": report.format,
            "calls": report.calls,
            "broken_lines": report.broken_lines,
            "managers": _scores(report.totals),
            "stopped": report.stopped,
        }
        for report in reports
        if not report.error
    ]
    return {
        "simulated": True,
        "model": comparison.model,
        "dialect": comparison.dialect,
        "files": files,
        "total": _scores(corpus_totals(reports)),
        "errors": [printable(report.error) for report in reports if report.error],
    }


def print_tables(reports: Sequence[FileReport], comparison: Comparison) -> None:
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    read = [report for report in reports if not report.error]
    for report in read:
        broken = f", {counted(report.broken_lines, 'broken line')} skipped" if report.broken_lines else ""
        console.print(
            f"{_name(report)} ({report.format}, {counted(report.calls, 'call')}{broken})", style="bold"
        )
        console.print(_table(report.totals))
        for name, totals in report.totals.items():
            if name in report.stopped:
                console.print(f"{name} stopped early: {printable(report.stopped[name])}")
            elif totals.refusals:
                console.print(f"{name} recovered from {counted(totals.refusals, 'refused request')}")
        console.print()
    if len(read) > 1:
        calls = sum(report.calls for report in read)
        console.print(f"Total ({len(read):,} files, {counted(calls, 'call')})", style="bold")
        console.print(_table(corpus_totals(read)))
        console.print()
    if read:
        console.print(_LEGEND.format(model=printable(comparison.model)))


def _scores(managers: dict[str, Totals]) -> dict[str, object]:
    return {
        name: {
            "calls": totals.calls,
            "unplayed": totals.unplayed,
            "refusals": totals.refusals,
            "charged": totals.charged,
            "lookups": totals.lookups,
            "bill": totals.bill,
            "ratio": relative_bill(managers, name),
            "mean_window": totals.mean_window,
            "peak_window": totals.peak_window,
            "miss": totals.miss,
            "reread": totals.reread,
            "words": totals.words,
            "failures": totals.failures,
            "thread": totals.thread,
            "fresh": totals.fresh,
            "folds": totals.folds,
            "closed": totals.closed,
        }
        for name, totals in managers.items()
    }


def _table(managers: dict[str, Totals]) -> Table:
    table = Table("", box=None, pad_edge=False, padding=(0, 0, 0, 1), header_style="none")
    for column in _COLUMNS:
        table.add_column(column, justify="right", no_wrap=True)
    for name, totals in managers.items():
        ratio = relative_bill(managers, name)
        shares = (
            totals.miss,
            totals.reread,
            totals.words,
            totals.failures,
            totals.thread,
            totals.fresh,
            totals.closed,
        )
        table.add_row(
            f"{name} (stopped)" if totals.unplayed else name,
            f"${totals.bill:,.2f}" if totals.bill >= 0.1 else f"${totals.bill:.4f}",
            "-" if ratio is None else f"{ratio:.2f}",
            *(f"{size / 1000:,.0f}k" if size else "-" for size in (totals.mean_window, totals.peak_window)),
            *map(_percent, shares),
            style="bold" if name == REFOLD else None,
        )
    return table


def _percent(share: float | None) -> str:
    return "-" if share is None else "100%" if share == 1 else f"{share:.1%}"


def _name(report: FileReport) -> str:
    return printable(os.fspath(report.path))
