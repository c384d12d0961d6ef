"""`refold report`: what refold has done to the bill and to the work, on one's own traffic."""

from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from refold.cli.common import JsonOption, SinceOption, StoreOption, UntilOption, period_of, print_json

if TYPE_CHECKING:
    from refold.reports.holdout import HoldoutReport

commands = typer.Typer()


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
        typer.echo("\n".join(_lines(found)))


def _lines(found: "HoldoutReport") -> Iterator[str]:
    from refold.reports import holdout_words as words

    yield from [*words.totals(found.overall), "", *words.arms(found)]
    if found.holdout:
        rows = [words.HEADINGS, *words.rows(found)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        yield ""
        for name, *cells in rows:
            yield "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
        yield from ["", *words.verdicts(found)]
