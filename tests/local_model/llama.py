"""llama.cpp's server, as `scripts/test-local-model` has installed it."""

import os
from contextlib import contextmanager

import httpx2
import pytest

from tests.processes import running_server

WINDOW = 4_096


@contextmanager
def llama_server(folder, url, *options):
    if "LOCAL_MODEL" not in os.environ:
        pytest.skip("needs llama.cpp and a model: run scripts/test-local-model")
    command = [os.environ["LLAMA_SERVER"], "--model", os.environ["LOCAL_MODEL"], "--jinja", *options]
    command += ["--port", str(httpx2.URL(url).port), "--ctx-size", str(WINDOW)]
    command += ["--parallel", "1", "--threads", "1", "--temp", "0"]
    with running_server(command, f"{url}/health", folder / "server.log"):
        yield
