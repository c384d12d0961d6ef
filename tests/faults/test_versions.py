"""Migrations, stores of other versions, and moving between kinds of store."""

import os
import subprocess
import sys
from contextlib import closing
from itertools import pairwise

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from typer.testing import CliRunner

from refold import Refold, StoreError
from refold.cli.upkeep import commands
from refold.memory.exporting import json_lines
from refold.store.database import Database
from refold.store.schema import metadata
from tests.exchange.support import extends, recall
from tests.faults.support import is_billed_once, read_file, restart


def exported(refold):
    return list(json_lines(refold.engine.memory, verbatim=True))


def test_the_migrations_build_the_schema(database):
    def declared(name, kind, _):
        return kind != "table" or "_fts" not in name  # the postings are made in each store's own SQL

    with database.read() as connection:
        options = {"version_table": "refold_version", "include_name": declared}
        assert compare_metadata(MigrationContext.configure(connection, opts=options), metadata) == []
    assert {"entries", "passages", "records"} <= metadata.tables.keys()


def test_a_store_from_a_newer_version_is_refused_and_untouched(location, new_agent):
    with Refold(location, "team") as older, closing(Database(location)) as raw:
        older.remember("We deploy on Tuesdays.")
        before = exported(older)
        with raw.write() as connection:
            connection.exec_driver_sql("UPDATE refold_version SET version_num = '9999'")
        files = (
            {file: file.stat().st_mtime_ns for file in raw.path.parent.glob("store.db*l")} if raw.path else {}
        )

        agent = new_agent(location)
        assert agent.ask("Hello.").content[-1].text == "Hello."
        with pytest.raises(StoreError, match=r"newer refold \(format 9999\); upgrade refold"):
            agent.refold.remember("We deploy on Thursdays.")

        assert exported(older) == before
        assert {file: file.stat().st_mtime_ns for file in files} == files
        with raw.read() as connection:
            assert connection.exec_driver_sql("SELECT version_num FROM refold_version").scalar() == "9999"


def test_a_live_session_goes_on_as_its_store_moves_to_postgresql_and_back(tmp_path, postgres_url, new_agent):
    def run(*arguments):
        done = CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == 0, done.output

    stores = [tmp_path / "first.db", postgres_url, tmp_path / "last.db"]
    agent = new_agent(stores[0])
    rule = agent.refold.remember("Answer in French.", pin=True)
    agent.refold.correct(rule, "Answer in Welsh.")
    agent.refold.forget(agent.refold.remember("A mistake."))
    for number, (old, new) in enumerate(pairwise(stores)):
        agent.work_through_folds(1)
        agent.ask(recall(query="part 1"), "Found it.")
        agent.history.append({"role": "user", "content": "Carry on."})
        agent.work()
        before, sent = exported(agent.refold), agent.sent

        run("export", tmp_path / f"{number}.jsonl", "--verbatim", "--store", old)
        run("import", tmp_path / f"{number}.jsonl", "--store", new)
        restart(agent, store=new)

        assert exported(agent.refold) == before
        with agent.refold.steer("hold"):
            read_file(agent, lines=5)
        assert extends(agent.sent, sent)
        assert any("numbered 1," in hit.text for hit in agent.refold.recall("part 1"))
    assert len(agent.refold.sessions()) == 1
    assert is_billed_once(agent)
    assert agent.standin.refused == []


def test_a_named_but_unusable_server_fails_the_tests(tmp_path, request):
    test = "tests/search/test_indexing.py::test_an_entry_that_commits_after_a_later_one_is_indexed"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--tb=no", test],
        env={**os.environ, "REFOLD_TEST_POSTGRES": f"postgresql:///none?host={tmp_path}"},
        cwd=request.config.rootpath,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "1 error" in done.stdout) == (1, True), done.stdout
