"""`refold audit`: what past sessions cost, and what their compactions dropped."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from refold.cli.common import JobsOption, JsonOption, print_json
from refold.cli.progress import progress_bar
from refold.errors import InvalidInput
from refold.figures import printable
from refold.hosts.registry import LOG_FOLDERS, listed

if TYPE_CHECKING:
    from refold.billing.prices import Catalog
    from refold.hosts.logs.folders import LogFiles

commands = typer.Typer()

_SQLITE_HEADER = b"SQLite format 3\0"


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
        str | None, typer.Option(help="The store for --ledger, which it implies when there is no PATH.")
    ] = None,
    prices: Annotated[Path | None, typer.Option(help="A TOML file of prices by model.")] = None,
    jobs: JobsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show what past sessions cost and what compaction dropped from them. It only reads."""
    with _without_collection(), progress_bar() as progress:
        from refold.cli.audit_screen import Screen, notices
        from refold.replay.transcripts import read_transcript, read_usage
        from refold.reports.audit.files import audit_files
        from refold.reports.audit.report import Report

        paths = paths or []
        if html and html.exists() and html.suffix.lower() not in (".html", ".htm"):
            raise InvalidInput(f"--html would overwrite {html}; name an .html file")
        stores: list[str | None] = [path for path in paths if _is_store(path)]
        files = [Path(path) for path in paths if path not in stores]
        if ledger or (store and not paths):
            stores.append(store)
        found, looked_in = _find(files, by_default=not files and not stores)
        catalog = _catalog(prices)
        result = audit_files(
            found,
            read_usage,
            read_transcript,
            catalog,
            losses=not totals,
            windows=bool(html),
            jobs=jobs,
            progress=progress,
        )
        if not paths and not stores and not result.sessions and os.environ.get("REFOLD_STORE"):
            stores.append(None)
        for location in dict.fromkeys(stores):
            from refold.reports.audit.ledger import audit_ledger

            result.sessions += audit_ledger(location, catalog, windows=bool(html))
    if looked_in and result.sessions:
        result.unanswered.clear()  # a host's folder is full of sessions that were opened and left
    if not result.sessions and not looked_in and len(result.skipped) == 1:
        raise InvalidInput(f"{result.skipped[0].path}: {result.skipped[0].reason}")
    for notice in notices(result, details=details):
        print(f"refold: {notice}", file=sys.stderr)
    if not result.sessions:
        raise InvalidInput(_nothing_found(looked_in))
    report = Report(result)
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


def _is_store(path: str) -> bool:
    if "://" in path:
        return True
    try:
        if not Path(path).is_file():
            return False
        with Path(path).open("rb") as file:
            return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER
    except OSError:
        return False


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
