"""Other people's servers, as processes."""

import subprocess
import time
from contextlib import contextmanager

import httpx2


@contextmanager
def running_server(command, health_url, log):
    """It runs in the folder of its `log`, and is ready when the block begins."""
    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=log.parent, stdout=output, stderr=output) as process,
    ):
        try:
            while not _answers(health_url):
                assert process.poll() is None, log.read_text()
                time.sleep(0.2)
            yield
        finally:
            process.terminate()


def _answers(url):
    try:
        return httpx2.get(url).is_success
    except httpx2.TransportError:
        return False
