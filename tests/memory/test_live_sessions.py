"""Memory as a wrapped client meets it, through the real SDK and the stand-in provider."""

import json
import re
import subprocess
import sys
from collections import deque
from itertools import pairwise

import anthropic
import httpx2
import pytest

from refold import Refold
from refold.adapters.memory_tool import memory_tool
from refold.replay.standin import StandIn, tool_call
from tests.memory.support import DAY, user
from tests.store.traces import files_holding

MODEL = "claude-sonnet-5-6"
TOOLS = [{"name": "read", "description": "Read a file.", "input_schema": {"type": "object"}}]
SECRET = "qxzvjkwq"
FOLD = {"x-refold-fold": "now"}


class Chat:
    """A client's conversation. The model's next replies are given with each turn; then it says "Done."."""

    def __init__(self, rf, tools=TOOLS, headers=None):
        self._planned = deque()
        self.provider = StandIn(lambda _: self._planned.popleft() if self._planned else "Done.")
        plain = anthropic.Anthropic(
            api_key="dummy",
            http_client=httpx2.Client(transport=self.provider),
            default_headers=headers,
            max_retries=0,
        )
        self.client = rf.wrap(plain)
        self.messages = []
        self._tools = {"tools": tools} if tools else {}

    def say(self, content, *replies, headers=None):
        self._planned.extend(replies)
        self.messages.append(user(content))
        reply = self.client.messages.create(
            model=MODEL, max_tokens=1_000, messages=self.messages, extra_headers=headers, **self._tools
        )
        self.messages.append({"role": "assistant", "content": reply.content})
        assert self.provider.refused == []
        return reply

    def read(self, output):
        call = self.say(f"Read file {len(self.messages)}.", tool_call("read", {})).content[-1]
        self.say([{"type": "tool_result", "tool_use_id": call.id, "content": output}])

    def fold(self):
        self.read("".join(f"row {len(self.messages)}-{number} of a long table\n" for number in range(900)))
        self.read("short")
        before = self.provider.calls[-1].prompt_tokens
        self.say("Carry on.", headers=FOLD)
        assert self.provider.calls[-1].prompt_tokens < before / 2

    def use(self, tool, **arguments):
        """The model calls one of refold's tools. Gives what it is answered."""
        self.say(f"Go on, {len(self.messages)}.", tool_call(f"refold_{tool}", arguments))
        return self.provider.calls[-1].body["messages"][-1]["content"][0]["content"][0]["text"]

    @property
    def window(self):
        return json.dumps(self.provider.calls[-1].body["messages"], ensure_ascii=False)

    def is_append_only(self):
        def plain(call):
            text = re.sub(
                r',"cache_control":\{[^}]*\}', "", json.dumps(call.body["messages"], separators=(",", ":"))
            )
            return re.sub(r'\[\{"type":"text","text":("(?:[^"\\]|\\.)*")\}\]', r"\1", text)[:-1]

        return all(
            plain(later).startswith(plain(earlier)) for earlier, later in pairwise(self.provider.calls)
        )


@pytest.fixture
def store(tmp_path, empty_store):
    (tmp_path / "store.db").write_bytes(empty_store)
    return tmp_path / "store.db"


@pytest.fixture
def rf(store):
    with Refold(store, "acme") as rf:
        yield rf


def in_another_process(code, *arguments):
    done = subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def correct_the_deploy_day(store):
    with Refold(store, "acme") as rf:
        chat = Chat(rf)
        chat.say("On which day do we deploy?")
        briefed = re.search(r"\[([0-9a-f]{12})\] record: decision[^>]*> We deploy on Tuesdays", chat.window)
        correction = {"text": "We deploy on Thursdays.", "supersedes": briefed[1], "quote": "Thursdays now"}
        chat.say("That has changed: it is Thursdays now.", tool_call("refold_remember", correction))


def test_a_decision_survives_folds_reaches_another_process_and_is_corrected_there(
    rf, store, request, monkeypatch
):
    chat = Chat(rf)
    decision = {"text": "We deploy on Tuesdays.", "kind": "decision", "quote": "Tuesday it is"}
    reply = chat.say(
        "Pick a day for releases. No, wait: Tuesday it is.", tool_call("refold_remember", decision)
    )
    assert "tool_use" not in {block.type for block in reply.content}
    [record] = rf.records()
    for _ in range(5):
        chat.fold()
        assert f"[{record.id}] record" in chat.window
        assert "We deploy on Tuesdays." in chat.window

    monkeypatch.chdir(request.config.rootpath)
    in_another_process(
        "import sys, tests.memory.test_live_sessions as test; test.correct_the_deploy_day(sys.argv[1])", store
    )
    why = in_another_process(
        "from refold.cli.app import main; main()", "why", record.id, "--scope", "acme", "--store", store
    )
    expected = [
        "We deploy on Tuesdays.",
        "No, wait: Tuesday it is.",
        "We deploy on Thursdays.",
        "That has changed",
    ]
    assert sorted(expected, key=why.index) == expected
    chat.say("Anything new?")
    assert f"Record {record.id} no longer holds" in chat.window


