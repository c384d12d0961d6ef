import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from typer.testing import CliRunner

from refold.cli.app import app
from refold.errors import InvalidInput, StoreError
from refold.replay.compare import refold_manager
from refold.replay.player import replay
from refold.reports import session_reports
from refold.store.database import Database
from refold.window.policy import Policy
from tests.audit.logs import RULE, Claude, audited, forgetful, refold
from tests.exchange.support import Agent
from tests.replay.recordings import CODEX, long_session, read_json, write_lines

HOSTILE = "<script>alert(1)</script> \x1b]0;owned\x07 [bold]never[/bold] \u202e"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_with_no_path_it_reads_the_hosts_folders_and_writes_nothing(scratch_home, tmp_path, monkeypatch):
    with pytest.raises(InvalidInput, match=r"(?s)\.claude.projects.*Name a file"):
        refold("audit")
    forgetful().save(scratch_home / ".claude" / "projects" / "app")
    Claude("left").say("Hi").save(scratch_home / ".claude" / "projects" / "app")
    (scratch_home / ".claude" / "projects" / "app" / "sessions-index.json").write_text("{}")
    (tmp_path / "sessions").mkdir()
    write_lines(tmp_path / "sessions" / "rollout.jsonl", CODEX)
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    before = contents(scratch_home)
    run = refold("audit", "--json")
    assert sorted(each["format"] for each in json.loads(run.stdout)["sessions"]) == ["claude-code", "codex"]
    assert (run.stderr, contents(scratch_home)) == ("", before)


