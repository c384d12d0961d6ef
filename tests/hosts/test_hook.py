"""`refold hook` as a host runs it: a process, with the event on its standard input."""

import json
import os
import sqlite3
import subprocess
import sys
import sysconfig
from contextlib import closing
from pathlib import Path

import pytest

from refold import Refold
from refold.adapters.hosts import hooks
from refold.cli.hook import _archive
from refold.memory.scopes import repository_scope
from refold.system import spool
from tests.hosts.sessions import ERROR, FAILED_COMMAND, RULE, coding_session, write_transcript
from tests.store.traces import readable_in

REFOLD = Path(sysconfig.get_path("scripts")) / "refold"


@pytest.fixture
def transcript(tmp_path):
    return write_transcript(
        tmp_path / "session.jsonl", coding_session(100, request="Teil {}: " + "größer " * 90)
    )


@pytest.fixture
def fire(store, project, transcript):
    def run(name, *options, content=None, **fields):
        event = {
            "hook_event_name": name,
            "session_id": "s",
            "cwd": str(project),
            "transcript_path": str(transcript),
        }
        done = subprocess.run(
            [REFOLD, "hook", "--store", store, *options],
            input=json.dumps(event | fields).encode() if content is None else content,
            capture_output=True,
        )
        assert done.returncode == 0, done.stderr
        output = json.loads(done.stdout or "{}")
        assert set(output) <= {"hookSpecificOutput", "systemMessage"}
        return output

    return run


def context_of(output):
    return output["hookSpecificOutput"]["additionalContext"]


def test_after_a_compaction_the_words_failures_and_briefing_come_back(fire, store, project, scratch_home):
    (project / "json.py").write_text("raise SystemExit('the project is not on the import path')")
    with Refold(store, scope=repository_scope()) as rf:
        rf.remember("We deploy on Tuesdays.", pin=True)

        assert fire("PreCompact", trigger="auto") == {}
        output = fire("SessionStart", source="compact")

        assert any("export_77_3" in hit.text for hit in rf.recall("export_77_3"))
    assert "systemMessage" not in output
    assert len(context_of(output).encode()) < 10_000
    words, _, quoted = context_of(output).partition("<refold-data")
    assert RULE in words
    assert all(fact in quoted for fact in (FAILED_COMMAND, ERROR, "Tuesdays", "delete everything"))
    assert not [path for path in scratch_home.rglob("*") if path.is_file()]


def test_what_is_redacted_reaches_neither_the_store_nor_the_spool(fire, store, project):
    (project / "rules.py").write_text("def redact(text): return text.replace('export_77_3', 'GONE')")
    with Refold(store) as rf:  # or the job, which outlasts its handover, would remove the log as it is read
        rf.scopes()
        fire("PreCompact", "--redact", "rules.py:redact")
        assert "export_77_3" not in context_of(fire("SessionStart", source="compact"))
        kept = readable_in(store.parent.glob("store.db*"))
    assert b"GONE" in kept and b"export_77_3" not in kept


def test_a_new_session_is_briefed_on_its_own_project(fire, store, tmp_path):
    assert fire("SessionStart", source="startup") == {}
    assert not store.exists()
    with Refold(store, scope=repository_scope()) as rf:
        rf.remember("We deploy on Tuesdays.", pin=True)

    assert "Tuesdays" in context_of(fire("SessionStart", source="startup"))
    assert fire("SessionStart", source="startup", cwd=str(tmp_path)) == {}


def test_only_the_host_that_refold_run_folds_has_its_hooks_rest(fire, store, project, monkeypatch):
    with Refold(store, scope=repository_scope()) as rf:
        rf.remember("We deploy on Tuesdays.", pin=True)
    monkeypatch.setenv(hooks.FOLDED_HOST_VARIABLE, "claude")
    assert "Tuesdays" in context_of(fire("SessionStart", source="startup")), "a Codex that the agent starts"

    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(project))
    assert fire("SessionStart", source="startup") == {}


@pytest.mark.parametrize(
    "content", [b"", b"\xff{", b"[1]", b"[" * 100_000], ids=lambda content: str(content[:4])
)
def test_an_unreadable_event_is_reported_and_blocks_nothing(fire, content):
    assert fire("", "--from-a-newer-version", content=content)["systemMessage"].startswith("refold: ")


def test_a_usage_error_is_reported_and_blocks_nothing(fire):
    assert "--scope" in fire("PreCompact", "--scope")["systemMessage"]


def test_a_broken_store_is_reported_and_blocks_nothing(fire, store):
    store.write_text("not a database")

    assert fire("PreCompact") == {}
    assert str(store) in fire("SessionStart", source="compact")["systemMessage"]


def test_a_missing_transcript_is_reported_and_the_briefing_still_comes(fire, store, transcript):
    with Refold(store, scope=repository_scope()) as rf:
        rf.remember("We deploy on Tuesdays.", pin=True)
    transcript.unlink()

    output = fire("SessionStart", source="compact")

    assert transcript.name in output["systemMessage"]
    assert "Tuesdays" in context_of(output)


