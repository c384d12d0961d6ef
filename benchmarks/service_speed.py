"""What `refold on` adds: the status line, a call, and the first call after the proxy has stopped.

scripts/loopback-only .venv/bin/python benchmarks/service_speed.py
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx2

from refold.proxy.service.state import ServiceFolder
from refold.replay.standin import StandIn
from refold.system.processes import stop

REFOLD = str(Path(sys.executable).with_name("refold"))


def refold(*arguments: str, given: bytes = b"") -> None:
    subprocess.run([REFOLD, *arguments], input=given, check=True, capture_output=True)


def report(name: str, action, runs: int, before=lambda: None) -> None:
    times = []
    for _ in range(runs):
        before()
        began = time.perf_counter()
        action()
        times.append(1000 * (time.perf_counter() - began))
    print(f"{name}: median {statistics.median(times):.1f} ms, slowest of {runs} {max(times):.1f} ms")


def measure(home: Path, upstream: str, client: httpx2.Client) -> None:
    url = json.loads((home / ".claude/settings.json").read_text())["env"]["ANTHROPIC_BASE_URL"]
    body = {"model": "claude-sonnet-5", "max_tokens": 9, "messages": [{"role": "user", "content": "Hello."}]}
    body["tools"] = [{"name": "read", "input_schema": {"type": "object"}}]
    body["system"] = f"# Environment\n\n - Primary working directory: {home}\n - Platform: any"

    def call(base: str) -> None:
        client.post(f"{base}/v1/messages", json=body).raise_for_status()

    def stop_proxy() -> None:
        for process in ServiceFolder().roll.present("proxy"):
            stop(process, 10)

    report("A direct call", lambda: call(upstream), 51)
    report("A call through the proxy", lambda: call(url), 51)
    status, before = ["statusline", "--state", str(ServiceFolder().state)], sum(os.times()[2:4])
    report("The status line", lambda: refold(*status, given=b'{"session_id": "one"}'), 51)
    print(f"The status line's CPU time: {1000 * (sum(os.times()[2:4]) - before) / 51:.1f} ms")
    for process in ServiceFolder().roll.present("keeper", "proxy"):
        print(f"The {process.cmdline()[3]} process: {process.memory_info().rss / 1e6:.0f} MB")
    report("The call that starts the proxy", lambda: call(url), 5, stop_proxy)


def main() -> None:
    headers = {"x-claude-code-session-id": "one", "x-api-key": "dummy", "anthropic-version": "2023-06-01"}
    with tempfile.TemporaryDirectory() as home, StandIn().serve() as upstream:
        os.environ.clear()
        os.environ.update(HOME=home, ANTHROPIC_BASE_URL=upstream)
        refold("on", "claude")
        try:
            with httpx2.Client(headers=headers, timeout=60) as client:
                measure(Path(home), upstream, client)
        finally:
            refold("off")


if __name__ == "__main__":
    main()
