"""The manual's Python examples run as they are written, and its links and commands exist."""

import json
import re
from pathlib import Path

import pytest
import typer.main

from refold.cli.app import app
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
