import json
from contextlib import closing

import pytest

from refold import Refold
from refold.errors import InvalidInput
from refold.hosts.logs.folders import find_files
from refold.memory.importing import import_transcripts
from refold.memory.scopes import repository_scope
from refold.memory.service import Memory
from refold.replay.transcripts import read_transcript
from refold.store.database import Database
from tests.audit.logs import RULE, Claude, forgetful, refold
from tests.replay.recordings import CODEX, write_lines


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("REFOLD_STORE", str(tmp_path / "store.db"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "store.db"


def imported(*arguments, **options):
    return json.loads(refold("import", *arguments, "--json", **options).stdout)


def test_what_a_summary_dropped_can_be_recalled_at_once_with_its_date(tmp_path):
    assert "Added 16 messages from 1 session." in refold("import", forgetful().save(tmp_path)).stdout
    found = refold("recall", "billing tables").stdout
    assert RULE in found
    assert "2026-03-01" in found


def test_importing_again_adds_only_what_is_new(tmp_path):
    session = forgetful()
    path = session.save(tmp_path)
    assert [imported(path)["added"], imported(path)["added"]] == [16, 0]
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert imported(path)["added"] == 0
    assert imported(session.replies(2).save(tmp_path))["added"] == 4


@pytest.mark.parametrize("lines", [forgetful().lines, CODEX], ids=["claude-code", "codex"])
def test_a_file_caught_at_any_line_later_repeats_at_most_its_unfinished_message(tmp_path, store, lines):
    whole = write_lines(tmp_path / "whole.jsonl", lines)
    messages = len(read_transcript(whole).messages)
    with closing(Database(store)) as database, closing(Memory(database)) as memory:
        for length in range(1, len(lines)):
            paths = [write_lines(tmp_path / "part.jsonl", lines[:length]), whole]
            added = import_transcripts(memory, find_files(paths), read_transcript, f"scope-{length}").added
            assert messages <= added <= messages + 1


def test_what_was_forgotten_does_not_come_back(tmp_path, store):
    path = forgetful().save(tmp_path)
    imported(path, "--scope", "app")
    with Refold(store, "app") as memory:
        memory.forget(memory.recall("billing tables")[0].ref)
    assert imported(path, "--scope", "app")["added"] == 0
    assert RULE not in refold("recall", "billing tables", "--scope", "app").stdout


def test_each_session_goes_to_the_repository_that_it_ran_in(tmp_path, scratch_home):
    (tmp_path / "app" / ".git").mkdir(parents=True)
    projects = scratch_home / ".claude" / "projects"
    Claude("a", cwd=str(tmp_path / "app")).say(RULE).reply().save(projects)
    Claude("b", cwd="/not/on/this/machine").say("Something else.").reply().save(projects)
    assert imported("--hosts")["scopes"] == {repository_scope(tmp_path / "app"): 1, repository_scope(): 1}
    assert RULE not in refold("recall", "billing tables").stdout


def test_foreign_files_are_named_and_skipped(tmp_path):
    forgetful().save(tmp_path / "logs")
    (tmp_path / "logs" / "package.json").write_text("{}")
    run = refold("import", tmp_path / "logs")
    assert "package.json: JSON, but neither" in run.stderr
    assert "from 1 session" in run.stdout
    with pytest.raises(InvalidInput, match=r"^-: JSON, but neither"):
        refold("import", "-", input="{}")


def test_standard_input_takes_a_transcript_or_an_export_however_it_was_saved(tmp_path):
    assert imported("-", input=forgetful().save(tmp_path).read_bytes())["added"] == 16
    export = b"\xef\xbb\xbf\r\n" + refold("export").stdout_bytes.replace(b"\n", b"\r\n")
    assert imported("-", "--store", tmp_path / "other.db", input=export)["added"]["entries"] == 16
