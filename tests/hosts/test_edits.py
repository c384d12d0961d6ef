"""Edits to settings files, and taking them back."""

import json
import tomllib

import pytest

from refold import InvalidInput
from refold.hosts.settings.edits import Editor

TEXTS = {
    "a.json": [
        "",
        "{}",
        '{ "env": { } }\n',
        '\ufeff{\r\n\t"env": {"URL": "http:\\/\\/old", "x": 1e3},\r\n\t"list": [ ]\r\n}',
        '// mine\n{\n  "list": ["a",], /* "env": } */\n  "env": { // none\n  },\n}\n',
    ],
    "a.toml": [
        "",
        "top = 'old'   # kept",
        "#:schema x\r\n# mine\r\n[env]\r\nURL = 'old'\r\n\r\n# ui\r\n[servers.other]\r\ncommand = \"x\"\r\n",
        'servers = { other = { command = "x" } }\nenv.x = 1\n',
        '[env]\nx = 1\n\n# next\n[servers.own]\ncommand = "old"\nkey = "mine"\n',
    ],
}


def edited(path):
    editor = Editor(path)
    editor.put(["env", "URL"], "http://SECRET")
    editor.put(["top"], "new")
    editor.put_table(["servers", "own"], {"command": "refold", "args": ["mcp"]})
    editor.append(["list"], "b")
    editor.save("SECRET")
    return editor.record


def undone(path, record):
    editor = Editor(path, record)
    editor.undo()
    editor.save("SECRET")


@pytest.mark.parametrize(("name", "text"), [(name, text) for name in TEXTS for text in TEXTS[name]])
def test_every_byte_and_the_mode_come_back(tmp_path, name, text):
    (path := tmp_path / name).write_bytes(text.encode())
    path.chmod(0o644)

    record = edited(path)
    editor = Editor(path)
    assert (editor.get("env", "URL"), editor.get("top")) == ("http://SECRET", "new")
    assert (editor.get("servers", "own", "args"), editor.get("list")[-1]) == (["mcp"], "b")
    assert path.stat().st_mode & 0o777 == 0o600

    undone(path, record)
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (text.encode(), 0o644)


@pytest.mark.parametrize("name", TEXTS)
def test_a_file_that_was_not_there_goes_with_its_folders(tmp_path, name):
    path = tmp_path / "new" / "folder" / name

    undone(path, edited(path))

    assert list(tmp_path.iterdir()) == []


def test_what_a_host_changed_meanwhile_stays(tmp_path):
    (path := tmp_path / "a.json").write_text('{"top": "old"}')
    record = edited(path)
    settings = json.loads(path.read_text()) | {"top": "theirs"}
    settings["env"]["MORE"] = "1"
    settings["servers"]["own"]["type"] = "stdio"
    path.write_text(json.dumps(settings, indent=8, sort_keys=True))

    undone(path, record)

    assert json.loads(path.read_text()) == {"top": "theirs", "env": {"MORE": "1"}}


def test_comments_outlast_a_table_that_was_added_below_ours(tmp_path):
    (path := tmp_path / "a.toml").write_text("# mine\nmodel = 'm'\n")
    record = edited(path)
    path.write_text(path.read_text() + "\n# trusted\n[projects.x]\ntrust = true\n")

    undone(path, record)

    assert path.read_text() == "# mine\nmodel = 'm'\n\n# trusted\n[projects.x]\ntrust = true\n"
    assert tomllib.loads(path.read_text())["projects"]


@pytest.mark.parametrize("text", ["{", "[]", '{"env": 3}', '{"list": "a"}'])
def test_a_file_of_another_shape_is_refused(tmp_path, text):
    (path := tmp_path / "a.json").write_text(text)

    with pytest.raises(InvalidInput, match="cannot edit"):
        edited(path)
    assert path.read_text() == text