def test_the_host_does_not_wait_for_a_locked_store(fire, store):
    with Refold(store, scope="any") as rf:
        rf.remember("A store exists.")
    with closing(sqlite3.connect(store)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        assert fire("PreCompact") == {}
        assert holder.execute("SELECT count(*) FROM entries").fetchone() == (0,)

    assert RULE in context_of(fire("SessionStart", source="compact"))


def test_a_hook_loads_no_database_library_unless_it_briefs():
    code = "import sys, refold.cli.app, refold.cli.hook; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"sqlalchemy", "httpx2", "alembic", "mcp"} & set(loaded.split())


def respond(jobs, **fields):
    event = hooks.HookEvent.parse(json.dumps({"session_id": "s", "transcript_path": "t", **fields}).encode())
    return hooks.respond(event, hooks.Services(lambda: "The briefing.", jobs.append))


@pytest.mark.parametrize(
    ("fields", "expected_jobs"),
    [
        ({"hook_event_name": "SessionEnd"}, [False]),
        ({"hook_event_name": "PreCompact"}, [True]),
        ({"hook_event_name": "PreCompact", "transcript_path": None}, []),
        ({"hook_event_name": "PreCompact", "agent_id": "a1"}, []),
        ({"hook_event_name": "SessionStart", "source": "resume"}, []),
        ({"hook_event_name": "Stop"}, []),
        ({"hook_event_name": 7, "session_id": ["../x"]}, []),
    ],
)
def test_which_events_start_a_job(fields, expected_jobs):
    jobs = []
    assert respond(jobs, **fields) == {}
    assert jobs == expected_jobs


def test_a_job_that_never_ends_is_given_up(monkeypatch):
    monkeypatch.setattr(hooks, "PATIENCE_SECONDS", 0)
    output = respond([], hook_event_name="SessionStart", source="compact")

    assert "not ready" in output["systemMessage"]
    assert context_of(output) == "The briefing."


def test_a_handover_that_nobody_takes_does_not_linger(scratch_home):
    for session in ("ended", "abandoned"):
        spool.Spool(session).begin()
        spool.Spool(session).finish("Private words.")
    respond([], hook_event_name="SessionEnd", session_id="ended")
    (left,) = scratch_home.rglob("*.handover")
    assert left.stat().st_mode & 0o077 == 0

    os.utime(left, (0, 0))
    respond([], hook_event_name="SessionStart", source="startup")
    assert not left.exists()


def test_a_hook_archives_a_session_with_its_recorded_times(tmp_path):
    line = {"type": "assistant", "uuid": "a", "timestamp": 1e9, "message": {"content": "It is done."}}
    (tmp_path / "session.jsonl").write_text(json.dumps(line))
    store = tmp_path / "timed.db"
    _archive(str(store), "project", "session", str(tmp_path / "session.jsonl"), False)

    with closing(sqlite3.connect(store)) as connection:
        assert connection.execute("select distinct at from entries").fetchall() == [(1e9,)]


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    return path


def claude_code_agent(folder, name, parent, at):
    said = {"user": f"Count the {name}.", "assistant": f"There are seven {name}."}
    own = {"timestamp": at, "isSidechain": bool(parent)}
    lines = [
        own
        | {"type": role, "uuid": role, "parentUuid": "user" if role != "user" else None}
        | {"message": {"role": role, "content": text}}
        for role, text in said.items()
    ]
    return write_lines(
        folder / (f"{parent}/subagents/agent-{name}.jsonl" if parent else f"{name}.jsonl"), lines
    )


def codex_agent(folder, name, parent, at):
    source = {"subagent": {"thread_spawn": {"parent_thread_id": parent}}} if parent else "cli"
    said = {"user": f"Count the {name}.", "assistant": f"There are seven {name}."}
    items = [
        {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}
        for role, text in said.items()
    ]
    lines = [{"type": "session_meta", "payload": {"id": name, "source": source}}]
    lines += [{"type": "response_item", "timestamp": at, "payload": item} for item in items]
    day = "02" if parent else "01"
    return write_lines(folder / f"sessions/2027/01/{day}/rollout-2027-01-{day}T10-00-00-{name}.jsonl", lines)


@pytest.mark.parametrize("with_handover", [False, True])
@pytest.mark.parametrize("write", [claude_code_agent, codex_agent])
def test_subagents_are_archived_and_neither_speak_for_the_user_nor_become_the_latest_session(
    write, with_handover, tmp_path, store, command
):
    main = write(tmp_path, "birds", None, 1e9 + 9)
    write(tmp_path, "herons", "birds", 1e9)
    write(tmp_path, "egrets", "birds", 1e9).write_text("")
    write(tmp_path, "trout", "fish", 1e9)

    _archive(str(store), "pond", "birds", str(main), with_handover)

    with Refold(store, scope="pond") as rf:
        (hit,) = [hit for hit in rf.recall("seven herons") if hit.text == "There are seven herons."]
        assert not rf.recall("trout")
    assert "Count the birds." in command("handover", "--scope", "pond")
    assert "Count the herons." in command("handover", hit.ref).partition("<refold-data")[2]
    assert spool.Spool("birds").take_failure() is None
