import json
import shlex
import socket
import subprocess
from dataclasses import replace

import httpx2
import pytest

from refold import config
from refold.hosts.registry import PROGRAMS
from refold.memory.scopes import repository_scope
from refold.proxy.service import keeper, switch
from refold.proxy.service.projects import SessionUpstreams
from refold.system import login
from refold.system.processes import living
from tests.proxy.support import eventually, post_message


def kill(*processes):
    for process in processes:
        process.suspend()
    for process in processes:
        process.kill()
    eventually(lambda: not any(living(process.pid) for process in processes))


def files_in(home):
    own = (home / ".local", home / ".cache")
    found = [path for path in home.rglob("*") if not any(map(path.is_relative_to, own))]
    return {path: (path.is_file() and path.read_bytes(), path.stat().st_mode) for path in found}


def test_on_serves_each_project_and_off_leaves_nothing(user, tmp_path):
    before = files_in(user.home)
    assert "dry run" in user.refold("on", "claude", "codex", "--dry-run")
    assert files_in(user.home) == before
    shown = user.refold("on", "claude", "codex")
    service, switched_on = user.folder.read(), files_in(user.home)
    assert "+ env.ANTHROPIC_BASE_URL" in shown
    assert service.token not in shown
    assert "+" not in user.refold("on")
    assert files_in(user.home) == switched_on

    (other := tmp_path / "other").mkdir()
    (other / "refold.toml").write_text("shadow = true")
    quota = {"anthropic-ratelimit-unified-5h-utilization": "0.42"}
    user.ask(messages=[{"role": "user", "content": "Name this session."}], tools=[])
    assert user.ask().status_code == user.ask("two", other).status_code == 200
    assert post_message(user.url).status_code == 200
    assert post_message(f"{service.url}/to/claude-code").status_code == 401
    assert [(call.path, b"refold_recall" in call.content) for call in user.standin.calls[1:]] == [
        ("/gateway/v1/messages", has_tools) for has_tools in (True, False, False)
    ]
    listed = json.loads(user.refold("sessions", "--all", "--json"))
    assert [each["scope"] for each in listed] == [repository_scope(other), repository_scope()]
    assert "(helper) Name this" in user.refold("sessions", "--helpers")
    assert "on for Claude Code and Codex" in user.refold("status")

    user.standin.script = [httpx2.Response(429, headers=quota, json={})]
    user.ask(messages=[{"role": "user", "content": "Again."}])
    eventually(
        lambda: "window · 0 folds · quota 5h 42%" in user.refold("statusline", input='{"session_id": "one"}')
    )

    processes = user.folder.roll.present("keeper", "proxy")
    user.refold("off")
    assert not any(living(process.pid) for process in processes)
    assert files_in(user.home) == before
    assert not user.folder.path.exists()


def test_whatever_is_killed_the_next_call_works(user):
    user.refold("on", "claude")

    kill(user.process("proxy"))
    assert user.ask().status_code == 200
    old = user.process("proxy")
    kill(user.process("keeper"))
    eventually(lambda: not living(old.pid))
    assert user.ask().status_code == 200

    with user.open_session():
        eventually(lambda: user.process("session"))
        kill(user.process("keeper"), user.process("proxy"))
        eventually(lambda: user.process("keeper") and switch.is_listening(user.folder.read()))
        assert user.ask().status_code == 200

        url = user.url
        assert "stays for 1 open session" in user.refold("off")
        assert post_message(url).status_code == 200
    eventually(lambda: not user.folder.path.exists())


def test_new_settings_take_hold_and_a_slip_in_them_changes_nothing(user):
    user.refold("on", "claude")
    config.user_file().parent.mkdir(parents=True)

    for text in ("shadow = true", "shadow = tru"):
        old = user.process("proxy")
        config.user_file().write_text(text)
        eventually(lambda old=old: not living(old.pid))

        assert user.ask().status_code == 200
        assert b"refold_recall" not in user.standin.calls[-1].content


def test_a_port_that_was_taken_is_given_up(user):
    original = user.settings.read_bytes()
    user.refold("on", "claude")
    old = user.folder.read()
    kill(user.process("keeper"), user.process("proxy"))
    eventually(lambda: not switch.is_listening(old))

    with socket.create_server(("127.0.0.1", old.port)):
        user.folder.wake()
        eventually(lambda: (new := user.folder.read()).port != old.port and switch.is_listening(new))

        assert old.token not in user.url
        assert user.ask().status_code == 200
    user.refold("off")
    assert user.settings.read_bytes() == original


