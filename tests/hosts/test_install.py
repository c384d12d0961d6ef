import json
import shlex
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from refold import Conflict, InvalidInput
from refold.hosts.settings import json_text
from refold.hosts.settings.file import SettingsFile

EVENTS = ["SessionStart", "PreCompact", "SessionEnd"]
FILES = {
    "claude-code": (".claude/settings.json", ".claude.json"),
    "codex": (".codex/hooks.json", ".codex/config.toml"),
}
HOOKS = """{
\t"permissions": {"allow": ["Bash(ls:*)", "Read"]},
\t"hooks": {
\t\t"PreCompact": [{"matcher": "auto", "hooks": [{"type": "command", "command": "say refold"}]}]
\t},

\t"name": "Zo\\u00eb ü",   "size": 1e3
}"""
SERVERS = {
    "claude-code": '{\n  "token": "hunter2",\n  "mcpServers": {\n    "other": {"command": "x"}\n  }\n}\n',
    "codex": '# mine\ntoken   = "hunter2"  # kept\n\n[mcp_servers.other]\ncommand = "x"\n\n# ui\n[tui]\n',
}


def write(home, files):
    for name, text in files.items():
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def contents(home):
    return {str(path.relative_to(home)): path.read_bytes() for path in home.rglob("*") if path.is_file()}


def servers_in(path):
    text = path.read_text("utf-8-sig")
    return tomllib.loads(text)["mcp_servers"] if path.suffix == ".toml" else json.loads(text)["mcpServers"]


@pytest.mark.parametrize("host", FILES)
def test_a_first_install_adds_the_server_and_the_hooks(command, scratch_home, store, host):
    shown = command("install", host)

    hooks, servers = (scratch_home / name for name in FILES[host])
    server = servers_in(servers)["refold"]
    assert Path(server["command"]).is_file()
    assert server["args"] == ["mcp", "--store", str(store)]
    added = json.loads(hooks.read_text())["hooks"]
    assert list(added) == EVENTS
    for (group,) in added.values():
        assert shlex.split(group["hooks"][0]["command"]) == [server["command"], "hook", "--store", str(store)]
    assert all(text in shown for text in (str(hooks), str(servers), "+ hooks.PreCompact: ", "--undo"))
    assert hooks.stat().st_mode & 0o077 == 0
    assert set(contents(scratch_home)) == set(FILES[host])


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("host", FILES)
def test_other_settings_stay_and_undo_restores_every_byte(command, scratch_home, host, newline):
    texts = (text.replace("\n", newline) for text in ("\ufeff" + HOOKS, SERVERS[host]))
    write(scratch_home, dict(zip(FILES[host], texts, strict=True)))
    before = contents(scratch_home)

    assert "dry run" in command("install", host, "--dry-run")
    assert contents(scratch_home) == before
    assert "hunter2" not in command("install", host)
    installed = contents(scratch_home)
    for name, original in before.items():
        remaining = iter(installed[name])
        assert all(byte in remaining for byte in original), "an install only inserts"
    assert set(servers_in(scratch_home / FILES[host][1])) == {"other", "refold"}
    assert "already" in command("install", host)
    assert contents(scratch_home) == installed

    assert "- hooks.SessionEnd" in command("install", host, "--undo")
    assert contents(scratch_home) == before
    assert "Nothing was changed" in command("install", host, "--undo")


@pytest.mark.parametrize("host", FILES)
def test_new_options_replace_the_old_ones(command, scratch_home, host):
    command("install", host)
    report = json.loads(command("install", host, "--scope", "it's mine", "--json"))

    hooks, servers = (scratch_home / name for name in FILES[host])
    assert [change["action"] for change in report["changes"]] == ["remove", "add"] * 4
    assert servers_in(servers)["refold"]["args"][-2:] == ["--scope", "it's mine"]
    (group,) = json.loads(hooks.read_text())["hooks"]["PreCompact"]
    assert shlex.split(group["hooks"][0]["command"])[-1] == "it's mine"


@pytest.mark.parametrize(
    "config",
    [
        'mcp_servers = { other = { command = "x" } }\nmodel = "m"\n',
        'mcp_servers.other.command = "x"\nmodel = "m"',
        '[mcp_servers]\nother = { command = "x" }\n[tui]\n',
        '[mcp_servers.refold]\ncommand = "old"\n[tui]\n[mcp_servers.other]\ncommand = "x"\n',
    ],
)
def test_every_way_to_write_a_toml_table_is_edited(command, scratch_home, config):
    write(scratch_home, {".codex/config.toml": config})
    path = scratch_home / ".codex/config.toml"

    command("install", "codex")
    assert servers_in(path)["refold"]["args"][0] == "mcp"
    command("install", "codex", "--undo")
    assert tomllib.loads(path.read_text()) == tomllib.loads(config) | {
        "mcp_servers": {"other": {"command": "x"}}
    }


