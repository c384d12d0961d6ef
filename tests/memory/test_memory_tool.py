import anyio
import pytest
from anthropic.lib.tools import ToolError
from anthropic.types.beta import BetaMemoryTool20250818ViewCommand

from refold.adapters.memory_tool import async_memory_tool, memory_tool
from refold.errors import InvalidInput
from refold.memory import briefing
from tests.memory.support import contents

NOTES = "/memories/project/notes.md"


@pytest.fixture
def run(memory):
    tool = memory_tool(memory, "acme")
    tool.call({"command": "create", "path": NOTES, "file_text": "heron\negret\nheron again\n"})
    return lambda command, **arguments: tool.call({"command": command, **arguments})


def test_every_edit_is_a_version_and_the_latest_is_recalled(run, acme, memory):
    assert "     2\tstork" in run("str_replace", path=NOTES, old_str="egret", new_str="stork")
    run("insert", path=NOTES, insert_line=0, insert_text="# Birds\n")
    run("str_replace", path=NOTES, old_str=" again")
    run("rename", old_path="/memories/project", new_path="/memories/birds")

    assert run("view", path="/memories/birds/notes.md", view_range=[3, -1]).endswith(
        "     3\tstork\n     4\theron"
    )
    [hit] = acme.recall("stork")
    assert (hit.text, hit.record.path) == ("# Birds\nheron\nstork\nheron\n", "/memories/birds/notes.md")
    assert acme.recall("egret") == []
    assert briefing.opening(memory, "acme", "birds heron stork").text == ""

    run("delete", path="/memories/birds")
    assert acme.recall("stork") == []
    reasons = [version.reason for version in acme.history(hit.ref)]
    assert reasons == [None, "edited", "edited", "edited", f"renamed from {NOTES}", "deleted"]


def test_a_directory_is_listed_two_levels_deep(run, memory):
    for path in ("/memories/a/b/c.md", "/memories/.hidden", "/memories/project2"):
        run("create", path=path, file_text="12345")
    assert run("view", path="/memories/").splitlines()[1:] == [
        "39B\t/memories",
        "5B\t/memories/a/",
        "5B\t/memories/a/b/",
        "24B\t/memories/project/",
        f"24B\t{NOTES}",
        "5B\t/memories/project2",
    ]
    view = BetaMemoryTool20250818ViewCommand(command="view", path="/memories")
    assert memory_tool(memory, "acme/ann").view(view).splitlines()[1:] == ["0B\t/memories"]


def test_a_long_file_is_truncated_and_can_be_overwritten(run):
    run("create", path=NOTES, file_text="a line of notes\n" * 3_000)
    assert len(run("view", path=NOTES)) < 16_200
    assert run("view", path=NOTES, view_range=[3_000, 3_000]).endswith("  3000\ta line of notes")


@pytest.mark.parametrize(
    ("command", "arguments", "message"),
    [
        *[
            ("create", {"path": path, "file_text": "x"}, "not inside")
            for path in (
                "/etc/a",
                "/memories/../a",
                "/memories2/a",
                "memories/a",
                "/memories/%2e%2e/a",
                "/memories/a\n",
            )
        ],
        ("create", {"path": "/memories/project", "file_text": "x"}, "already exists"),
        ("create", {"path": f"{NOTES}/a", "file_text": "x"}, "is a file"),
        ("create", {"path": NOTES, "file_text": "x" * 100_001}, "the limit"),
        ("create", {"path": NOTES}, "must be a string"),
        ("view", {"path": "/memories/none"}, "does not exist"),
        ("view", {"path": NOTES, "view_range": [9, 10]}, "view_range"),
        ("str_replace", {"path": NOTES, "old_str": "heron", "new_str": "x"}, "lines 1, 3"),
        ("str_replace", {"path": NOTES, "old_str": "crane", "new_str": "x"}, "is not in"),
        ("str_replace", {"path": "/memories/project", "old_str": "heron"}, "is a directory"),
        ("insert", {"path": NOTES, "insert_line": 4, "insert_text": "x"}, "from 0 to 3"),
        ("delete", {"path": "/memories"}, "itself"),
        ("rename", {"old_path": NOTES, "new_path": "/memories/project"}, "already exists"),
        ("rename", {"old_path": "/memories/project", "new_path": "/memories/project/a"}, "into itself"),
        ("rename", {"old_path": NOTES, "new_path": "/tmp/a"}, "not inside"),
        ("append", {"path": NOTES}, "must be one of"),
    ],
)
def test_a_bad_command_is_a_tool_error_and_changes_nothing(run, database, command, arguments, message):
    before = contents(database)
    with pytest.raises(ToolError, match=message):
        run(command, **arguments)
    assert contents(database) == before


def test_the_async_tool_shares_the_files(run, memory):
    tool = async_memory_tool(memory, "acme")
    anyio.run(tool.call, {"command": "insert", "path": NOTES, "insert_line": 3, "insert_text": "crane"})
    assert run("view", path=NOTES).endswith("     4\tcrane")
    assert tool.to_dict() == {"type": "memory_20250818", "name": "memory"}
    with pytest.raises(InvalidInput, match="needs a scope"):
        async_memory_tool(memory, None)
