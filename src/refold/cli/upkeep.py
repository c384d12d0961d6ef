"""Moving a store, and keeping it small."""

import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

import typer

from refold.cli.common import JsonOption, RedactOption, StoreOption
from refold.cli.memory_options import answer, named_or_any, named_or_repository, opened, usual_scope
from refold.errors import InvalidInput, StoreError
from refold.figures import printable
from refold.hosts.registry import LOG_FOLDERS, listed

commands = typer.Typer()

SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800, "y": 31_557_600}
BYTES = {"b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "tb": 10**12}

NestingScopeOption = Annotated[
    str | None, typer.Option("--scope", help="Only this scope and those inside it. Default: the whole store.")
]


@commands.command()
def export(
    file: Annotated[Path | None, typer.Argument(help="Where to write. Default: standard output.")] = None,
    form: Annotated[
        Literal["jsonl", "markdown"] | None,
        typer.Option("--format", help="Default: markdown for a .md file, otherwise jsonl."),
    ] = None,
    verbatim: Annotated[
        bool, typer.Option("--verbatim", help="Leave credentials unmasked, as moving a store needs.")
    ] = False,
    records: Annotated[
        bool,
        typer.Option("--records", help="Only this repository's records, as Markdown that `import` takes."),
    ] = False,
    scope: NestingScopeOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write the store as JSON Lines that `import` restores, or as Markdown to read."""
    from refold.memory import exporting
    from refold.memory.sharing import records_file

    if records and form == "jsonl":
        raise InvalidInput("--records writes Markdown")
    chosen = "records" if records else exporting.format_for(file, form)
    with opened(store, create=False) as memory:
        if records:
            lines = records_file.write(memory, named_or_repository(scope or usual_scope()), verbatim=verbatim)
        else:
            lines = exporting.WRITERS[chosen](memory, named_or_any(scope), verbatim=verbatim)
        if file is None or str(file) == "-":
            for line in lines:
                sys.stdout.buffer.write(printable(line.decode()).encode() if sys.stdout.isatty() else line)
            return
        exporting.save(memory, lines, file)
    written = {"file": str(file), "format": chosen, "verbatim": verbatim, "bytes": file.stat().st_size}
    answer(as_json, written, f"Wrote {file}, with credentials {'as they are' if verbatim else 'masked'}.")


@commands.command("import")
def import_(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[PATH]...",
            help="Transcripts or their folders; Markdown files; one export; or - for standard input.",
        ),
    ] = None,
    hosts: Annotated[
        bool,
        typer.Option("--hosts", help=f"Take the sessions in the folders of {listed(LOG_FOLDERS, 'and')}."),
    ] = False,
    memories: Annotated[
        bool,
        typer.Option("--memories", help="Take this repository's instruction files and hosts' own notes."),
    ] = False,
    scope: Annotated[
        str | None,
        typer.Option(
            help="Where it goes. Default: a transcript's own repository, an export's own scopes, or here."
        ),
    ] = None,
    store: StoreOption = None,
    redact: RedactOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add sessions, records or an export to the store. What is there, or was forgotten, is left out."""
    from refold.cli import importing

    if bool(paths) + hosts + memories != 1:
        raise InvalidInput("name what to import, or else give --hosts or --memories")
    paths = importing.memory_files() if memories else paths
    importing.run(paths or [], named_or_any(scope), store, as_json=as_json)


@commands.command()
def prune(
    older_than: Annotated[
        str | None, typer.Option(help="Sessions idle this long, such as 90d or 12h.")
    ] = None,
    max_size: Annotated[str | None, typer.Option(help="The idlest, until the log fits, such as 2GB.")] = None,
    compact: Annotated[
        bool, typer.Option("--compact", help="Rewrite the files, to free space. Writers wait meanwhile.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count what would go.")] = False,
    scope: NestingScopeOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Delete whole idle sessions. Records stay, and say that their source is gone."""
    from refold.memory.pruning import Pruned
    from refold.store.erase import rewrite_files

    age = None if older_than is None else quantity(older_than, SECONDS)
    size = None if max_size is None else int(quantity(max_size, BYTES))
    if age is None and size is None and not compact:
        raise InvalidInput("give --older-than, --max-size or --compact")
    with opened(store, create=False) as memory:
        pruned = (
            Pruned()
            if age is None and size is None
            else memory.prune(age, size, scope=scope, dry_run=dry_run)
        )
        if compact and not dry_run:
            memory.index.purge()
            if not rewrite_files(memory.database):
                raise StoreError(
                    "another process is reading the store, so it could not be compacted; try again"
                )
    counts = f"sessions: {pruned.sessions:,}, entries: {pruned.entries:,}, {pruned.freed_bytes / 1e6:,.1f} MB"
    answer(as_json, pruned, f"{'Would prune' if dry_run else 'Pruned'} {counts}.")


def quantity(text: str, units: Mapping[str, int]) -> float:
    found = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([a-z]+)", text.strip().lower())
    if not found or found[2] not in units:
        raise InvalidInput(f"{text!a} must be a number and a unit: {', '.join(units)}")
    return float(found[1]) * units[found[2]]
