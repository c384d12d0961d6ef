import io
import json
import subprocess
import sys

import pytest

from refold import Refold
from refold.cli.app import main
from refold.memory.scopes import repository_scope
from tests.memory.support import GITHUB_TOKEN, user


@pytest.fixture
def rf(tmp_path, monkeypatch, empty_store):
    """The store and the scope that the commands use by default."""
    (tmp_path / ".git").mkdir()
    (tmp_path / "store.db").write_bytes(empty_store)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REFOLD_STORE", str(tmp_path / "store.db"))
    with Refold(scope=repository_scope()) as rf:
        yield rf


@pytest.fixture
def refold(rf, monkeypatch, capsys):
    """Gives what a command printed, parsed after --json; or, with `fails`, its message."""

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["refold", *arguments])
        with pytest.raises(SystemExit) as exit_:
            main()
        printed = capsys.readouterr().out
        assert bool(exit_.value.code) == fails, exit_.value.code
        return str(exit_.value.code) if fails else json.loads(printed) if "--json" in arguments else printed

    return run


def test_a_recall_loads_neither_other_commands_nor_postgresql(rf):
    rf.remember("The staging port is 8080.")
    listing = "import atexit, sys; atexit.register(lambda: print(*sys.modules))"
    code = f"{listing}; from refold.cli.main import main; main()"
    printed = subprocess.check_output([sys.executable, "-c", code, "recall", "staging port"], text=True)
    assert "The staging port is 8080." in printed
    assert not {"refold.cli.proxy", "sqlalchemy.dialects.postgresql", "alembic"} & set(printed.split())


def test_a_text_is_forgotten_from_an_option_or_standard_input(refold, rf, monkeypatch):
    rf.remember("The PIN is 4471 and the code is heron.")
    assert refold("forget", "--text", "4471", "--json")["records"] == 1
    monkeypatch.setattr(sys, "stdin", io.StringIO("heron\n"))
    refold("forget", "--text", "-")
    assert rf.records()[0].text.count("[forgotten at the user's request]") == 2
    assert "name one thing" in refold("forget", "--text", "PIN", "--all", fails=True)


def test_a_records_life(refold, rf):
    [ref] = rf.ingest([user("Let us deploy on Tuesdays from now on.")])
    old = refold("remember", "We deploy on Tuesdays.", "--kind", "decision", "--source", ref, "--json")
    assert "Already there" in refold("remember", "We deploy on Tuesdays.")
    assert refold("pin", old["id"], "--json")["pinned"]
    new = refold("correct", old["id"], "We deploy on Thursdays.", "--reason", "moved", "--json")
    assert new["pinned"]
    assert not refold("pin", old["id"], "--off", "--json")["pinned"]

    assert [hit["ref"] for hit in refold("recall", "deploy", "--json")] == [new["id"], ref]
    assert "> We deploy on Thursdays." in refold("recall")
    versions = refold("why", new["id"], "--json")
    assert [(version["current"], version["turn"]) for version in versions] == [
        (False, "Let us deploy on Tuesdays from now on."),
        (True, None),
    ]
    assert ref in refold("forget", new["id"])
    assert "Nothing found" in refold("recall")


def test_show_is_the_owners_view_of_any_scope(refold, rf):
    message = user(f"token {GITHUB_TOKEN} \x1b[2J\u202e")
    [ref] = rf.ingest([message], scope="other")
    assert refold("show", ref, "--json") == message
    assert f"token {GITHUB_TOKEN} \\x1b[2J\\u202e" in refold("show", ref)
    assert "\x1b" not in refold("recall", "token", "--scope", "other")
    assert "unknown ref" in refold("show", ref, "--scope", "third", fails=True)


def test_a_session_and_a_scope_are_forgotten(refold, rf):
    rf.ingest([user("heron")])
    rf.remember("An egret.")
    assert refold("forget", "--session", rf.recall("heron")[0].session, "--json")["entries"] == 1
    assert refold("forget", "--all", "--yes", "--json")["records"] == 1


def test_export_import_and_prune(refold, rf):
    rf.ingest([user("heron")], at="2020-01-01")
    rf.remember("An egret.")
    refold("export", "all.jsonl", "--verbatim")
    assert "# Records of" in refold("export", "--format", "markdown")
    assert refold("prune", "--older-than", "90d", "--max-size", "1GB", "--compact", "--json")["entries"] == 1
    assert rf.recall("heron") == []
    assert "Added entries: 1." in refold("import", "all.jsonl")
    assert rf.recall("heron")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["remember", ""], "cannot be empty"),
        (["remember", "ok", "--scope", "a//b"], "single slashes"),
        (["why", "0123456789ab"], "unknown ref"),
        (["show", "\x1b[2J"], "is not a ref"),
        (["forget"], "name one thing"),
        (["forget", "0123456789ab", "--all"], "name one thing"),
        (["recall", "a", "--store", "typo.db"], "there is no store"),
        (["import", "missing.jsonl"], "cannot read"),
        (["prune"], "--older-than"),
        (["prune", "--older-than", "90"], "a number and a unit"),
    ],
)
def test_a_mistake_gets_one_line(refold, arguments, message):
    error = refold(*arguments, fails=True)
    assert message in error
    assert error.isprintable()


def test_approving_shares_an_agents_record_with_nested_scopes(refold, rf):
    saved = rf.remember("We ship on Fridays.", author="agent", scope="acme")
    assert refold("recall", "--scope", "acme/bob", "--json") == []
    assert "by a person" in refold("approve", saved.id, "--scope", "acme")
    assert "Fridays" in refold("recall", "--scope", "acme/bob")
