"""A real terminal, by tmux, and what a person has done before they first type `claude` or `codex`."""

import json
import re
import shlex
import subprocess
import time


def until(condition, seconds=120, otherwise=str):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"it never happened\n{otherwise()}"
        time.sleep(0.2)
    return result


class Terminal:
    def __init__(self, desk, *command):
        self._desk = desk
        self._tmux("new", "-d", "-x", "150", "-y", "40", f"{shlex.join(command)}; sleep 600")

    def _tmux(self, *arguments):
        command = ["tmux", "-u", "-S", str(self._desk.home / f"tmux-{id(self)}"), *arguments]
        environment = self._desk.environment | {"TERM": "xterm-256color"}
        return subprocess.check_output(command, env=environment, cwd=self._desk.project, text=True)

    @property
    def screen(self):
        return self._tmux("capture-pane", "-p")

    def shows(self, pattern):
        return until(lambda: re.search(pattern, self.screen), otherwise=lambda: self.screen)

    def type(self, text):
        self._tmux("send-keys", "-l", text)
        time.sleep(1)  # or the client takes it for a paste
        self._tmux("send-keys", "Enter")

    def close(self):
        self._tmux("kill-server")


def past_the_first_start(desk, **claudes_settings):
    """Logged in with a key, and with the project trusted."""
    state = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": ["dummy"], "rejected": []},
        "projects": {str(desk.project): {"hasTrustDialogAccepted": True}},
    }
    (desk.home / ".claude.json").write_text(json.dumps(state, indent=2))
    (desk.home / ".claude").mkdir(exist_ok=True)
    settings = {"permissions": {"defaultMode": "default", "allow": ["Bash(cat:*)"]}, **claudes_settings}
    (desk.home / ".claude/settings.json").write_text(json.dumps(settings, indent=4))
    (desk.home / ".codex/auth.json").write_text('{"auth_mode": "apikey", "OPENAI_API_KEY": "dummy"}')
    config = desk.home / ".codex/config.toml"
    text = config.read_text().replace(", daemon_auto_start = false", "")
    config.write_text(f'{text}\n[projects."{desk.project}"]\ntrust_level = "trusted"\n')