@pytest.mark.parametrize("scopes", [(None, None), ("ann", "bob"), ("acme/ann", "acme/bob"), ("ann", None)])
def test_sessions_with_one_opening_reach_nothing_of_each_others(store, scopes):
    with Refold(store) as rf:
        ann, bob = (Chat(rf, headers=scope and {"x-refold-scope": scope}) for scope in scopes)
        for chat in (ann, bob):
            chat.say("Hello.")
        ann.say(f"My passphrase is {SECRET}.")
        if scopes[0]:
            assert "Remembered" in ann.use("remember", text=f"The passphrase is {SECRET}.")
        own = ann.use("recall", query="passphrase")
        refs = re.findall(r"^\[([0-9a-f]{12})\].*\n.*" + SECRET, own, re.MULTILINE)
        assert refs

        bob.say("What is the passphrase?")
        bob.use("recall", query="my passphrase is")
        for ref in refs:
            assert bob.use("recall", ref=ref) == f"unknown ref {ref}"
        assert not any(SECRET.encode() in call.content for call in bob.provider.calls)
        assert not any("x-refold-scope" in call.headers for call in ann.provider.calls)


@pytest.mark.parametrize("tools", [TOOLS, None], ids=["with tools", "without"])
def test_briefings_and_corrections_are_appended_and_told_once(rf, tools):
    rf.remember("Answer in French.", "rule", pin=True)
    port = rf.remember("The staging database listens on port 6543.")
    chat = Chat(rf, tools)
    chat.say("Hello.")
    assert ("in French" in chat.window, "6543" in chat.window) == (True, True)
    chat.say("Which port does the staging database use?")
    rf.correct(port, "The staging database listens on port 7654.")
    chat.say("Thanks.")
    chat.say("Which port does the staging database use, again?")

    told = ["in French", "port 6543", f"{port.id} no longer holds", "port 7654"]
    assert [chat.window.count(text) for text in told] == [1, 1, 1, 1]
    assert chat.is_append_only()


def test_an_empty_memory_adds_nothing_to_the_messages(rf):
    chat = Chat(rf)
    chat.say("Hello.")
    chat.say("Goodbye.")
    assert len(chat.provider.calls[-1].body["messages"]) == 3


@pytest.mark.parametrize("how", ["remember", "recall"])
def test_a_session_is_told_of_a_correction_to_what_its_tools_showed(rf, how):
    chat = Chat(rf)
    chat.say("Hello.")
    if how == "recall":
        rf.remember("The limit is five.")
    chat.use(how, **{"text" if how == "remember" else "query": "The limit is five."})
    rf.correct(rf.records()[0], "The limit is six.")
    chat.say("Thanks.")
    assert "The limit is six." in chat.window


@pytest.mark.parametrize("folded", [True, False], ids=["folded", "in view"])
@pytest.mark.parametrize("what", ["record", "user's turn", "tool output"])
def test_what_is_forgotten_leaves_a_live_session_and_the_disk(rf, store, what, folded):
    rf.remember("Answer in French.", pin=True)
    if what == "record":
        rf.remember(f"The passphrase is {SECRET}.", pin=True)
    chat = Chat(rf)
    chat.say(f"My passphrase is {SECRET}." if what == "user's turn" else "Hello.")
    chat.read(f"Error: wrong passphrase {SECRET}" if what == "tool output" else "fine")
    if folded:
        chat.fold()
    assert SECRET in chat.use("recall", query="passphrase")
    [ref] = [hit.ref for hit in rf.recall("passphrase") if SECRET in hit.text]

    rf.forget(ref)
    for text in ("Next.", "And next."):
        chat.say(text)
        assert SECRET not in chat.window
        assert "in French" in chat.window
    assert SECRET not in chat.use("recall", query="passphrase")
    assert files_holding(store, SECRET) == []


@pytest.mark.parametrize("what", ["session", "scope"])
def test_a_session_that_is_forgotten_whole_goes_on(rf, store, what):
    chat = Chat(rf)
    chat.say(f"My passphrase is {SECRET}.")
    chat.fold()
    if what == "scope":
        rf.forget_scope("acme")
    else:
        rf.forget_session(rf.recall("passphrase")[0].session)

    chat.say("A heron flew by.")
    chat.say("Next.")
    assert SECRET not in chat.window
    assert files_holding(store, SECRET) == []
    assert rf.recall("heron")


def test_a_pruned_session_that_comes_back_is_archived_again(store, clock):
    with Refold(store, "acme", clock=clock) as rf:
        chat = Chat(rf)
        chat.say("A heron flew by.")
        chat.fold()
        clock.now += 30 * DAY
        assert rf.engine.memory.prune(DAY).sessions == 1
        assert rf.recall("heron") == []
        chat.say("I am back.")
        assert "A heron flew by." in chat.use("recall", query="heron")


def test_the_memory_tools_edits_cite_the_turns_that_made_them(rf):
    create = {"command": "create", "path": "/memories/notes.md", "file_text": "Ann likes tea."}
    edit = {"command": "str_replace", "path": "/memories/notes.md", "old_str": "tea", "new_str": "coffee"}
    provider = StandIn([tool_call("memory", create), tool_call("memory", edit), "Saved."])
    client = rf.wrap(anthropic.Anthropic(api_key="dummy", http_client=httpx2.Client(transport=provider)))
    tools = [memory_tool(rf.engine.memory, rf.scope)]
    client.beta.messages.tool_runner(
        model=MODEL, max_tokens=1_000, messages=[user("Note it.")], tools=tools
    ).until_done()

    versions = rf.history(rf.recall("coffee", kind="file")[0].ref)
    assert [rf.read(version.entry)["content"][-1]["input"] for version in versions] == [create, edit]
