"""The `refold` program. A host waits for some of its commands, and Typer takes 0.1 s to load."""

import atexit
import gc
import sys
from importlib import import_module

_WITHOUT_TYPER = ("hook", "statusline", "service")
_MOSTLY_IMPORTS = ("recall", "remember", "show")


def main() -> None:
    name, *arguments = sys.argv[1:] or [""]
    if name in _MOSTLY_IMPORTS:  # in which the collector finds nothing
        gc.set_threshold(1_000_000)
        atexit.register(gc.freeze)
    if name in _WITHOUT_TYPER and "--help" not in arguments:
        import_module(f"refold.cli.{name}").run(arguments)
    else:
        import_module("refold.cli.app").main()
