"""Options and output shared by the commands."""

import sys
from typing import Annotated

import typer

StoreOption = Annotated[
    str | None,
    typer.Option(
        "--store",
        envvar="REFOLD_STORE",
        help="A SQLite file or a postgresql:// URL. Default: refold.db in your data folder.",
    ),
]
JobsOption = Annotated[int | None, typer.Option(min=1, help="Processes to use. Default: one for each core.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def print_json(value: object) -> None:
    import msgspec

    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")  # UTF-8 in any locale
