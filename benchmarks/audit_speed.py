"""`refold audit` beside ccusage on a folder of transcripts and on ten times as much: time and memory.

scripts/loopback-only python benchmarks/audit_speed.py FOLDER PATH_OF_CCUSAGE

FOLDER has the subfolders claude-code, codex and pi, which are the formats that both programs read.

The published times are of CPU, as the median of three runs taken in turns. Give ccusage's native
executable, not its Node launcher. The larger input is ten copies with new ids.
"""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HOMES = {"claude-code": ".claude/projects", "codex": ".codex/sessions", "pi": ".pi/agent/sessions"}
# The folder once, and ten copies that pass for different sessions and must each be billed.
CASES = {"once": 1, "ten, with new ids": 10}
IDS = re.compile(
    rb'("(?:id|uuid|parentUuid|logicalParentUuid|requestId|sessionId|agentId)": ?")(?!toolu_|call_)'
)
YEARS = re.compile(rb'("timestamp": ?")(\d{4})')


def fill(home: Path, folder: Path, copies: int) -> int:
    size = 0
    for source, target in HOMES.items():
        for number in range(copies):
            (home / target / str(number)).mkdir(parents=True)
        for path in (folder / source).glob("*.jsonl"):
            original = path.read_bytes()
            for number in range(copies):
                data = as_another_session(original, number)
                size += (home / target / str(number) / f"{number}-{path.name}").write_bytes(data)
    return size


def as_another_session(data: bytes, number: int) -> bytes:
    data = IDS.sub(rb"\g<1>%d" % number, data)
    return YEARS.sub(lambda found: found[1] + b"%d" % (int(found[2]) - number), data)


def measure(name: str, command: list[str], home: Path) -> tuple[float, float, float]:
    """Seconds on the clock, seconds of CPU in all its processes, and megabytes in the largest."""
    environment = {"HOME": str(home), "PATH": os.environ["PATH"]}
    if "again" not in name:
        shutil.rmtree(home / ".cache" / "refold" / "audit", ignore_errors=True)
    start = time.perf_counter()
    process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    process.returncode = status
    if status:
        sys.exit(f"{command[0]} failed")
    return time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("ccusage")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    refold = str(Path(sys.executable).with_name("refold"))
    commands = {
        "ccusage daily": [arguments.ccusage, "daily", "--offline", "--json"],
        "refold audit --totals": [refold, "audit", "--totals", "--json"],
        "  again": [refold, "audit", "--totals", "--json"],
        "refold audit": [refold, "audit", "--json"],
        "  and again": [refold, "audit", "--json"],
    }
    for case, copies in CASES.items():
        with tempfile.TemporaryDirectory() as home:
            size = fill(Path(home), arguments.folder, copies)
            os.sync()
            # In turns, so that a noisy moment falls on all alike.
            rounds = [
                [measure(*each, Path(home)) for each in commands.items()] for _ in range(arguments.rounds)
            ]
        print(f"{case}, {size / 1e6:,.0f} MB, median of {arguments.rounds}")
        for name, runs in zip(commands, zip(*rounds, strict=True), strict=True):
            clock, cpu, memory = map(statistics.median, zip(*runs, strict=True))
            print(f"  {name:<22} {clock:6.2f} s {cpu:6.2f} s of CPU {memory:5.0f} MB", flush=True)


if __name__ == "__main__":
    main()
