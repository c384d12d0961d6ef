"""Options and output shared by the commands."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer


def redact_with(name: str | None) -> str | None:
    """Through the environment, which every store that this process or its children open will read."""
    if name:
        source, colon, function = name.rpartition(":")
        name = f"{Path(source).expanduser().absolute()}{colon}{function}" if source.endswith(".py") else name
        os.environ["REFOLD_REDACT"] = name
    return name


RedactOption = Annotated[
    str | None,
    typer.Option(
        "--redact",
        envvar="REFOLD_REDACT",
        callback=redact_with,
        metavar="FILE.py:FUNCTION",
        help="Change text before it is stored. module:function works too.",
    ),
]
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
