"""Options and output shared by the commands."""

import math
import os
import sys
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Annotated

import typer

from refold.errors import InvalidInput
from refold.figures import TimeRange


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
_SQLITE_HEADER = b"SQLite format 3\0"

StoreOption = Annotated[
    str | None,
    typer.Option(
        "--store",
        envvar="REFOLD_STORE",
        help="A SQLite file or a postgresql:// URL. Default: refold.db in your data folder.",
    ),
]
JobsOption = Annotated[int | None, typer.Option(min=1, help="Processes to use. Default: one for each core.")]
SinceOption = Annotated[
    str | None, typer.Option(metavar="DAY", help="The first day to count, such as 2027-01-31 or 7d.")
]
UntilOption = Annotated[str | None, typer.Option(metavar="DAY", help="The last day to count.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def period_of(since: str | None, until: str | None) -> TimeRange:
    """Both days are included, in this machine's time zone."""
    period = TimeRange(
        _midnight(since, 0) if since else -math.inf, _midnight(until, 1) if until else math.inf
    )
    if period.start >= period.end:
        raise InvalidInput(f"--since {since} is after --until {until}")
    return period


def _midnight(text: str, days_later: int) -> float:
    try:
        day = date.today() - timedelta(int(text[:-1])) if text.endswith("d") else date.fromisoformat(text)
        return datetime.combine(day + timedelta(days_later), time()).timestamp()
    except (ValueError, OverflowError):
        raise InvalidInput(f"{text!a} is not a day: write 2027-01-31, or 7d for seven days ago") from None


def is_store(path: str) -> bool:
    if "://" in path:
        return True
    try:
        if not Path(path).expanduser().is_file():
            return False
        with Path(path).expanduser().open("rb") as file:
            return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER
    except (OSError, RuntimeError):  # the second for an unknown user's home
        return False


def print_json(value: object) -> None:
    import msgspec

    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")  # UTF-8 in any locale
