"""`refold audit`: what past sessions cost, and what their compactions dropped."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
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
from refold.cli.progress import progress_bar
from refold.errors import InvalidInput, StoreError
from refold.figures import TimeRange, printable
from refold.hosts.registry import LOG_FOLDERS, listed

if TYPE_CHECKING:
    from refold.billing.prices import Catalog
    from refold.hosts.logs.folders import LogFiles
    from refold.reports.audit.ledger import ManagedSessions

commands = typer.Typer()


class GroupName(StrEnum):
    project = "project"
    day = "day"
    model = "model"


@commands.command()
def audit(
    paths: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[PATH]...",
            help="Transcripts, logs of responses, folders of them, or a refold store. "
            f"Default: the folders of {listed(LOG_FOLDERS, 'and')}.",
        ),
    ] = None,
    since: SinceOption = None,
    until: UntilOption = None,
    by: Annotated[GroupName | None, typer.Option(help="Also split the bill.")] = None,
    details: Annotated[
        bool, typer.Option("--details", help="List every session and compaction, and all that was dropped.")
    ] = False,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write a self-contained report with charts.")
    ] = None,
    replay: Annotated[
        bool, typer.Option("--replay", help="Also simulate the same sessions under refold. Takes longer.")
    ] = False,
    totals: Annotated[
        bool, typer.Option("--totals", help="Only the money: do not read the summaries.")
    ] = False,
    ledger: Annotated[bool, typer.Option("--ledger", help="Audit the ledger of refold's own store.")] = False,
    # Not REFOLD_STORE: whoever sets that for their proxy still wants the hosts' folders by default.
    store: Annotated[
        str | None, typer.Option(help="refold's store. With no PATH it implies --ledger.")
    ] = None,
    prices: Annotated[Path | None, typer.Option(help="A TOML file of prices by model.")] = None,
    cache: Annotated[bool, typer.Option(help="Keep what was read from large folders, for next time.")] = True,
    jobs: JobsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show what past sessions cost and what compaction dropped from them. It changes no log."""
    with _without_collection(), progress_bar() as progress:
        from platformdirs import user_cache_path

        from refold.cli.audit_screen import Screen, notices
        from refold.replay.transcripts import read_transcript, read_usage
        from refold.reports.audit.files import audit_files
        from refold.reports.audit.report import Report
        from refold.reports.audit.tally import AuditOptions

        paths = paths or []
        if html and html.exists() and html.suffix.lower() not in (".html", ".htm"):
            raise InvalidInput(f"--html would overwrite {html}; name an .html file")
        stores: list[str | None] = [path for path in paths if is_store(path)]
        files = [Path(path) for path in paths if path not in stores]
        if ledger or (store and not paths):
            stores.append(store)
        found, looked_in = _find(files, by_default=not files and not stores)
        asked = AuditOptions(
            catalog=_catalog(prices),
            period=period_of(since, until),
            by_day=by is GroupName.day,
            windows=bool(html),
            losses=not totals,
        )
        with _managed(store, asked.period) if found.files else nullcontext() as managed:
            result = audit_files(
                found,
                read_usage,
                read_transcript,
                asked,
                managed=managed,
                cache=user_cache_path("refold") / "audit" if cache else None,
                jobs=jobs,
                progress=progress,
            )
        if not paths and not stores and not result.sessions and os.environ.get("REFOLD_STORE"):
            stores.append(None)
        for location in dict.fromkeys(stores):
            from refold.reports.audit.ledger import audit_ledger

            result.sessions += audit_ledger(location, asked, {session.label for session in result.sessions})
    if looked_in and result.sessions:
        result.unanswered.clear()  # a host's folder is full of sessions that were opened and left
    if not result.sessions and not looked_in and len(result.skipped) == 1:
        raise InvalidInput(f"{result.skipped[0].path}: {result.skipped[0].reason}")
    for notice in notices(result, details=details):
        print(f"refold: {notice}", file=sys.stderr)
    if not result.sessions:
        raise InvalidInput("found no call on those days" if since or until else _nothing_found(looked_in))
    report = Report(result, grouping=by.value if by else None)
    if replay:
        from refold.replay.under_refold import simulate

        with progress_bar() as progress:
            report.simulation = simulate(result, jobs, progress)
    if html:
        from refold.ui.audit_page import write_report

        write_report(report, html)
        print(f"Wrote {printable(str(html))}", file=sys.stderr)
    if as_json:
        print_json(report.as_json())
    else:
        _print("\n".join(Screen(report, details=details).lines()))


@contextmanager
def _without_collection() -> Iterator[None]:
    """Reading makes many objects and no cycles, and collecting among them takes a fifth of the time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def _managed(store: str | None, period: TimeRange) -> Iterator["ManagedSessions | None"]:
    """Those who have no store do not wait for its code to load."""
    from refold.store.location import default_location

    location, managed = store or default_location(), None
    with ExitStack() as opened:
        if is_store(location):
            from refold.reports.audit.ledger import ManagedSessions
            from refold.store.database import Database

            try:
                managed = ManagedSessions(opened.enter_context(closing(Database(location))), period)
            except StoreError as error:
                print(
                    f"refold: {printable(str(error))}; its folds will pass for cache misses", file=sys.stderr
                )
        yield managed


def _find(files: list[Path], *, by_default: bool) -> tuple["LogFiles", list[Path]]:
    """With the hosts' folders, if those are where it looked."""
    from refold.hosts.logs.folders import find_files, host_folders

    if not by_default:
        return find_files(files), []
    folders = host_folders()
    return find_files(filter(Path.is_dir, folders), of_hosts=True), folders


def _catalog(prices: Path | None) -> "Catalog":
    from refold.billing.prices import Catalog

    if prices is None:
        return Catalog()
    from refold.proxy.settings import read_prices

    return Catalog(read_prices(prices))


def _nothing_found(looked_in: list[Path]) -> str:
    if not looked_in:
        return "found no session to audit"
    where = "".join(f"\n  {folder}" for folder in looked_in)
    return f"found no session in{where}\nName a file or a folder, or use --ledger for refold's own store."


def _print(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    typer.echo(
        text.encode(encoding, "replace").decode(encoding), color=False if os.environ.get("NO_COLOR") else None
    )
