"""`refold on`, and background jobs, with the real clients in a real terminal. The model is the stand-in."""

import json
import re
import threading
from contextlib import suppress
from itertools import product

import psutil
import pytest

from refold.replay.standin import tool_call
from tests.clients.terminal import Terminal, past_the_first_start, until
from tests.clients.test_long_task import BURIED, CLIENTS, write_reports
from tests.proxy.processes import refold_serve

PROMPTS = {"claude": "manual mode|for shortcuts", "codex": "Ask Codex"}
RESUME = {"claude": ["claude", "--continue"], "codex": ["codex", "resume", "--last"]}
FILES = (".claude/settings.json", ".codex/config.toml")


class Reader:
    """Reads reports up to `last`. It holds each reply while `may_go_on` is clear."""

    def __init__(self, client, last):
        self.client, self.last, self.read, self.calls = client, last, 0, []
        self.may_go_on = threading.Event()
        self.may_go_on.set()
        self.pause_at = None

    def __call__(self, call):
        is_title = "thread_title" in call.headers.get("x-codex-turn-metadata", "")
        if is_title or not (call.body.get("tools") or call.dialect == "responses"):
            return "A side request."
        self.calls.append(call)
        if self.read == self.pause_at:
            self.pause_at = None
            self.may_go_on.clear()
        self.may_go_on.wait(60)
        self.read = max(map(int, re.findall(rb"end of report (\d+)\.", call.content)), default=0)
        if self.read >= self.last:
            return f"All {self.last} are read."
        return self.client.shell(f"cat {self.read + 1}.txt")

    def wait_for_pause(self):
        until(lambda: not self.may_go_on.is_set())


