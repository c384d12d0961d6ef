"""The background proxy as real processes, in a scratch home. The hosts are played by plain requests."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from refold.proxy.service import switch
from refold.proxy.service.state import ServiceFolder
from refold.replay.standin import StandIn
from tests.proxy.processes import REFOLD
from tests.proxy.support import TOOLS, post_message


class User:
    def __init__(self, home, project, standin):
        self.home, self.project, self.standin = home, project, standin
        self.settings = home / ".claude/settings.json"
        self.folder = ServiceFolder()

    def refold(self, *arguments, code=0, **options):
        done = subprocess.run([REFOLD, *arguments], capture_output=True, text=True, **options)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr

    @property
    def url(self):
        return json.loads(self.settings.read_text())["env"]["ANTHROPIC_BASE_URL"]

    def ask(self, session="one", folder=None, headers=(), **fields):
        """As Claude Code does."""
        system = (
            f"# Environment\nYou are in: \n - Primary working directory: {folder or self.project}\n - More"
        )
        headers = {"x-claude-code-session-id": session, "x-app": "cli", **dict(headers)}
        return post_message(self.url, headers, **{"system": system, "tools": TOOLS} | fields)

    def process(self, role):
        return next(iter(self.folder.roll.present(role)), None)

    def open_session(self):
        command = json.loads((self.home / ".claude.json").read_text())["mcpServers"]["refold"]
        return subprocess.Popen([command["command"], *command["args"]], stdin=subprocess.PIPE)


@pytest.fixture
def user(scratch_home, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent))  # no real host is to be found
    (tmp_path / "project/.git").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    standin = StandIn()
    user = User(scratch_home, tmp_path / "project", standin)
    user.settings.parent.mkdir()
    with standin.serve() as upstream:
        user.settings.write_text(f'{{\n   "env": {{"ANTHROPIC_BASE_URL": "{upstream}/gateway"}}\n}}')
        yield user
        switch.remove_service(user.folder)
