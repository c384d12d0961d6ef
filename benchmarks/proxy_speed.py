"""The time that a proxy adds to a call, for refold and its peers side by side, each with its defaults.

    scripts/loopback-only .venv/bin/python benchmarks/proxy_speed.py [--cliff PATH] [--headroom PATH]

Each proxy carries a session of its own with the same text: Python's library, read through a tool. The session
grows by one round a call. The proxies take turns, and a direct call to the upstream is subtracted.

The upstream answers at once. A published figure is the median of three runs, each the median of 21 calls.
A history that is new to refold is archived and folded in one call.
"""

import argparse
import http.client
import itertools
import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import msgspec
import psutil
from proxy_upstream import HEADERS, Conversation, started, streamed_content, upstream

RESULT_BYTES = 3_000
LATER_RESULT_BYTES = 300  # so that a history stays near its stated size


def file_excerpts():
    for path in itertools.cycle(sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))):
        text = path.read_text(encoding="utf-8")
        yield from (text[start : start + RESULT_BYTES] for start in range(0, len(text), RESULT_BYTES))


class Session:
    def __init__(self, port, size):
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=300)
        self._conversation = Conversation(f"marker{size}x")
        self._excerpts = file_excerpts()
        self._conversation.grow_to(size, self._excerpts)

    def call(self, stream):
        """Milliseconds to the whole of a plain reply, or to a stream's first byte."""
        body = self._conversation.body(stream)
        self._connection.close()  # or a proxy could drop it while the others have their turns
        self._connection.connect()
        began = time.perf_counter()
        self._connection.request("POST", "/v1/messages", body, HEADERS)
        response = self._connection.getresponse()
        content = response.read(1) if stream else response.read()
        elapsed = time.perf_counter() - began
        content += response.read()
        assert response.status == 200, content
        reply = streamed_content(content) if stream else msgspec.json.decode(content)["content"]
        self._conversation.add_round(reply, next(self._excerpts)[:LATER_RESULT_BYTES])
        return elapsed * 1000


def proxy_commands(arguments, url, folder):
    refold = Path(sys.executable).with_name("refold")
    commands = {"refold": [refold, "serve", "--store", folder / "refold.db", "--anthropic-upstream", url]}
    if arguments.cliff:
        commands["cliffcompaction"] = [arguments.cliff, "serve", "--anthropic-upstream", url]
    if arguments.headroom:
        commands["Headroom"] = [arguments.headroom, "proxy", "--no-rate-limit", "--anthropic-api-url", url]
    return commands


def cpu_seconds(processes):
    return {name: sum(process.cpu_times()[:2]) for name, process in processes.items()}


def compare(ports, processes, size, calls):
    sessions = {name: Session(port, size) for name, port in ports.items()}
    first = {name: session.call(False) for name, session in sessions.items()}
    rows = {"first sight": first}
    time.sleep(size / 500_000)  # for refold to index what it has just folded
    cpu_before = cpu_seconds(processes)
    for label, stream in (("plain call", False), ("first byte", True)):
        times = {name: [] for name in sessions}
        for _, name in itertools.product(range(calls), sessions):
            times[name].append(sessions[name].call(stream))
            time.sleep(0.02)  # what a proxy does after replying must not be charged to the next one
        rows[label] = {name: statistics.median(taken) for name, taken in times.items()}
    for label, row in rows.items():
        direct = row.pop("direct")
        added = "  ".join(f"{name} {taken - direct:7.1f}" for name, taken in row.items())
        print(f"{size / 1e6:3.1f} MB  {label:11}  {added}  (direct {direct:.1f})")
    used = {
        name: (now - cpu_before[name]) * 1000 / (2 * calls) for name, now in cpu_seconds(processes).items()
    }
    print(
        f"{size / 1e6:3.1f} MB  CPU a call ",
        *(f" {name} {each:7.1f}" for name, each in used.items()),
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cliff", help="cliffcompaction's `cliff` command")
    parser.add_argument("--headroom", help="Headroom's `headroom` command")
    parser.add_argument("--calls", type=int, default=21)
    arguments = parser.parse_args()
    environment = os.environ | {"HEADROOM_OFFLINE": "1", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    options = {"env": environment, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ports, processes = {"direct": stack.enter_context(upstream())[1]}, {}
        for name, command in proxy_commands(arguments, f"http://127.0.0.1:{ports['direct']}", folder).items():
            server = started(lambda port, command=command: [*command, "--port", port], cwd=folder, **options)
            process, ports[name], seconds = stack.enter_context(server)
            watched = processes[name] = psutil.Process(process.pid)
            cpu = sum(watched.cpu_times()[:2])
            Session(ports[name], 0).call(False)  # whatever is loaded lazily counts as idle memory
            memory = watched.memory_info().rss / 1e6
            print(
                f"{name}: starts in {seconds:.2f} s ({cpu:.2f} s of CPU), idles at {memory:.0f} MB",
                flush=True,
            )
        print(f"Milliseconds added; the median of {arguments.calls} calls, but first sight is one call.")
        for size in (100_000, 1_000_000, 3_000_000):
            compare(ports, processes, size, arguments.calls)
    print(f"Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
