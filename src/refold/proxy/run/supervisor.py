"""The process that waits for the command. The proxy is another, so that it can outlast the terminal."""

import json
import subprocess
import sys
from collections.abc import Callable
from typing import IO, Any

import msgspec

from refold.errors import InvalidInput
from refold.hosts.wiring import Launch
from refold.proxy.options import EngineOptions
from refold.proxy.run.child import run_child
from refold.system.processes import detach


class RunOrder(msgspec.Struct, frozen=True, kw_only=True):
    command: list[str]
    engine: EngineOptions
    policy: dict[str, Any]  # the flags
    anthropic_upstream: str | None
    openai_upstream: str | None


def supervise(order: RunOrder, log: IO[str] | None, tell: Callable[..., None]) -> int:
    """The two exchange a line each before the command, and the end of input and a line after it."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log or subprocess.DEVNULL}
    # -P: import nothing from the user's project.
    proxy = detach([sys.executable, "-P", "-m", "refold.proxy.run.private_proxy"], None, **pipes)
    assert proxy.stdin
    assert proxy.stdout
    with proxy.stdout:
        with proxy.stdin:
            proxy.stdin.write(json.dumps(msgspec.to_builtins(order)).encode() + b"\n")
            proxy.stdin.flush()
            ready = json.loads(proxy.stdout.readline() or '{"error": "the proxy did not start; see --log"}')
            if "error" in ready:
                raise InvalidInput(ready["error"])
            tell(*ready["lines"])
            code = run_child(Launch(ready["command"], ready["environment"]))
        ended = json.loads(proxy.stdout.readline() or '{"lines": ["The proxy was killed."], "stays": false}')
    if not ended["stays"]:
        proxy.wait()
    tell(*ended["lines"])
    return code
