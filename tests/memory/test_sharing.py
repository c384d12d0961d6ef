"""Records that travel through git, and the hosts' own memory files."""

import json
import re
import subprocess
from contextlib import chdir
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from refold import InvalidInput, Refold
from refold.cli.app import app
from refold.memory.scopes import repository_scope
from refold.memory.sharing import records_file
from refold.memory.sharing.merging import SharedRecord
from tests.memory.support import GITHUB_TOKEN

FILE = "MEMORY.md"


class Teammate:
    def __init__(self, folder, empty_store):
        self.folder, self.store = folder, folder.with_suffix(".db")
        self.store.write_bytes(empty_store)
        self.rf = Refold(self.store, repository_scope(folder))

    def run(self, *arguments):
        with chdir(self.folder):
            return (
                CliRunner()
                .invoke(app, [*arguments, "--store", str(self.store)], catch_exceptions=False)
                .output
            )

    def imports(self, *arguments):
        printed = self.run("import", *map(str, arguments), "--json")
        return json.loads(printed[printed.index("{\n") :])

    def git(self, *arguments):
        identity = ["-c", "user.name=a", "-c", "user.email=a@b.test"]
        subprocess.run(["git", *identity, *arguments], cwd=self.folder, check=True, capture_output=True)

    def share(self):
        self.run("export", FILE, "--records")
        self.git("add", FILE)
        self.git("commit", "-m", "Memory")

    @property
    def texts(self):
        return sorted(record.text for record in self.rf.records())


@pytest.fixture
def ann(tmp_path, empty_store):
    subprocess.run(["git", "init", "-q", tmp_path / "ann"], check=True)
    return Teammate(tmp_path / "ann", empty_store)


@pytest.fixture
def bob(ann, tmp_path, empty_store):
    subprocess.run(["git", "clone", "-q", ann.folder, tmp_path / "bob"], check=True)
    return Teammate(tmp_path / "bob", empty_store)


def test_a_teammates_clone_recalls_a_record_that_came_through_git(ann, bob):
    days = ann.rf.remember("We deploy on Tuesdays.", "rule", pin=True)
    ann.rf.remember("Ships to 9 Oak Road.", key="address", tags={"crm": "a; <b>"}, expires="2099-06-01")
    ann.rf.remember("The cache is flaky.", author="agent")
    ann.rf.remember(f"The token is {GITHUB_TOKEN}.")
    ann.share()
    bob.git("pull")

    assert bob.imports(FILE)["added"] == 4
    assert "Tuesdays" in bob.run("recall", "deploy")
    assert GITHUB_TOKEN not in (shared := (bob.folder / FILE).read_text())
    assert bob.run("export", "--records") == shared, "every detail came across, and makes no diff"
    assert bob.imports(FILE)["known"] == ann.imports(FILE)["known"] == 4

    ann.rf.correct(ann.rf.correct(days, "We deploy on Mondays."), "We deploy on Fridays.")
    ann.share()
    assert ann.imports(bob.folder / FILE)["known"] == 4, "an old file takes no correction back"
    bob.rf.forget(next(record for record in bob.rf.records() if "flaky" in record.text))
    bob.git("pull")
    assert bob.imports(FILE)["corrected"] == 1
    assert [text for text in bob.texts if re.search("deploy|flaky", text)] == ["We deploy on Fridays."]


def test_edits_in_a_pull_request_are_taken_in(ann):
    ann.rf.remember("We deploy on Tuesdays.")
    ann.share()
    path, original = ann.folder / FILE, (ann.folder / FILE).read_text()

    for day in ("Mondays", "Fridays", "Fridays"):
        edited = original.replace("Tuesdays", day) + "* Written\n  by hand.\n"
        path.write_bytes(edited.replace("\n", "\r\n").encode("utf-8-sig"))
        ann.imports(FILE)
        assert ann.texts == [f"We deploy on {day}.", "Written\nby hand."]


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("<<<<<<< HEAD", "merge conflict"),
        ("loose", "indent"),
        ("- A.\n  <sub>expires soon</sub>", "not a time"),
    ],
)
def test_a_damaged_file_changes_nothing(ann, ending, cause):
    (ann.folder / FILE).write_text(ann.run("export", "--records") + f"- Sound.\n{ending}\n")

    with pytest.raises(InvalidInput, match=f"line 4: .*{cause}"):
        ann.imports(FILE)
    assert ann.texts == []


@given(
    st.lists(st.sampled_from(["<sub>pinned</sub>", "\n", "- ", "## Rules", "\\", "`", "<", "![", " ", "é"]))
)
def test_any_text_comes_back_as_it_was(pieces):
    record = SharedRecord(f"a{''.join(pieces)}z", "fact", "x, line 2", id="0" * 12)

    assert records_file.read(f"{records_file.MARK} 1.\n{records_file._item(record, True)}", "x") == [record]


def test_the_records_of_an_export_go_to_the_scope_that_is_named(ann, bob):
    ann.rf.remember("We deploy on Tuesdays.")
    ann.run("export", str(export := ann.folder / "all.jsonl"))

    for scope in (bob.rf.scope, "second"):
        assert bob.imports(export, "--scope", scope)["added"] == 1
        assert "Tuesdays" in bob.run("recall", "deploy", "--scope", scope)

    bob.run("export", str(export))
    with pytest.raises(InvalidInput, match="would mix"):
        ann.imports(export, "--scope", "third")


INSTRUCTIONS = """\
# My project
@AGENTS.md

<!-- private -->
## Testing
- Never use `xdist`.
  - Not even locally.
- Seed every test.

Run this:

```sh
# all of it
make test
```
"""
NOTE = "---\nname: Terse\ndescription: Style\ntype: feedback\n---\nNo summaries.\n\n**Why:** noise.\n"


def test_instructions_and_auto_memory_become_records(ann, scratch_home):
    (ann.folder / "CLAUDE.md").write_text(INSTRUCTIONS)
    (ann.folder / "AGENTS.md").write_text("Use tabs.")
    notes = Path(scratch_home, ".claude/projects", re.sub(r"\W|_", "-", str(ann.folder)), "memory")
    notes.mkdir(parents=True)
    (notes / "terse.md").write_text(NOTE)
    (notes / "MEMORY.md").write_text("- [Terse](terse.md) — style\n- The build needs Java.\n")

    ann.imports("--memories")

    assert {(record.author, record.kind, record.text) for record in ann.rf.records()} == {
        ("person", "rule", "Testing: Never use `xdist`.\n  - Not even locally."),
        ("person", "rule", "Testing: Seed every test."),
        ("person", "rule", "Testing: Run this:\n```sh\n# all of it\nmake test\n```"),
        ("person", "rule", "Use tabs."),
        ("agent", "rule", "No summaries.\n\n**Why:** noise."),
        ("agent", "fact", "The build needs Java."),
    }
    assert ann.imports(notes)["known"] == 2
    for words in ("Use spaces.", "Use tabs."):
        (ann.folder / "AGENTS.md").write_text(words)
        assert ann.imports("AGENTS.md")["retired"] == 1
        assert [text for text in ann.texts if text.startswith("Use")] == [words]
