"""The manual's Python examples run as they are written, and its links and commands exist."""

import inspect
import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import typer.main

from refold import InvalidInput, Refold
from refold.cli.app import app
from refold.errors import StoreError
from refold.proxy.access import read_grants
from refold.proxy.memory_api.calls import CALLS
from refold.replay.standin import StandIn
from tests.replay.recordings import long_session

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUN_WITH_THEIR_FRAMEWORKS = "frameworks.md"


def fenced(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def pages(wanted):
    return pytest.mark.parametrize("page", list(filter(wanted, PAGES)), ids=lambda page: page.name)


@pages(lambda page: fenced(page, "python") and page.name != RUN_WITH_THEIR_FRAMEWORKS)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "session.jsonl").write_text(json.dumps(long_session()))
    standin, names = StandIn(), {"__name__": "example"}
    with standin.serve() as url:
        for provider, base in (("ANTHROPIC", url), ("OPENAI", f"{url}/v1")):
            monkeypatch.setenv(f"{provider}_BASE_URL", base)
            monkeypatch.setenv(f"{provider}_API_KEY", "dummy")
        for example in fenced(page, "python"):
            exec(compile(example, page.name, "exec"), names)
    assert not standin.refused


@pages(lambda page: re.search(r"\]\((?!http)", page.read_text()))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


@pages(lambda page: re.search(r"^refold ", "".join(fenced(page, "sh")), re.MULTILINE))
def test_commands_have_the_options_shown(page):
    commands = typer.main.get_command(app).commands
    for name, rest in re.findall(r"^refold (\w+)([^#\n|]*)", "".join(fenced(page, "sh")), re.MULTILINE):
        known = {option for each in commands[name].params for option in (*each.opts, *each.secondary_opts)}
        assert set(re.findall(r"--[\w-]+", rest.partition(" -- ")[0])) <= known


def test_the_table_of_memory_calls_has_the_real_names():
    rows = re.findall(r"^\| (`\w+\(.*?) \|", (ROOT / "docs/memory.md").read_text(), re.MULTILINE)
    shown = dict(re.findall(r"`(\w+)\((.*?)\)`", " ".join(rows)))
    assert shown.keys() == CALLS.keys() - {"outcome"}
    for name, arguments in shown.items():
        _, *real = inspect.signature(getattr(Refold, name)).parameters.values()
        names, positional = re.findall(r"\w+", arguments), re.findall(r"\w+\b(?!=)", arguments)
        assert positional == [each.name for each in real[: len(positional)]]
        assert {each.name for each in real if each.default is each.empty} <= set(names)
        assert set(names) <= {"scope", "path", *CALLS[name].arguments.__struct_fields__}


def test_the_example_tokens_work_only_once_they_are_replaced(tmp_path):
    [example], file = fenced(ROOT / "docs/deployment.md", "toml"), tmp_path / "tokens.toml"
    placeholders = [each["token"] for each in tomllib.loads(example).values()]
    for number, placeholder in enumerate(placeholders):
        file.write_text(example)
        with pytest.raises(InvalidInput, match="a token has at least"):
            read_grants(file)
        example = example.replace(placeholder, str(number) * 24)
    file.write_text(example)
    assert len(read_grants(file)) == len(placeholders)


def test_a_missing_extra_is_cured_as_the_manual_says(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(StoreError) as raised:
        Refold("postgresql://127.0.0.1:9/refold").sessions()
    commands = re.findall(r"`(pipx? install .*?)`", str(raised.value))
    assert [command.split()[0] for command in commands] == ["pipx", "pip"]
    for page, extra in (("deployment.md", "postgres"), ("recall.md", "embeddings")):
        assert all(each.replace("postgres", extra) in (ROOT / "docs" / page).read_text() for each in commands)


def test_the_stand_in_is_served_to_another_process(tmp_path):
    (claude := tmp_path / "claude").write_text(
        f"#!{sys.executable}\nimport anthropic\n"
        "messages = [{'role': 'user', 'content': 'Hi'}]\n"
        "create = anthropic.Anthropic().messages.create\n"
        "reply = create(model='claude-sonnet-5', max_tokens=99, messages=messages)\n"
        "print(reply.content[0].type, reply.content[-1].text)"
    )
    claude.chmod(0o700)
    path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.defpath])
    [example] = fenced(ROOT / "docs/testing.md", "sh")
    env = {"PATH": path, "HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    assert subprocess.check_output(example, shell=True, env=env, text=True) == "thinking Hello.\n"
