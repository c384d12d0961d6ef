"""How `refold audit` shows its report in a terminal."""

import shutil
import textwrap
from collections.abc import Iterator, Sequence

import typer

from refold.figures import counted, dollars, moment, printable, tokens
from refold.reports.audit.report import KIND_NAMES, Report, amount, charged, day, name_of, payback, project_of
from refold.reports.audit.results import (
    KINDS,
    Attempt,
    Audit,
    AuditedSession,
    Charge,
    CompactionReport,
    ReplayedAudit,
)

_PROJECT_WIDTH = 14
_WIDTHS = (60, 100)
_MODELS, _COMPACTIONS, _ADVICE, _NOTICES, _NAMES = 4, 3, 3, 10, 30


class Screen:
    def __init__(self, report: Report, *, details: bool) -> None:
        self._report, self._details = report, details
        self._width = min(max(shutil.get_terminal_size().columns, _WIDTHS[0]), _WIDTHS[1])

    def lines(self) -> Iterator[str]:
        report = self._report
        sections = [self._bill(), self._groups(), self._compactions(), self._losses(), self._cache()]
        if self._details:
            sections += [
                self._sessions(),
                *(self._compaction(*pair) for pair in reversed(report.compactions)),
            ]
        if report.simulation:
            sections.append(self._simulation(report.simulation))
        sections.append(self._advice())
        for section in filter(None, map(list, sections)):
            yield from section
            yield ""
        more = "" if self._details else " More: --details, --html FILE, --replay."
        yield from map(_dim, self._wrapped(f"At API list prices; ~ is estimated.{more}"))

    def _bill(self) -> Iterator[str]:
        report, total = self._report, self._report.bill.total
        yield _title(f"Bill {charged(total, report.is_estimate)}", report.scope)
        priced = [part for part in report.parts if part[1].known_dollars is not None]
        yield from self._sum([f"{charged(charge, guess)} {name}" for name, charge, guess in priced])
        yield from self._models()
        if report.unpriced:
            models = ", ".join(_first(report.unpriced, _MODELS))
            yield from self._wrapped(
                f"Not priced: {tokens(total.unpriced_tokens)} tokens on {models} (see --prices)", "  "
            )
        if report.saving is not None:
            yield f"  Saved by refold, against the same sessions without it: {amount(report.saving, True)}"

    def _models(self) -> Iterator[str]:
        bill = self._report.bill
        models = list(bill.models.items())
        if len(models) > _MODELS and not self._details:
            shown, rest = models[: _MODELS - 1], models[_MODELS - 1 :]
            models = [*shown, (f"{len(rest)} other models", sum((charge for _, charge in rest), Charge()))]
        rows = [[name, *_amounts(charge)] for name, charge in models]
        if len(models) > 1:
            rows.append(["all", *_amounts(bill.total)])
        usage = bill.total.usage
        rows.append(["tokens", *(tokens(getattr(usage, kind)) for kind in KINDS), tokens(usage.total)])
        *lines, last = self._table(["", *KIND_NAMES.values(), "Total"], rows)
        yield from [*lines, _dim(last)]

    def _groups(self) -> Iterator[str]:
        if groups := self._report.groups:
            yield _title(f"By {self._report.grouping}", "")
            rows = [
                [
                    name,
                    f"{bill.total.calls:,}",
                    tokens(bill.total.usage.total),
                    charged(bill.total, bool(bill.estimated.dollars)),
                ]
                for name, bill in groups.items()
            ]
            yield from self._table(["", "Calls", "Tokens", "Bill"], rows)

    def _compactions(self) -> Iterator[str]:
        report, losses = self._report, self._report.losses
        if not losses.compactions:
            yield _title("No compactions", f"the largest window was {tokens(report.peak)} tokens")
            return
        folds = sum(each.is_fold for _, each in report.compactions)
        noun = "fold" if folds == losses.compactions else "compaction"
        facts = [f"cost {report.compaction_cost}"]
        if 0 < folds < losses.compactions:
            facts.insert(0, f"{folds:,} by refold")
        if losses.paid_back or losses.unpaid:
            facts.append(f"{losses.paid_back:,} paid back")
        if any(each.mid_step is not None for _, each in report.compactions):
            facts.append(f"{losses.mid_step:,} fired mid-step")
        yield _title(counted(losses.compactions, noun), ", ".join(facts))
        shown = report.compactions
        if not self._details and len(shown) > _COMPACTIONS + 2:
            shown = shown[:_COMPACTIONS]
        heading = "When" if len(shown) == losses.compactions else f"The latest {len(shown)}"
        rows = [
            [
                _when(each),
                f"{_size(each.tokens_before)} → {_size(each.tokens_after)}",
                {True: "yes", False: "no", None: "-"}[each.mid_step],
                amount(each.cost, each.estimated),
                payback(each),
                f"{each.calls_after:,} " + {True: "✓", False: "✗", None: " "}[each.paid_back],
            ]
            for _, each in shown
        ]
        yield from self._table([heading, "Window", "Mid-step", "Cost", "Payback", "Lasted"], rows)

    def _losses(self) -> Iterator[str]:
        report, losses = self._report, self._report.losses
        if not report.read_conversations:
            return
        if not losses.summaries:
            yield _title("Forgotten", "no summary is readable, so what they dropped is unknown")
        else:
            yield _title(
                "Forgotten", f"by {counted(losses.summaries, 'readable summary', 'readable summaries')}"
            )
            dropped = [each.dropped for _, each in report.compactions if each.dropped]
            dropped.sort(key=lambda each: not each.rules)
            sentence = next((f"“{each.sentences[0]}”" for each in dropped if each.sentences), "")
            failure = next((each.failures[0].call for each in dropped if each.failures), "")
            names = next((", ".join(each.names[:8]) for each in dropped if each.names), "")
            rows = [
                (f"{losses.sentences:,} of {losses.of_sentences:,}", "sentences you typed", sentence),
                (f"{losses.failures:,} of {losses.of_failures:,}", "failed attempts", failure),
                (f"{losses.names:,} of {losses.of_names:,}", "names needed again", names),
            ]
            rows = [row for row in rows if row[0] != "0 of 0"]
            width = max((len(count) for count, _, _ in rows), default=0)
            for count, what, example in rows:
                lead = f"  {count:>{width}} {what:<19}  "
                yield (lead + (example and _dim(_cut(example, self._width - len(lead))))).rstrip()
        if not losses.reread and not losses.repeated:
            return
        again = f" ({losses.failed_again:,} failed again)" if losses.failed_again else ""
        repeated = f"repeated {counted(losses.repeated, 'failed call')}{again}"
        yield from self._wrapped(
            f"Then the agent re-read {counted(losses.reread, 'file')} and {repeated}.", "  "
        )

    def _cache(self) -> Iterator[str]:
        waste, total = self._report.waste, self._report.all_waste
        if waste:
            yield _title("Cache misses", f"cost {charged(total)} in {counted(total.calls, 'call')}")
            yield from self._sum(
                [
                    f"{counted(each.calls, 'call') if each.known_dollars is None else charged(each)} {name}"
                    for name, each in waste
                ]
            )

    def _sessions(self) -> Iterator[str]:
        sessions = sorted(self._report.audit.sessions, key=lambda session: -session.total.dollars)
        yield _title("Sessions", "the dearest first")
        rows = [
            [
                name_of(session),
                _cut(project_of(session), _PROJECT_WIDTH),
                "" if session.started is None else day(session.started),
                f"{session.total.calls:,}",
                tokens(session.peak),
                charged(session.total),
            ]
            for session in sessions
        ]
        yield from self._table(["", "Project", "Began", "Calls", "Peak", "Bill"], rows)

    def _compaction(self, session: AuditedSession, each: CompactionReport) -> Iterator[str]:
        dropped = each.dropped
        names = _first(dropped.names, _NAMES) if dropped else []
        lists = {
            "Your sentences that it dropped": dropped.sentences if dropped else [],
            "Failed attempts that it dropped": list(map(_attempt, dropped.failures if dropped else ())),
            "Names that it dropped and that were needed again": [", ".join(names)],
            "Failed calls that were repeated": list(map(_attempt, each.repeated)),
            "Files that were read again": each.reread,
        }
        if any(map(any, lists.values())):
            yield _title(_when(each), f"after call {each.after_call:,} of {_one_line(name_of(session))}")
        for heading, items in lists.items():
            if any(items):
                yield f"  {heading}"
                for item in items:
                    yield from self._wrapped(item, "    - ")

    def _simulation(self, simulation: ReplayedAudit) -> Iterator[str]:
        if not simulation.sessions:
            yield _title("Under refold", "none of these logs holds a conversation to replay")
            return
        yield _title(
            "Under refold",
            f"{counted(simulation.sessions, 'session')}, simulated at {simulation.model} prices",
        )
        rows = [
            [
                name,
                dollars(each.dollars),
                _size(each.mean_window),
                _share(each.words_kept),
                _share(each.failures_kept),
            ]
            for name, each in simulation.managers.items()
        ]
        yield from self._table(["", "Bill", "Mean window", "Your words", "Failures"], rows)
        note = "The shares are of what stayed in view. Compaction's are worst cases: its summary is filler."
        yield from map(_dim, self._wrapped(note, "  "))

    def _advice(self) -> Iterator[str]:
        yield _title("What to do", "")
        for number, advice in enumerate(self._report.advice[: None if self._details else _ADVICE], 1):
            first, *rest = self._wrapped(f"{advice.headline} {advice.reason}", f"  {number}. ")
            yield from [first.replace(advice.headline, typer.style(advice.headline, bold=True)), *rest]

    def _sum(self, terms: list[str]) -> list[str]:
        """Terms joined by plus signs, none of them split between lines."""
        lines = [f"  {term}" for term in terms[:1]]
        for term in terms[1:]:
            if len(lines[-1]) + len(term) + 3 > self._width:
                lines.append(" ")
            lines[-1] += f" + {term}"
        return lines

    def _wrapped(self, text: str, lead: str = "") -> list[str]:
        indent = " " * len(lead)
        return textwrap.wrap(
            _one_line(text),
            self._width,
            initial_indent=lead,
            subsequent_indent=indent,
            break_on_hyphens=False,
        )

    def _table(self, header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
        """The first column is text, and gives way when there is little room."""
        widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
        widths[0] = min(widths[0], max(self._width - 2 - sum(width + 2 for width in widths[1:]), 12))
        lines = [
            "  ".join(
                ["", _cut(row[0], widths[0]).ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]
            ).rstrip()
            for row in (header, *rows)
        ]
        return [_dim(lines[0]), *lines[1:]]


def notices(audit: Audit, *, details: bool) -> Iterator[str]:
    """What was not read, or not all of it."""
    damaged = [session for session in audit.sessions if session.broken_lines]
    groups = (
        [f"skipped {each.path}: {each.reason}" for each in audit.skipped],
        [f"skipped {counted(each.broken_lines, 'broken line')} in {each.source}" for each in damaged],
        [f"skipped {path}: it holds no reply from a model" for path in audit.unanswered],
    )
    for group in groups:
        shown = group if details else group[:_NOTICES]
        yield from map(_one_line, shown)
        if len(shown) < len(group):
            yield f"and {len(group) - len(shown):,} more, which --details names"
    if audit.untimed:
        yield f"left out {counted(len(audit.untimed), 'file')} with no times, since days were asked for"
    if audit.copies:
        yield f"{counted(len(audit.copies), 'file')} held only responses that are counted in other files"


def _first(names: list[str], most: int) -> list[str]:
    return names if len(names) <= most else [*names[:most], f"and {len(names) - most:,} more"]


def _title(name: str, note: str) -> str:
    return f"{typer.style(name, bold=True, fg='cyan')}  {note}".rstrip()


def _dim(text: str) -> str:
    return typer.style(text, dim=True)


def _one_line(text: str) -> str:
    return printable(" ".join(text.split("\n"))).replace("\t", " ")


def _cut(text: str, width: int) -> str:
    line = _one_line(text)
    return line if len(line) <= width else line[: width - 1] + "…"


def _amounts(charge: Charge) -> list[str]:
    if charge.known_dollars is None:
        return [*"-" * len(KINDS), "unknown"]
    return [*(dollars(getattr(charge.dollars_by_kind, kind)) for kind in KINDS), charged(charge)]


def _attempt(attempt: Attempt) -> str:
    outcome = {True: " (failed again)", False: " (then worked)", None: ""}[attempt.failed_again]
    return f"{attempt.call} → {attempt.error}{outcome}"


def _when(compaction: CompactionReport) -> str:
    return f"after call {compaction.after_call:,}" if compaction.time is None else moment(compaction.time)


def _size(count: float | None) -> str:
    return "?" if count is None else tokens(count)


def _share(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"