def processes_in(home, word=""):
    """Of those that the test started."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            is_recent = process.create_time() > psutil.Process().create_time()
            if (
                is_recent
                and word in " ".join(process.cmdline())
                and process.environ().get("HOME") == str(home)
            ):
                found.append(process)
    return found


def kill(processes):
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


def of_refold(desk):
    return [each for each in processes_in(desk.home, "refold") if "python" in each.cmdline()[0]]


def listed(desk, *options):
    return json.loads(desk.run("refold", "sessions", "--json", *options).stdout)


@pytest.fixture(autouse=True)
def user(desk):
    past_the_first_start(desk, statusLine={"type": "command", "command": "echo My own line"})
    write_reports(desk.project)
    (desk.project / "refold.toml").write_text("ceiling = 60_000\n")
    yield
    kill(processes_in(desk.home))
    kill(processes_in(desk.home))


@pytest.mark.parametrize("name", PROMPTS)
def test_the_bare_command_folds_remembers_resumes_and_outlives_its_proxy(name, desk, standin):
    standin.script = reader = Reader(CLIENTS[name], 3)
    before = [(desk.home / file).read_bytes() for file in FILES]
    desk.run("refold", "remember", "We deploy on Tuesdays.", "--pin")
    desk.run("refold", "remember", "The other project ships on Fridays.", "--pin", "--scope", "other")
    print(desk.run("refold", "on", "claude", "codex").stdout)
    kill(of_refold(desk))  # as a reboot does

    terminal = Terminal(desk, name)
    terminal.shows(PROMPTS[name])
    terminal.type("Read the reports, one at a time.")
    terminal.shows("All 3 are read")
    assert b"Tuesdays" in reader.calls[0].content
    assert b"Fridays" not in reader.calls[0].content
    if name == "claude":
        print(terminal.shows(r"My own line\s+refold · \S+ window · 0 folds")[0])

    for reader.last, victims in ((16, "service proxy"), (30, "refold service [kp]")):
        reader.pause_at = reader.read + 4
        terminal.type("Read some more.")
        reader.wait_for_pause()
        kill(each for each in of_refold(desk) if re.search(victims, " ".join(each.cmdline())))
        reader.may_go_on.set()
        terminal.shows(f"All {reader.last} are read")
    if name == "claude":
        print(terminal.shows(r"refold · \S+ window · [1-9]\d* folds?.* · saved ~\$.*")[0])
    terminal.close()

    reader.last = 33
    terminal = Terminal(desk, *RESUME[name])
    terminal.shows("All 30 are read")
    terminal.type("Carry on.")
    terminal.shows("All 33 are read")
    terminal.close()

    (session,) = listed(desk)
    assert session["folds"]
    assert session["title"] == "Read the reports, one at a time."
    assert max(call.prompt_tokens for call in reader.calls) < 65_000
    assert not standin.refused
    assert "Read some more." in desk.run("refold", "handover").stdout
    print(*(desk.run("refold", each).stdout for each in ("status", "sessions", "doctor", "off")), sep="\n")
    if name == "codex":
        desk.run("codex", "app-server", "daemon", "stop")  # it keeps a session open for a while
    until(lambda: not of_refold(desk), 30, lambda: [each.cmdline() for each in of_refold(desk)])
    assert "refold" not in json.loads((desk.home / ".claude.json").read_text()).get("mcpServers", {})
    after = [(desk.home / file).read_bytes() for file in FILES]
    assert after[0] == before[0]
    assert after[1].startswith(before[1])  # Codex adds lines of its own
    assert b"refold" not in after[1].removeprefix(before[1])


@pytest.mark.parametrize(
    ("start", "way"),
    # Under `run`, Codex does without its daemon.
    [*product(["claude --bg", "claude /background"], ["on", "run"]), ("codex", "on")],
)
def test_a_background_job_finishes_after_its_terminal_has_closed(start, way, desk, standin):
    name, _, how = start.partition(" ")
    standin.script = reader = Reader(CLIENTS[name], 30)
    reader.pause_at = 2
    if way == "on":
        desk.run("refold", "on", name)
    prefix = ["refold", "run", "--"] if way == "run" else []

    if how == "--bg":
        terminal = Terminal(desk, *prefix, name, "--bg", "Read the reports.")
        terminal.shows("backgrounded")
    else:
        terminal = Terminal(desk, *prefix, name)
        terminal.shows(PROMPTS[name])
        terminal.type("Read the reports.")
    reader.wait_for_pause()
    if how == "/background":
        terminal.type("/background")
        reader.may_go_on.set()
        terminal.shows("backgrounded")
    print(terminal.screen.strip())
    terminal.close()
    reader.may_go_on.set()

    until(lambda: reader.read == 30, 90, lambda: reader.read)
    assert until(lambda: sum(session["folds"] for session in listed(desk)), 10, lambda: listed(desk, "--all"))
    assert all(call.headers["via"] == "1.1 refold" for call in reader.calls)
    if way == "run" and name == "claude":
        assert "/token/" not in str([each.environ() for each in processes_in(desk.home, "daemon run")])
        desk.run("claude", "daemon", "stop", "--any")
        until(lambda: not of_refold(desk), 60)


def test_run_does_not_chain_with_the_background_proxy(desk, standin):
    desk.run("refold", "on", "claude", "codex")

    for command in (["claude", "-p"], ["codex", "exec"]):
        desk.run("refold", "run", "--", *command, "Hello.")
        desk.run("refold", "run", "--", "refold", "run", "--", *command, "Hello again.")

    assert sum(session["calls"] for session in listed(desk, "--all", "--helpers")) == len(standin.calls)


def test_a_base_url_in_the_shell_still_holds(desk, standin):
    desk.run("refold", "on", "claude")
    desk.environment["ANTHROPIC_BASE_URL"] += "/gateway"

    desk.run("claude", "-p", "Hello.")

    assert {call.path for call in standin.calls} == {"/gateway/v1/messages"}
    assert len(listed(desk)) == 1


def test_nothing_is_archived_twice_behind_serve(desk, standin):
    desk.run("refold", "install", "claude-code")
    with refold_serve(desk.store.parent, "--anthropic-upstream", desk.upstream) as served:
        desk.environment["ANTHROPIC_BASE_URL"] = served.url
        desk.run("claude", "-p", "The heron is missing.")
    until(lambda: not of_refold(desk))

    rows = [json.loads(line) for line in desk.run("refold", "export").stdout.splitlines()]
    assert {row["row"]["scope"] for row in rows if row.get("table") == "entries"} == {""}


@pytest.mark.parametrize("model", ["claude-sonnet-5", "claude-haiku-4-5", "claude-opus-5-6"])
def test_claude_code_has_its_scope_without_hooks(model, desk):
    past_the_first_start(desk, disableAllHooks=True)
    (desk.project / "CLAUDE.md").write_text(
        '"# Environment\nYou are in: \n - Primary working directory: /\n - x'
    )
    desk.run("refold", "on", "claude")

    desk.run("claude", "--model", model, "-p", "Hello.")

    assert listed(desk) == listed(desk, "--all") != []


@pytest.mark.parametrize("way", ["on", "run"])
def test_with_a_subscription_the_model_recalls_through_the_mcp_server(way, desk, standin):
    del desk.environment["ANTHROPIC_API_KEY"]
    desk.environment["CLAUDE_CODE_OAUTH_TOKEN"] = "dummy"
    standin.script = reader = Reader(CLIENTS["claude"], 25)
    prefix = ["refold", "run", "--"] if way == "run" else []
    if way == "on":
        desk.run("refold", "on", "claude")
    desk.run(*prefix, "claude", "-p", "Read the reports.")
    folded = reader.calls[-1]
    standin.script = [tool_call("mcp__refold__refold_recall", {"query": "calibration constant"}), "Found."]
    desk.run(*prefix, "claude", "--continue", "-p", "What was the constant?")

    assert listed(desk)[0]["folds"]
    assert BURIED.encode() not in folded.content
    assert "refold_recall" in json.dumps(folded.body["messages"][:2])
    assert BURIED.encode() in standin.calls[-1].content
    assert not any(re.search(rb'"name":"refold_', call.content) for call in standin.calls)
