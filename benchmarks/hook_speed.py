"""How long a host waits for `refold hook`, and how long the background job takes.

    python benchmarks/hook_speed.py [--runs 7] [--megabytes 0.5 20]

Each event is a new process, as under a host. The transcripts are made up, in Claude Code's format.
"""

import argparse
import json
import os
import resource
import subprocess
import sysconfig
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from refold import Refold

REFOLD = Path(sysconfig.get_path("scripts")) / "refold"
JOB = "background job (nobody waits)"


def write_transcript(path, megabytes, run):
    def messages(step):
        if step % 20 == 0:
            yield "user", f"Run {run}: look at part {step}, and never touch the billing folder."
        call = {
            "type": "tool_use",
            "id": f"t{step}",
            "name": "Bash",
            "input": {"command": f"cat part{step}.py"},
        }
        source = "\n".join(f"def export_{step}_{line}(order): return order.total" for line in range(80))
        yield "assistant", [call]
        yield "user", [{"type": "tool_result", "tool_use_id": call["id"], "content": source}]

    step, number = 0, 0
    with path.open("w") as file:
        while file.tell() < megabytes * 1e6:
            for role, content in messages(step):
                links = {"uuid": f"u{number}", "parentUuid": f"u{number - 1}" if number else None}
                print(json.dumps({"type": role, "message": {"content": content}, **links}), file=file)
                number += 1
            step += 1


def children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(home, megabytes, runs):
    store, transcript, times = home / "store.db", home / "session.jsonl", defaultdict(list)
    with Refold(store, scope="bench") as rf:
        rf.remember("We deploy on Tuesdays.", pin=True)

    def fire(label, name, **fields):
        event = {"hook_event_name": name, "session_id": "s", "transcript_path": str(transcript), **fields}
        started, cpu = time.perf_counter(), children_cpu()
        done = subprocess.run(
            [REFOLD, "hook", "--store", store, "--scope", "bench"],
            input=json.dumps(event).encode(),
            env={"HOME": str(home)},
            capture_output=True,
            check=True,
        )
        times[label].append((time.perf_counter() - started, children_cpu() - cpu))
        return done.stdout

    for run in range(runs):
        write_transcript(transcript, megabytes, run)
        assert b"Tuesdays" in fire("SessionStart, startup", "SessionStart", source="startup")
        fire("PreCompact", "PreCompact")
        started = time.perf_counter()
        while any(home.rglob("*.awaited")):  # the host writes its summary meanwhile
            time.sleep(0.02)
        times[JOB].append((time.perf_counter() - started, None))
        assert b"billing folder" in fire("SessionStart, compact", "SessionStart", source="compact")
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--megabytes", type=float, nargs="+", default=[0.5, 20])
    arguments = parser.parse_args()
    print(f"{'transcript':<12}{'event':<32}{'median':>8}{'slowest':>9}{'CPU':>8}")
    for megabytes in arguments.megabytes:
        with tempfile.TemporaryDirectory() as home:
            for label, samples in measure(Path(home), megabytes, arguments.runs).items():
                walls, cpus = zip(*samples, strict=True)
                cpu = "" if label == JOB else f"{median(cpus):.2f} s"
                print(
                    f"{f'{megabytes:g} MB':<12}{label:<32}{median(walls):>6.2f} s{max(walls):>7.2f} s{cpu:>8}"
                )
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
