"""`refold report`: what refold has done to the bill and to the work, on one's own traffic."""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from refold.cli.common import JsonOption, SinceOption, StoreOption, UntilOption, period_of, print_json
from refold.figures import counted, dollars

if TYPE_CHECKING:
    from refold.reports.holdout import Effect, HoldoutReport, Overall

commands = typer.Typer()

_NAMES = {"cost": "Cost", "calls": "Calls", "repeated_calls": "Repeated calls", "outcome": "Outcome"}


@commands.command()
def report(
    store: StoreOption = None,
    scope: Annotated[str | None, typer.Option(help="Only this scope and those nested in it.")] = None,
    since: SinceOption = None,
    until: UntilOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare the sessions that refold managed with those that were held out."""
    from refold.memory.scopes import check_scope
    from refold.reports import holdout
    from refold.reports.session_reports import existing_store

    period = period_of(since, until)
    with closing(existing_store(store)) as database:
        found = holdout.report(database, check_scope(scope) if scope else None, period)
    if as_json:
        print_json(found)
    else:
        typer.echo("\n".join([*_overall(found.overall), "", *_comparison(found, holdout.FEWEST)]))


def _overall(overall: "Overall") -> Iterator[str]:
    priced = overall.sessions - overall.unpriced
    unpriced = f", and {overall.unpriced:,} with no known price" if overall.unpriced else ""
    if not priced:
        yield f"{counted(overall.sessions, 'session')}{', with no known price' * bool(overall.sessions)}."
        return
    yield f"{counted(priced, 'session')} cost {dollars(overall.dollars)}{unpriced}."
    if overall.saving or overall.shadow_saving is None:
        outcome = "saving" if overall.saving >= 0 else "extra cost"
        yield f"Estimated {outcome}: {dollars(abs(overall.saving))}."
    if overall.dearer:
        dearer = counted(overall.dearer, "session")
        yield f"{dearer} cost more than without refold, by {dollars(overall.extra_cost)} in all."
    if overall.shadow_saving is not None:
        yield f"Estimated saving in shadow mode, had refold been on: {dollars(overall.shadow_saving)}."


def _comparison(found: "HoldoutReport", fewest: int) -> Iterator[str]:
    if not found.holdout:
        yield "No session was held out, so there is nothing to compare."
        yield "Start with --holdout 0.1, or Policy(holdout=0.1)."
        return
    managed, held_out = found.effects["calls"].managed.sessions, found.effects["calls"].held_out.sessions
    yield f"{managed:,} managed and {held_out:,} held out, at a share of {found.holdout:g}."
    if found.left_out:
        yield f"Not compared: {counted(found.left_out, 'session')} from another share, or from none."
    rows = [("A session's mean", "Managed", "Held out", "Difference", "95% interval")]
    rows += (_row(measure, effect) for measure, effect in found.effects.items())
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield ""
    for name, *cells in rows:
        yield "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
    yield ""
    for measure, effect in found.effects.items():
        yield f"{_NAMES[measure]}: {_verdict(measure, effect, fewest)}"


def _row(measure: str, effect: "Effect") -> tuple[str, str, str, str, str]:
    show: Callable[[float], str] = (lambda x: dollars(x, 4)) if measure == "cost" else "{:.2f}".format
    managed, held_out, difference = (
        "" if value is None else show(value)
        for value in (effect.managed.mean, effect.held_out.mean, effect.difference)
    )
    return _NAMES[measure], managed, held_out, difference, " to ".join(map(show, effect.interval or ()))


def _verdict(measure: str, effect: "Effect", fewest: int) -> str:
    if effect.interval is None:
        having = {"cost": " with a price", "outcome": " with an outcome"}.get(measure, "")
        counts = f"{effect.managed.sessions:,} and {effect.held_out.sessions:,}"
        return f"too little data. Each arm needs {fewest} sessions{having}, and they have {counts}."
    if effect.verdict == "no clear difference":
        low, high = effect.interval
        leans = " yet. With four measures, chance could explain one such interval."
        return f"no clear difference{'.' if low <= 0 <= high else leans}"
    share = (
        f", by about {abs(effect.difference / effect.held_out.mean):.0%}"
        if effect.difference and effect.held_out.mean
        else ""
    )
    return f"{effect.verdict} with refold{share}."
