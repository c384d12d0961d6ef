"""llama.cpp's server, as `scripts/test-local-model` has installed it."""

import os
import subprocess
import time
from contextlib import contextmanager

import httpx2
import pytest

WINDOW = 4_096


@contextmanager
def llama_server(folder, url, *options):
    if "LOCAL_MODEL" not in os.environ:
        pytest.skip("needs llama.cpp and a model: run scripts/test-local-model")
    command = [os.environ["LLAMA_SERVER"], "--model", os.environ["LOCAL_MODEL"], "--jinja", *options]
    command += ["--port", str(httpx2.URL(url).port), "--ctx-size", str(WINDOW)]
    command += ["--parallel", "1", "--threads", "1", "--temp", "0"]
    log = folder / "server.log"
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            while not is_ready(url):
                assert server.poll() is None, log.read_text()
                time.sleep(0.2)
            yield
        finally:
            server.terminate()


def is_ready(url):
    try:
        return httpx2.get(f"{url}/health").is_success
    except httpx2.TransportError:
        return False