def test_undo_keeps_what_the_user_has_put_beside_refold(command, scratch_home):
    command("install", "codex")
    hooks, config = (scratch_home / name for name in FILES["codex"])
    settings, mine = json.loads(hooks.read_text()), {"type": "command", "command": "notify"}
    settings["hooks"]["SessionEnd"][0]["hooks"].append(mine)
    hooks.write_text(json.dumps(settings))
    config.write_text(config.read_text() + "\n# how it looks\n[tui]\na = 1\n")

    command("install", "codex", "--undo")

    assert json.loads(hooks.read_text()) == {"hooks": {"SessionEnd": [{"hooks": [mine]}]}}
    assert config.read_text().strip() == "# how it looks\n[tui]\na = 1"


@pytest.mark.parametrize(
    ("host", "name", "text", "cause"),
    [
        ("claude-code", ".claude/settings.json", '{"a": 1,}', "not valid JSON.*line 1"),
        ("claude-code", ".claude/settings.json", '{"hooks": []}', "hooks is not a JSON object"),
        ("claude-code", ".claude/settings.json", '{"hooks": {"SessionEnd": 1}}', "not a JSON array"),
        ("claude-code", ".claude.json", "[]", "not a JSON object"),
        ("claude-code", ".claude.json", '{"mcpServers": {"refold": {"args": 1}}}', "args"),
        ("claude-code", ".claude.json", b"\xff\xfe{", "not UTF-8"),
        ("codex", ".codex/hooks.json", "[" * 100_000, "not valid JSON"),
        ("codex", ".codex/config.toml", "model = ", "not valid TOML"),
        ("codex", ".codex/config.toml", "mcp_servers = 3", "mcp_servers"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_unusable_file_stops_the_whole_change(command, scratch_home, host, name, text, cause):
    write(scratch_home, {name: text})
    before = contents(scratch_home)

    with pytest.raises(InvalidInput, match=f"{name}.*{cause}"):
        command("install", host)
    assert contents(scratch_home) == before


def test_links_and_modes_are_kept_and_a_read_only_file_is_respected(command, scratch_home, tmp_path):
    target = tmp_path / "dotfiles.json"
    target.write_text("{}")
    (scratch_home / ".claude.json").symlink_to(target)

    target.chmod(0o444)
    with pytest.raises(InvalidInput, match="read-only"):
        command("install", "claude-code")
    assert not (scratch_home / ".claude").exists()

    target.chmod(0o640)
    command("install", "claude-code")
    assert (scratch_home / ".claude.json").is_symlink()
    assert "refold" in servers_in(target)
    assert target.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("host", "variable"), [("claude-code", "CLAUDE_CONFIG_DIR"), ("codex", "CODEX_HOME")]
)
def test_a_moved_settings_folder_is_followed(command, scratch_home, monkeypatch, host, variable):
    monkeypatch.setenv(variable, str(scratch_home / "moved"))
    command("install", host)
    assert set(contents(scratch_home)) == {f"moved/{Path(name).name}" for name in FILES[host]}


def test_a_password_is_never_written(command, scratch_home):
    with pytest.raises(InvalidInput, match="pgpass"):
        command("install", "codex", "--store", "postgresql://ann:hunter2@localhost/refold")
    assert not contents(scratch_home)


def test_a_file_that_the_host_changed_meanwhile_is_not_overwritten(tmp_path):
    path = tmp_path / "settings.json"
    file = SettingsFile(path)
    path.write_text('{"theirs": 1}')

    with pytest.raises(Conflict):
        file.save()
    assert contents(tmp_path) == {"settings.json": b'{"theirs": 1}'}


VALUES = st.recursive(
    st.none() | st.integers() | st.text('a,:"]}\\\n é', max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text('a:"}', max_size=3), inner, max_size=3)
    ),
    max_leaves=6,
)


@given(st.lists(VALUES, max_size=3), VALUES, st.sampled_from([None, 0, 2, "\t"]))
def test_a_json_edit_adds_just_its_value_and_can_be_taken_back(items, value, indent):
    text = json.dumps({"before": value, "items": items}, indent=indent)

    longer = json_text.added(json_text.added(text, ["items"], None, value), [], "new", value)

    assert json.loads(longer) == {"before": value, "items": [*items, value], "new": value}
    assert json_text.removed(json_text.removed(longer, ["new"]), ["items", len(items)]) == text
    assert json.loads(json_text.removed(text, ["before"])) == {"items": items}
