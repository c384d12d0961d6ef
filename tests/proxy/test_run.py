"""`refold run` as a process."""

import json
import os
import pty
import signal
import subprocess
import sys

import httpx2
import pytest

from refold.memory.scopes import repository_scope
from tests.proxy.processes import REFOLD
from tests.proxy.support import MESSAGE, http

PROGRAM = f"""
import json, os, sys, urllib.error, urllib.request

def post(url):
    request = urllib.request.Request(url, {json.dumps(MESSAGE).encode()!r}, {{"x-api-key": "dummy"}})
    try:
        return urllib.request.urlopen(request).status
    except urllib.error.HTTPError as error:
        return error.code

base = os.environ["ANTHROPIC_BASE_URL"]
bare = base.partition("/token/")[0]
statuses = [post(base + "/v1/messages"), post(os.environ["OPENAI_BASE_URL"] + "/chat/completions")]
print(json.dumps([bare, statuses, post(bare + "/v1/messages"), input(), sys.argv[1:]]))
sys.exit(3)
"""
COUNT_SIGNALS = """
import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
print("ready", flush=True)
signal.sigwait([signal.SIGINT])
sys.exit(2 if signal.sigtimedwait([signal.SIGINT], 0.5) else 1)
"""


def test_a_program_runs_through_a_private_proxy(standin, tmp_path):
    (project := tmp_path / "project").mkdir()
    log = tmp_path / "calls.log"
    with standin.serve() as upstream:
        done = subprocess.run(
            [REFOLD, "run", "--log", log, "--", sys.executable, "-c", PROGRAM, "--scope", "--"],
            env=os.environ | {"ANTHROPIC_BASE_URL": f"{upstream}/a", "OPENAI_BASE_URL": f"{upstream}/o/v1"},
            cwd=project,
            input="typed\n",
            capture_output=True,
            text=True,
        )

    address, statuses, without_token, typed, arguments = json.loads(done.stdout)
    assert (statuses, without_token) == ([200, 200], 401)
    assert (done.returncode, typed, arguments) == (3, "typed", ["--scope", "--"])
    assert [call.path for call in standin.calls] == ["/a/v1/messages", "/o/v1/chat/completions"]
    assert f"scope {repository_scope(project)}" in log.read_text()
    summary, bill = done.stderr.splitlines()
    assert summary.startswith("refold: 2 calls, 0 folds")
    assert "estimated saving" in bill
    assert list(project.iterdir()) == []
    with pytest.raises(httpx2.ConnectError):
        http.get(f"{address}/health")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_is_passed_on(number):
    command = [REFOLD, "run", "--relay", "--", "sh", "-c", "echo $$; exec sleep 60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
        child = int(process.stdout.readline())
        process.send_signal(number)

        assert process.wait(30) == 128 + number
    with pytest.raises(ProcessLookupError):
        os.kill(child, 0)


@pytest.mark.skipif(not hasattr(signal, "sigtimedwait"), reason="needs sigtimedwait")
def test_ctrl_c_on_a_terminal_arrives_once():
    keyboard, terminal = pty.openpty()
    take_terminal = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    command = [REFOLD, "run", "--relay", "--", sys.executable, "-c", COUNT_SIGNALS]
    with subprocess.Popen([sys.executable, "-c", take_terminal, *command], stdin=terminal) as process:
        os.close(terminal)
        assert b"ready" in os.read(keyboard, 100)
        os.write(keyboard, b"\x03")

        assert process.wait(30) == 1
    os.close(keyboard)


def test_a_missing_command_is_reported_as_a_shell_would():
    done = subprocess.run([REFOLD, "run", "--", "no-such-agent"], capture_output=True, text=True)

    assert (done.returncode, done.stderr) == (127, "refold: no-such-agent: command not found\n")
