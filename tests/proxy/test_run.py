"""`refold run` as a process."""

import json
import os
import pty
import signal
import socket
import subprocess
import sys

import httpx2
import pytest

from refold.memory.scopes import repository_scope
from tests.proxy.processes import REFOLD
from tests.proxy.support import MESSAGE, eventually, http, post_message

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
    opening, summary, bill = done.stderr.splitlines()
    assert f"150,000 tokens, in the scope {repository_scope(project)}" in opening
    assert summary.startswith("refold: 2 calls, 0 folds")
    assert "estimated saving" in bill
    assert list(project.iterdir()) == []
    with pytest.raises(httpx2.ConnectError):
        http.get(f"{address}/health")


def test_the_proxy_stays_for_a_background_job_and_ends_with_it(standin, tmp_path):
    job = 'sleep 60 >/dev/null 2>&1 & echo $! "$ANTHROPIC_BASE_URL"'
    with standin.serve() as upstream:
        command = [REFOLD, "run", "--relay", "--anthropic-upstream", upstream, "--", "sh", "-c", job]
        done = subprocess.run(command, capture_output=True, text=True)
        pid, url = done.stdout.split()
        try:
            assert "stays for the background work" in done.stderr
            assert post_message(url).status_code == 200
        finally:
            os.kill(int(pid), signal.SIGKILL)

    def is_gone():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", httpx2.URL(url).port))

    eventually(is_gone)


def test_a_call_through_two_refolds_is_managed_by_the_first(start_proxy, refold, standin):
    outer = start_proxy(start_proxy())

    assert post_message(outer).status_code == 200
    assert [session.calls for session in refold.sessions()] == [1]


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
        shown = b""
        while b"ready" not in shown:
            shown += os.read(keyboard, 100)
        os.write(keyboard, b"\x03")

        assert process.wait(30) == 1
    os.close(keyboard)


def test_a_missing_command_is_reported_as_a_shell_would():
    done = subprocess.run([REFOLD, "run", "--", "no-such-agent"], capture_output=True, text=True)

    assert (done.returncode, done.stderr) == (127, "refold: no-such-agent: command not found\n")
