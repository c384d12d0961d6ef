"""What each kind of program is started with."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from refold.hosts.claude_code.run import ClaudeCode
from refold.hosts.codex.run import Codex
from refold.hosts.wiring import Door, Wiring
from refold.proxy.upstreams import Upstreams

DOOR = Door("http://127.0.0.1:1", "SECRET", leads_to_anthropic=True, folder=Path("private"))


def door(wiring, **more):
    return replace(DOOR, leads_to_anthropic=Upstreams(wiring.anthropic_upstream).is_anthropic_itself, **more)


def settings_of(launch):
    return json.loads(Path(launch.command[1].removeprefix("--settings=")).read_text())


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def launched(wiring):
    with wiring.launch(door(wiring)) as launch:
        assert "SECRET" not in " ".join(launch.command), "other users can read arguments"
        return launch


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)


@pytest.mark.parametrize(
    ("environment", "tool_search"),
    [
        ({}, "true"),
        ({"ENABLE_TOOL_SEARCH": "auto"}, "auto"),
        ({"ANTHROPIC_BASE_URL": "http://own.test"}, None),
    ],
)
def test_claude_code_keeps_the_features_that_it_had(environment, tool_search):
    wiring = ClaudeCode(["claude"], environment)
    with wiring.launch(door(wiring)) as launch:
        variables = launch.environment | settings_of(launch)["env"]

    assert variables.get("ENABLE_TOOL_SEARCH") == tool_search
    assert variables["ANTHROPIC_BASE_URL"] == "http://127.0.0.1:1/token/SECRET/to/anthropic"
    assert launch.environment == environment, "its daemon would keep a variable for later jobs"


def test_claude_code_gets_the_server_and_keeps_its_status_line(scratch_home):
    write(scratch_home / ".claude/settings.json", '{"statusLine": {"command": "my line", "padding": 1}}')
    wiring = ClaudeCode(["claude"], {})

    with wiring.launch(door(wiring, server=["refold", "mcp"], statusline=["refold", "statusline"])) as launch:
        settings = settings_of(launch)

    assert launch.command[2].startswith("--mcp-config=")
    assert "mcp__refold__refold_recall" in settings["permissions"]["allow"]
    command = "refold statusline --after 'my line'"
    assert settings["statusLine"] == {"type": "command", "command": command, "padding": 1}


def test_a_base_url_in_claude_codes_settings_is_chained_and_outranked(scratch_home):
    write(scratch_home / ".claude/settings.json", '{"env": {"ANTHROPIC_BASE_URL": "http://user.test"}}')
    write(Path(".claude/settings.local.json"), '{"env": {"ANTHROPIC_BASE_URL": "http://local.test"}}')
    wiring = ClaudeCode(
        ["claude", '--settings={"model": "opus"}', "-p"], {"ANTHROPIC_BASE_URL": "http://env.test"}
    )
    assert wiring.anthropic_upstream == "http://local.test"

    with wiring.launch(door(wiring)) as launch:
        settings = settings_of(launch)
        assert DOOR.folder.stat().st_mode & 0o077 == 0

    assert launch.command == ["claude", "--settings=private/settings.json", "-p"]
    assert settings == {"model": "opus", "env": {"ANTHROPIC_BASE_URL": DOOR.secret_url("anthropic")}}
    assert not DOOR.folder.exists()


def test_codex_takes_its_upstream_from_the_strongest_layer(scratch_home):
    write(
        scratch_home / ".codex/config.toml",
        'model_provider = "a"\nmodel_providers.a.base_url = "http://a.test"',
    )
    write(scratch_home / ".codex/work.config.toml", 'model_providers.a.base_url = "http://work.test"')
    override = ["-c", "model_providers.a.base_url=http://flag.test"]

    assert Codex(["codex"], {}).openai_upstream == "http://a.test"
    assert Codex(["codex", "-p", "work"], {}).openai_upstream == "http://work.test"
    wiring = Codex(["codex", "exec", *override, "Go."], {})
    assert wiring.openai_upstream == "http://flag.test"
    assert launched(wiring).command[2:6] == [
        *override,
        "-c",
        f'model_providers.a.base_url="{DOOR.url}/to/openai"',
    ]


def test_codex_keeps_its_built_in_provider():
    launch = launched(Codex(["codex", "resume"], {"OPENAI_PROJECT": "mine"}))

    assert launch.command == ["codex", "-c", f'openai_base_url="{DOOR.url}/to/openai"', "resume"]
    assert launch.environment == {"OPENAI_PROJECT": "refold:SECRET:mine"}


def test_traffic_that_will_not_come_is_announced():
    assert "do not pass through" in Codex(["codex", "--oss"], {}).warnings()[0]
    assert "do not pass through" in ClaudeCode(["claude"], {"CLAUDE_CODE_USE_BEDROCK": "1"}).warnings()[0]


def test_the_private_proxy_is_not_reached_through_an_http_proxy(monkeypatch):
    monkeypatch.setenv("http_proxy", "http://gateway.test")

    launch = launched(Wiring(["agent"], {"NO_PROXY": "inner.test"}))

    assert launch.environment["no_proxy"] == launch.environment["NO_PROXY"] == "inner.test,127.0.0.1"
