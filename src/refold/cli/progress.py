"""A progress bar on standard error. It has no thread, so a command may fork while it shows."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_CELLS = 30
_SECONDS_BETWEEN = 0.05
_CLEAR_LINE = "\r\x1b[K"


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Yields a function to call with what is being done, how much is done, and of how much."""
    shown = sys.stderr.isatty()
    last = 0.0

    def show(what: str, done: int, total: int) -> None:
        nonlocal last
        if shown and time.monotonic() - last > _SECONDS_BETWEEN:
            last, share = time.monotonic(), done / (total or 1)
            bar = ("━" * round(share * _CELLS)).ljust(_CELLS, "·")
            print(f"{_CLEAR_LINE}{what} {bar} {share:.0%}", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if last:
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)