def test_once_refold_is_uninstalled_the_hosts_get_their_settings_back(user, monkeypatch):
    original = user.settings.read_bytes()
    monkeypatch.setattr(switch, "_start", lambda folder, service, _: folder.write(service))
    service = switch.switch_on(user.folder, [PROGRAMS["claude"]]).service
    user.folder.write(replace(service, program=str(user.home / "gone")))
    monkeypatch.setattr(keeper, "PATIENCE_SECONDS", 0)

    keeper.keep(user.folder, None)

    assert user.settings.read_bytes() == original
    assert "switched itself off: cannot run" in user.refold("doctor", code=1)


def test_a_proxy_that_cannot_start_changes_no_setting(user, monkeypatch):
    before = files_in(user.home)
    monkeypatch.setenv("REFOLD_PRICES", "missing.toml")

    assert "cannot read prices" in user.refold("on", "claude", code=1)
    assert files_in(user.home) == before
    assert not user.folder.path.exists()


@pytest.mark.parametrize(
    ("in_shell", "upstream"), [("http://now.test", "http://now.test"), ("", "https://api.anthropic.com")]
)
def test_a_session_keeps_the_base_url_that_its_shell_gave_it(user, monkeypatch, in_shell, upstream):
    user.settings.write_text("{}")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://earlier.test")
    monkeypatch.setattr(switch, "_start", lambda folder, service, _: folder.write(service))
    service = switch.switch_on(user.folder, [PROGRAMS["claude"]]).service
    user.folder.roll.sign_in("keeper")  # so that none is started
    monkeypatch.setenv("ANTHROPIC_BASE_URL", in_shell)

    hook = shlex.join(user.folder.command(service, "hook"))
    host = f"CLAUDE_PROJECT_DIR=/work ANTHROPIC_BASE_URL={user.url} {hook}; exit $?"
    subprocess.run(host, shell=True, input=b'{"session_id": "one"}', check=True)

    url = SessionUpstreams(named=service.routes).url(
        "/to/claude-code/v1", b"", {"x-claude-code-session-id": "one"}
    )
    assert url == f"{upstream}/v1"


def test_a_login_item_quotes_its_command(tmp_path):
    files = [tmp_path / "user/refold.service", tmp_path / "user/wants/refold.service"]

    login.run_at_login(["/my apps/100%/refold", "$x"], files)
    assert 'ExecStart="/my apps/100%%/refold" "$$x"\n' in files[1].read_text()

    login.remove_from_login(files)
    assert list(tmp_path.iterdir()) == []


def test_status_shows_the_proxys_settings_and_where_each_came_from(user, monkeypatch, tmp_path):
    config.user_file().parent.mkdir(parents=True)
    config.user_file().write_text('fidelity = 0.7\nopenai_upstream = "http://127.0.0.1:9/v1?key=secret"')
    (own := user.project / "refold.toml").write_text('keep_tools = ["Read", "Ask"]')
    monkeypatch.setenv("REFOLD_CEILING", "60000")
    monkeypatch.setenv("REFOLD_STORE", str(tmp_path / "proxys.db"))
    assert "ceiling = 60,000, from REFOLD_CEILING\n" in user.refold("status")
    user.refold("on", "claude")
    assert "differs" not in user.refold("status")

    monkeypatch.delenv("REFOLD_CEILING")
    monkeypatch.setenv("REFOLD_CHECKPOINT_BUDGET", "9000")
    monkeypatch.setenv("REFOLD_STORE", str(tmp_path / "shells.db"))
    shown = user.refold("status")
    for line in (
        "ceiling = 60,000, from REFOLD_CEILING at `refold on`",
        f"fidelity = 0.7, from {config.user_file()}",
        f"keep_tools = Read,Ask, from {own}",
        "REFOLD_CEILING, REFOLD_CHECKPOINT_BUDGET and REFOLD_STORE. To apply this shell's: refold on",
        f"Store     {tmp_path / 'proxys.db'}",
    ):
        assert line in shown
    assert "checkpoint_budget" not in shown and "secret" not in shown

    own.write_text("celing = 1000")
    config.user_file().write_text("fidelity =")
    shown = user.refold("status", code=1)
    assert "is on for Claude Code" in shown and "fidelity = 0.7" in shown and "keep_tools" not in shown
    assert f"Ignored   {own}, line 1: there is no setting 'celing'" in shown
    found = json.loads(user.refold("status", "--json", code=1))
    assert (found["policy"]["ceiling"], len(found["faults"])) == (60_000, 2)