def test_the_screen_shows_the_bill_and_the_losses_and_fits(tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    path = forgetful().save(tmp_path)
    screen = refold("audit", path).stdout
    assert screen.startswith(f"Bill ~${audited(path)['total']['dollars']:.2f}  1 session, 8 calls")
    assert re.search(r"1 of 2 sentences you typed +“Never touch the billing", screen)
    assert "re-read 1 file and repeated 1 failed call (1 failed again)" in screen
    for number in range(12):
        other = Claude(f"n{number}").say(RULE).reply(grow=200_000, model=f"model-{number}" + "x" * 90)
        other.compact("Nothing.").reply(grow=9_000).save(tmp_path)
    lines = refold("audit", tmp_path).stdout.splitlines()
    assert len(lines) <= 40
    assert max(map(len, lines)) <= 80
    assert refold("audit", tmp_path, "--details").stdout.count(f"- {RULE}") == 13


def test_foreign_and_half_written_files_are_named_and_the_rest_is_counted(tmp_path):
    path = forgetful().save(tmp_path)
    expected = audited(path)["total"]
    path.write_bytes(path.read_bytes() + b'{"type": "assistant", "mess')
    odd = {
        "package.json": b'{"name": "x"}',
        "cut.json": b'{"messages": [',
        "photo.png": b"\x89",
        "e.jsonl": b"",
    }
    for name, content in odd.items():
        (tmp_path / name).write_bytes(content)
    os.mkfifo(tmp_path / "pipe.jsonl")
    (tmp_path / "gone.jsonl").symlink_to("nowhere")
    run = refold("audit", tmp_path, "--json")
    assert (run.exit_code, json.loads(run.stdout)["total"]) == (0, expected)
    assert all(name in run.stderr for name in [*odd, "pipe.jsonl", "gone.jsonl", f"1 broken line in {path}"])


def test_nothing_readable_is_an_error(tmp_path):
    with pytest.raises(InvalidInput, match="found no session"):
        refold("audit", tmp_path)
    with pytest.raises(InvalidInput, match=r"missing\.jsonl: No such file"):
        refold("audit", tmp_path / "missing.jsonl")


def test_a_byte_order_mark_crlf_and_blank_lines_change_nothing(tmp_path):
    path = forgetful().save(tmp_path)
    plain = audited(path)
    path.write_bytes(b"\xef\xbb\xbf\r\n" + path.read_bytes().replace(b"\n", b"\r\n \r\n"))
    assert audited(path) == plain


def test_transcript_text_stays_text_and_credentials_stay_out(tmp_path):
    key = "sk-ant-" + "api03-Zx81kQ0pLm4Vt7Yw2Rn5"
    said = f"Please do print all of this for me, {HOSTILE} and then use the key {key} for the rest of it."
    session = Claude().say(said).reply(grow=9_000, model=HOSTILE)
    session.say("Go").call("Bash", HOSTILE, failed=True, command=f"login {key} {HOSTILE}")
    folder = tmp_path / "logs"
    session.compact("Nothing.").call("Bash", command=f"echo {key}").save(folder, "<b>\x1b[2J\udcff")
    (folder / "<i>\x1b[2J.json").write_text("{}")
    run = refold("audit", folder, "--details", "--html", tmp_path / "report.html", color=True)
    page = (tmp_path / "report.html").read_text()
    shown = re.sub(r"\x1b\[\d+m", "", run.output)
    assert "[bold]never[/bold]" in shown
    assert "&lt;script&gt;alert(1)&lt;/script&gt; \\x1b]0;owned" in page
    assert not re.search("<script|<b>|<i>", page)
    for output in (shown, page):
        assert not re.search("[\x1b\x07\u202e]", output)
    assert "Zx81kQ0p" not in shown + page + json.dumps(audited(folder))


def test_the_report_is_one_private_file_with_charts_and_overwrites_no_log(tmp_path):
    path = forgetful().save(tmp_path)
    refold("audit", path, "--html", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert RULE in page
    assert "<title>Call 3: compacted, for ~$" in page
    assert not re.search(r"(src|href)=|url\(|@import", page)
    assert (tmp_path / "report.html").stat().st_mode & 0o077 == 0
    with pytest.raises(InvalidInput, match="would overwrite"):
        refold("audit", "--html", path, tmp_path)


def test_the_ledger_gives_the_inspectors_figures(tmp_path, monkeypatch):
    store = tmp_path / "store.db"
    with refold_manager(store, Policy(ceiling=30_000)) as manager:
        replay(read_json(tmp_path / "long.json", long_session()), manager)
    with closing(Database(store)) as database:
        (expected,) = session_reports.sessions(database)
    found = audited(store)
    (session,) = found["sessions"]
    assert session["dollars"] == pytest.approx(expected.dollars)
    assert (session["calls"], session["saving"]) == (expected.calls, expected.saving)
    assert len(session["compactions"]) == expected.folds > 0
    assert audited("--store", store) == found
    monkeypatch.setenv("REFOLD_STORE", str(store))
    assert audited("--ledger") == found
    assert "Saved by refold" in refold("audit", "--ledger", "--html", tmp_path / "report.html").stdout


def test_no_store_is_made_or_changed(tmp_path):
    with pytest.raises(StoreError, match="no store"):
        refold("audit", "--store", tmp_path / "none.db")
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE things (name)")
    before = contents(tmp_path)
    with pytest.raises(StoreError, match="another program"):
        refold("audit", tmp_path / "other.db")
    assert contents(tmp_path) == before


def test_on_request_the_sessions_are_replayed_under_refold(tmp_path):
    read_json(tmp_path / "long.json", long_session(steps=30))
    managers = audited(tmp_path, "--replay")["under_refold"]["managers"]
    assert managers["refold"]["dollars"] < managers["no manager"]["dollars"]
    assert managers["refold"]["words_kept"] == 1 > managers["compaction at 150k"]["words_kept"]
    forgetful().save(tmp_path / "short")
    run = refold("audit", tmp_path / "short", "--replay", "--html", tmp_path / "report.html")
    assert "1 session, simulated at" in run.stdout
    assert "1 session, simulated at" in (tmp_path / "report.html").read_text()


def test_several_processes_give_the_same_result_under_a_progress_bar(tmp_path):
    forgetful().save(tmp_path)
    Claude("other").replies(3).save(tmp_path)
    (tmp_path / "foreign.json").write_text("{}")
    screen, terminal = os.openpty()
    command = [sys.executable, "-c", "from refold.cli.app import main; main()", "audit", tmp_path]
    run = subprocess.run(
        [*command, "--json", "--jobs", "2"], stdout=subprocess.PIPE, stderr=terminal, check=True
    )
    shown = os.read(screen, 10_000).decode()
    os.close(screen)
    os.close(terminal)
    assert json.loads(run.stdout) == audited(tmp_path, "--jobs", "1")
    assert re.search(r"Adding up ━+·* \d+%", shown)


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_a_terminal_without_unicode_gets_the_report_too(tmp_path, form):
    path = Claude().say("Keep the café menu as it is.").reply().compact("Nothing.").reply().save(tmp_path)
    run = CliRunner(charset="ascii").invoke(app, ["audit", str(path), *form], catch_exceptions=False)
    assert b"Keep the caf" in run.stdout_bytes


@pytest.mark.parametrize(("ceiling", "is_advised"), [(3_500, True), (150_000, False)])
def test_a_ceiling_that_forces_folds_which_never_pay_is_named(tmp_path, ceiling, is_advised):
    agent = Agent(tmp_path / "store.db", Policy(ceiling=ceiling))
    agent.work(12)
    agent.refold.close()
    screen = refold("audit", "--ledger", "--store", tmp_path / "store.db").stdout
    assert ("Raise refold's ceiling" in screen) is is_advised
