"""`refold serve` as a process of its own, for tests and benchmarks."""

import re
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

REFOLD = str(Path(sys.executable).with_name("refold"))


@dataclass
class Served:
    process: subprocess.Popen
    log: Path
    url: str

    def peak_memory(self):
        """Resident, in bytes. Linux only."""
        return (
            int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) * 1024
        )


@contextmanager
def refold_serve(folder, *options):
    """Its store and its log are in `folder`."""
    log = folder / "serve.log"
    command = [REFOLD, "serve", "--port", "0", "--store", str(folder / "refold.db"), *map(str, options)]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            while not (found := re.search(r"Listening on (\S+) ", log.read_text())):
                assert process.poll() is None, log.read_text()
                time.sleep(0.02)
            yield Served(process, log, found[1])
        finally:
            process.terminate()
