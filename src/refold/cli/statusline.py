"""`refold statusline`. A host runs it after every reply, so it reads one small file and opens no store."""

import json
import sys
from pathlib import Path
from typing import Any

from refold.adapters.hosts.notes import Notes
from refold.figures import counted, dollars, printable, tokens


def run(arguments: list[str]) -> None:
    options = dict(zip(arguments[::2], arguments[1::2], strict=False))
    event = b"" if sys.stdin.isatty() else sys.stdin.buffer.read()
    lines = [_users_line(options["--after"], event)] if "--after" in options else []
    try:
        session = str(json.loads(event)["session_id"])
    except (ValueError, LookupError, TypeError, RecursionError):
        line = "refold: a host runs this command, with its session as JSON on standard input"
    else:
        state = Path(options["--state"]) if "--state" in options else None
        line = describe(Notes(state).read("status", session))
    sys.stdout.buffer.write(b"\n".join(filter(None, [*lines, printable(line).encode()])) + b"\n")


def describe(status: dict[str, Any]) -> str:
    facts = [f"{tokens(status['window'])} window" if "window" in status else "no call yet"]
    if "folds" in status:
        folds = counted(status["folds"], "fold") + " proposed" * status["shadow"]
        facts.append(f"{folds} (just freed {tokens(status['freed'])})" if status.get("freed") else folds)
    if status.get("folds") and (saving := status["saving"]) is not None:
        outcome = ("would save" if status["shadow"] else "saved") if saving >= 0 else "extra cost"
        facts.append(f"{outcome} ~{dollars(abs(saving))}" + " at list prices" * bool(status["quota"]))
    if quota := status.get("quota"):
        facts.append("quota " + ", ".join(f"{period} {share:.0%}" for period, share in quota.items()))
    return " · ".join(filter(None, ["refold", *facts, status.get("notice")]))


def _users_line(command: str, event: bytes) -> bytes:
    import subprocess

    from refold.system.processes import shell_command

    return subprocess.run(shell_command(command), input=event, stdout=subprocess.PIPE).stdout.rstrip(b"\r\n")
