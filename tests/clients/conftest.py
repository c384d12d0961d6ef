"""The real Claude Code and Codex in a scratch home and project. `scripts/test-clients` runs these tests."""

import os
import shutil
import socket
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from refold.replay.standin import StandIn

CODEX_CONFIG = """\
check_for_update_on_startup = false
approval_policy = "never"
sandbox_mode = "danger-full-access"
analytics.enabled = false
feedback.enabled = false
features = { plugins = false, apps = false, daemon_auto_start = false }
"""


@dataclass
class Desk:
    """Where a user works. `environment` points Claude Code at the stand-in, which listens at `upstream`."""

    home: Path
    project: Path
    store: Path
    upstream: str
    environment: dict[str, str]

    def run(self, *command, timeout=600):
        """Run a command in the project, and fail with its output unless it succeeds."""
        done = subprocess.run(
            command,
            cwd=self.project,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert done.returncode == 0, f"{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
        return done

    def configure_codex(self, settings):
        (self.home / ".codex").mkdir(exist_ok=True)
        (self.home / ".codex" / "config.toml").write_text(CODEX_CONFIG + settings)


@pytest.fixture(scope="session")
def real_clients():
    """The folder that holds `claude` and `codex`."""
    if "REAL_CLIENTS" not in os.environ:
        pytest.skip("needs the real Claude Code and Codex: run scripts/test-clients")
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    assert not routes, f"the real clients run only without a network, not with {socket.if_nameindex()}"
    return Path(os.environ["REAL_CLIENTS"])


@pytest.fixture
def standin():
    """Set its `script` before starting a client."""
    return StandIn()


@pytest.fixture
def desk(real_clients, standin, scratch_home, tmp_path):
    project, store = tmp_path / "project", tmp_path / "refold.db"
    project.mkdir()
    node = Path(shutil.which("node")).parent
    with standin.serve() as upstream:
        environment = {
            "PATH": f"{real_clients}:{Path(sys.executable).parent}:{node}:/usr/bin:/bin",
            "HOME": str(scratch_home),
            "LANG": "C.UTF-8",
            "REFOLD_STORE": str(store),
            "ANTHROPIC_BASE_URL": upstream,
            "ANTHROPIC_API_KEY": "dummy",
            "OPENAI_API_KEY": "dummy",
            "CODEX_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_AUTOUPDATER": "1",
        }
        desk = Desk(scratch_home, project, store, upstream, environment)
        desk.configure_codex(f'openai_base_url = "{upstream}/v1"\n')
        desk.run("git", "init", "--quiet")
        yield desk
