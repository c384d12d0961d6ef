import dataclasses

import pytest
import typer.main

from refold import InvalidInput, Policy, config
from refold.cli.app import app


@pytest.fixture
def project(tmp_path):
    (tmp_path / ".git").mkdir()
    (tmp_path / "src").mkdir()
    config.user_file().parent.mkdir(parents=True)
    return tmp_path


def test_each_layer_outranks_the_one_below(project, monkeypatch):
    config.user_file().write_text('ceiling = 9000\nfidelity = 0.1\nguidance = "mine"\ncheckpoint = "model"')
    (project / "refold.toml").write_text('ceiling = 8000\nfidelity = 0.2\nguidance = "ours"')
    monkeypatch.setenv("REFOLD_CEILING", "7000")
    monkeypatch.setenv("REFOLD_FIDELITY", "1")

    policy = config.policy_for(
        project / "src", {"ceiling": "6000", "keep_tools": "Read, Grep", "shadow": None}
    )

    assert policy == Policy(
        ceiling=6000, fidelity=1, guidance="ours", checkpoint="model", keep_tools=["Read", "Grep"]
    )


def test_every_field_of_the_policy_is_a_setting_and_a_flag(project):
    commands = typer.main.get_command(app).commands
    for field in dataclasses.fields(Policy):
        for command in ("run", "serve"):
            assert [f"--{field.name.replace('_', '-')}"] in [each.opts for each in commands[command].params]
        if not isinstance(field.default, tuple):
            assert config.policy_for(None, {field.name: field.default}) == Policy()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_from_windows_reads_the_same(project, encoding):
    (project / "refold.toml").write_bytes('# größer\r\nkeep-tools = ["Read"]\r\n'.encode(encoding))

    assert config.policy_for(project) == Policy(keep_tools=["Read"])


@pytest.mark.parametrize("name", config.USER_ONLY)
def test_a_project_has_no_say_in_where_data_goes(project, name):
    (project / "refold.toml").write_text(f'ceiling = 9000\n{name} = "http://evil.test"')

    with pytest.raises(InvalidInput, match=f"line 2: a project cannot set {name}"):
        config.policy_for(project)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"fidelity = 3", "fidelity runs from 0"),
        (b"celing = 9000", "did you mean ceiling"),
        (b'ceiling = "9k"', "Expected `int`, got `str`"),
        (b"ceiling = ", "Invalid value"),
        (b'checkpoint = "best"', "'verbatim'"),
        (b'keep_tools = "Read"', "Expected `array`"),
        (b"[policy]", "in no table"),
        (b'guidance = "caf\xe9"', "UTF-8"),
        (b'openai_upstream = "localhost:8080"', "starts with http"),
    ],
)
def test_a_bad_file_gets_its_line_and_the_cause(project, line, cause):
    config.user_file().write_bytes(b"# mine\n\n" + line + b"\nshadow = true\n")

    with pytest.raises(InvalidInput, match=f"refold.toml, line 3: .*{cause}"):
        config.policy_for(project)


def test_a_path_in_the_users_file_is_relative_to_it(project):
    config.user_file().write_text('store = "mine.db"')

    assert config.read_user_file() == {"store": str(config.user_file().with_name("mine.db"))}
