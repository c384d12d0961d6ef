"""The `refold` program. A host waits for some of its commands, and Typer takes 0.1 s to load."""

import atexit
import gc
import sys
from importlib import import_module

_WITHOUT_TYPER = ("hook", "statusline", "service")
# Commands that end soon and leave the collector nothing to find, each with the one module that it needs.
_BRIEF = {
    "audit": "audit",
    **dict.fromkeys(("recall", "remember", "show", "correct", "approve", "pin", "why"), "memory"),
}


def main() -> None:
    name, *arguments = sys.argv[1:] or [""]
    if name in _WITHOUT_TYPER and "--help" not in arguments:
        import_module(f"refold.cli.{name}").run(arguments)
    elif name in _BRIEF:
        gc.set_threshold(1_000_000)
        atexit.register(gc.freeze)
        from refold.cli.program import made_of, run

        run(made_of(_BRIEF[name], only=name))
    else:
        import_module("refold.cli.app").main()
