import json

import pytest
from typer.testing import CliRunner

from refold.cli.app import app
from tests.replay.recordings import CODEX, long_session, write_lines


@pytest.fixture
def folder(tmp_path):
    sessions = tmp_path / "sessions"
    sessions.mkdir()
    (sessions / "long.json").write_text(json.dumps(long_session()))
    write_lines(sessions / "[red]\x1b[2J.jsonl", [*CODEX, "a broken line"])
    return sessions


def run(*arguments):
    return CliRunner().invoke(app, ["replay", *map(str, arguments)])


def test_tables_say_that_the_bill_is_simulated_and_names_stay_text(folder):
    outcome = run(folder, "--jobs", 1)
    assert outcome.exit_code == 0, outcome.output
    assert "[red]\\x1b[2J.jsonl (codex, 2 calls, 1 broken line skipped)" in outcome.stdout
    assert "Total (2 files, 19 calls)" in outcome.stdout
    assert "simulated" in outcome.stdout


def test_a_comparison_over_processes_totals_its_files(folder):
    outcome = run(folder, "--compare", "--ceiling", 60_000, "--jobs", 2, "--json")
    report = json.loads(outcome.stdout)
    total = report["total"]
    assert list(total) == [
        "no manager",
        "compaction at 150k",
        "compaction at 50k",
        "clearing at 100k",
        "refold",
        "refold, model",
        "refold, provider",
        "refold, clear",
    ]
    assert all(
        scores["folds"] and not scores["refusals"] for name, scores in total.items() if "refold" in name
    )
    assert total["refold"]["bill"] == pytest.approx(
        sum(f["managers"]["refold"]["bill"] for f in report["files"])
    )
    assert (total["refold"]["words"], total["refold"]["refusals"]) == (1, 0)
    assert total["refold"]["peak_window"] <= 60_000 < total["no manager"]["peak_window"]


def test_an_unreadable_file_is_named_and_the_others_still_run(folder):
    outcome = run(folder / "absent.json", folder / "long.json", "--jobs", 1)
    assert outcome.exit_code == 1
    assert outcome.stderr == f"refold: {folder / 'absent.json'}: No such file or directory\n"
    assert "long.json (messages, 17 calls)" in outcome.stdout


def test_only_a_store_named_on_the_command_line_is_written(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("REFOLD_STORE", str(tmp_path / "real.db"))
    assert run(folder / "long.json").exit_code == 0
    assert run(folder / "long.json", "--store", tmp_path / "kept.db").exit_code == 0
    assert [path.name for path in tmp_path.glob("*.db")] == ["kept.db"]
