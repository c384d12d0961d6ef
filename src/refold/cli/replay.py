"""`refold replay`: what recorded sessions would have cost and lost under each context manager."""

import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from refold.cli.common import (
    JobsOption,
    JsonOption,
    SinceOption,
    UntilOption,
    is_store,
    period_of,
    print_json,
)
from refold.errors import InvalidInput
from refold.figures import TimeRange, printable

if TYPE_CHECKING:
    from refold.replay.compare import Comparison, FileReport, Source

commands = typer.Typer()

_DEFAULT_TRIGGER = 50_000


class DialectName(StrEnum):
    anthropic = "anthropic"
    chat = "chat"
    responses = "responses"


@commands.command()
def replay(
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FILE]...", help="Transcripts, folders of them, or a refold store."),
    ] = None,
    ledger: Annotated[bool, typer.Option("--ledger", help="Replay the sessions of your own store.")] = False,
    scope: Annotated[
        str | None, typer.Option(help="Of a store: only this scope and those nested in it.")
    ] = None,
    since: SinceOption = None,
    until: UntilOption = None,
    model: Annotated[
        str | None,
        typer.Option(
            help="Whose prices and rules apply. Default: claude-sonnet-5, or for OpenAI gpt-6.2-sol."
        ),
    ] = None,
    compare: Annotated[
        bool,
        typer.Option("--compare", help="Add compaction at --trigger, clearing, and refold's other ways."),
    ] = False,
    trigger: Annotated[
        int | None,
        typer.Option(min=20_000, help="Tokens at which to compact. Implies --compare. Default: 50000."),
    ] = None,
    dialect: Annotated[DialectName, typer.Option(help="The API to replay in.")] = DialectName.anthropic,
    ceiling: Annotated[int | None, typer.Option(help="refold's largest window, in tokens.")] = None,
    fidelity: Annotated[
        float | None, typer.Option(help="From 0 (cheapest) to 1 (keeps most). Default: 0.5.")
    ] = None,
    # Not REFOLD_STORE: a replay must never add its sessions to someone's real store by accident.
    store: Annotated[
        str | None, typer.Option(help="Keep refold's log in this store. Default: a temporary one.")
    ] = None,
    jobs: JobsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Replay recorded sessions: the simulated bill and what stays in view, with and without refold."""
    from refold.cli import replay_report
    from refold.replay.compare import REFOLD, Comparison
    from refold.replay.player import DEFAULT_MODEL, DEFAULT_OPENAI_MODEL, check_settings
    from refold.store.location import default_location
    from refold.window.policy import Policy

    model = model or (DEFAULT_MODEL if dialect is DialectName.anthropic else DEFAULT_OPENAI_MODEL)
    check_settings(model, dialect.value)
    policy = Policy(
        ceiling=Policy.ceiling if ceiling is None else ceiling,
        fidelity=Policy.fidelity if fidelity is None else fidelity,
    )
    trigger = trigger or (_DEFAULT_TRIGGER if compare else None)
    paths = _sources(
        [*(files or ()), *([default_location()] if ledger else ())], scope, period_of(since, until), store
    )
    comparison = Comparison(store, policy, model, dialect.value, trigger)
    reports = _run(paths, comparison, jobs or os.cpu_count() or 1)
    if as_json:
        print_json(replay_report.as_json(reports, comparison))
    else:
        replay_report.print_tables(reports, comparison)
    if any(report.error or REFOLD in report.stopped for report in reports):
        raise typer.Exit(1)


def _sources(named: list[str], scope: str | None, period: TimeRange, kept_in: str | None) -> list["Source"]:
    from refold.memory.scopes import check_scope
    from refold.replay.stored import stored_sessions
    from refold.replay.transcripts import find_transcripts

    if not named:
        raise InvalidInput("name a transcript, a folder or a store, or give --ledger")
    stores = list(dict.fromkeys(filter(is_store, named)))
    if (scope or period.is_bounded) and not stores:
        raise InvalidInput("--scope, --since and --until choose among the sessions of a store")
    if kept_in and Path(kept_in).expanduser().resolve() in (Path(store).resolve() for store in stores):
        raise InvalidInput("--store would add simulated sessions to the store that is replayed; name another")
    found: list[Source] = [*find_transcripts(Path(name) for name in named if name not in stores)]
    for store in stores:
        found += stored_sessions(store, check_scope(scope) if scope else None, period)
    if not found:
        raise InvalidInput(
            "found no session of two calls or more"
            if stores
            else f"no .json or .jsonl file in {', '.join(named)}"
        )
    return found


def _run(paths: list["Source"], comparison: "Comparison", jobs: int) -> list["FileReport"]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from refold.replay.compare import compare_files

    reports = []
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    hidden = not sys.stderr.isatty()
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=hidden) as progress:
        running = compare_files(paths, comparison, jobs)
        for report in progress.track(running, total=len(paths), description="Replaying"):
            if report.error:
                print(f"refold: {printable(report.error)}", file=sys.stderr)
            reports.append(report)
    return reports
