"""A forgotten text stays out of what is not a turn's own words: system prompts, tools and thinking."""

import json
from itertools import count

import httpx2
import pytest

from refold import Policy, Refold
from refold.exchange import arrival
from refold.memory.exporting import json_lines
from refold.memory.literals import FORGOTTEN
from refold.memory.restoring import restore
from tests.exchange.support import SYSTEM
from tests.store.traces import files_holding

WORD = "Zanzibar"
SCHEMA = {"type": "object", "properties": {WORD: {"type": "string"}}, "required": [WORD]}
PATHS = {"messages": "/v1/messages", "chat": "/v1/chat/completions", "responses": "/v1/responses"}


def reply_in(api, thought, signature, answer):
    """The messages that the client is to send back, and the reply that holds them."""
    signed = {"type": "thinking", "thinking": thought, "signature": signature}
    if api == "messages":
        message = {"role": "assistant", "content": [signed, {"type": "text", "text": answer}]}
        return [message], {**message, "type": "message", "stop_reason": "end_turn"}
    if api == "chat":
        message = {"role": "assistant", "content": answer, "thinking_blocks": [signed]}
        return [message], {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}
    summary = [{"type": "summary_text", "text": thought}]
    items = [
        {
            "type": "reasoning",
            "id": f"rs_{signature[-1]}",
            "summary": summary,
            "encrypted_content": signature,
        },
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": answer}]},
    ]
    return items, {"id": "r", "status": "completed", "output": items}


class App:
    def __init__(self, store, api, **policy):
        self.api, self.history, self.sent, self._calls = api, [], "", count()
        self.refold = Refold(store, "shop", Policy(**policy))
        self._http = httpx2.Client(transport=self.refold.transport(httpx2.MockTransport(self._answer)))

    def _answer(self, request):
        self.sent = request.content.decode()
        return httpx2.Response(200, json={**self._reply, "usage": {"input_tokens": 9, "output_tokens": 9}})

    def say(self, system="Be kind.", tool=None, thought="Hm.", headers=None):
        number = next(self._calls)
        self.history.append({"role": "user", "content": f"Question {number}?"})
        answer = f"Answer {number}, which is long enough that no stranger would have been given the same."
        echo, self._reply = reply_in(self.api, thought, f"signature{number}", answer)
        function = {"name": "f", "description": tool, "parameters": SCHEMA}
        body = {
            "messages": {"system": system, "messages": self.history},
            "chat": {"messages": [{"role": "system", "content": system}, *self.history]},
            "responses": {"instructions": system, "input": self.history, "store": False},
        }[self.api]
        if tool:
            forms = {
                "messages": {"name": "f", "description": tool, "input_schema": SCHEMA},
                "chat": {"type": "function", "function": function},
                "responses": {"type": "function", **function},
            }
            body["tools"] = [forms[self.api]]
        body["model"] = "gpt-5" if self.api == "responses" else "claude-sonnet-5-6"
        self._http.post(f"http://up.invalid{PATHS[self.api]}", json=body, headers=headers).raise_for_status()
        self.history += echo
        return self.sent


each_api = pytest.mark.parametrize("api", PATHS)
managed_or_not = pytest.mark.parametrize("holdout", [0, 1 - 1e-12], ids=["managed", "held out"])


@each_api
@managed_or_not
def test_a_system_prompt_loses_it_whatever_else_has_changed(store, api, holdout):
    app, elsewhere = App(store, api, holdout=holdout), App(store, api, holdout=holdout)
    app.say(f"It is 9:00. The dog is {WORD}.")
    elsewhere.refold.forget_text(WORD)

    for chat, time in ((app, "9:00"), (app, "9:01"), (elsewhere, "10:15")):
        assert f"It is {time}. The dog is {FORGOTTEN}." in chat.say(f"It is {time}. The dog is {WORD}.")
        assert WORD not in chat.sent
    assert not files_holding(store, WORD)
    assert WORD in app.say(f"The dog is {WORD}.", headers={"x-refold-scope": "other"})


@each_api
def test_a_tools_wording_loses_it_and_its_schema_stays_valid(store, api):
    app = App(store, api)
    app.say(tool=f"Feeds {WORD}.")
    app.refold.forget_text(WORD)
    assert f"Feeds {FORGOTTEN}." in app.say(tool=f"Feeds {WORD}.")
    assert json.dumps(SCHEMA, separators=(",", ":")) in app.sent


def test_it_holds_for_a_request_that_refold_fails_to_manage(store, monkeypatch, expect_faults):
    app = App(store, "messages")
    app.say(f"The dog is {WORD}.")
    app.refold.forget_text(WORD)
    monkeypatch.setattr(arrival, "Session", None)
    assert f"The dog is {FORGOTTEN}." in app.say(f"The dog is {WORD}.")


def test_it_moves_with_an_export_and_ends_with_its_scope(store, tmp_path):
    old, new = App(store, "chat"), App(tmp_path / "new.db", "chat")
    old.say(f"The dog is {WORD}.")
    old.refold.forget_text(WORD)
    restore(new.refold.engine.memory, json_lines(old.refold.engine.memory, verbatim=True))
    assert WORD not in new.say(f"The dog is {WORD}.")
    new.refold.forget_scope("shop")
    assert WORD in App(tmp_path / "new.db", "chat").say(f"The dog is {WORD}.")


@managed_or_not
def test_a_provider_that_binds_thinking_to_the_prompt_accepts_what_follows(new_agent, holdout):
    agent = new_agent(Policy(holdout=holdout), scope="shop")
    agent.settings["system"] = f"{SYSTEM} The dog is {WORD}."
    agent.work(2)
    agent.refold.forget_text(WORD)
    agent.work(2)
    agent.hear("And now?")
    agent.ask()
    assert WORD not in json.dumps(agent.sent)
    assert not agent.standin.refused


@each_api
@managed_or_not
def test_thinking_that_said_it_goes_with_its_signature(store, api, holdout):
    app = App(store, api, holdout=holdout)
    app.say(thought=f"The dog must be {WORD}.")
    app.say()
    app.refold.forget_text(WORD)

    for _ in range(2):
        assert "Answer 0" in app.say()
        assert WORD not in app.sent and "signature0" not in app.sent
    assert "signature2" in app.sent
    assert not files_holding(store, WORD)
    assert not files_holding(store, "signature0")


@pytest.mark.parametrize("whole_entry", [False, True])
def test_a_providers_signed_summary_becomes_text_that_the_provider_accepts(new_agent, whole_entry):
    agent = new_agent(
        Policy(), scope="shop", provider={"summarize": lambda call: f"They have a dog, {WORD}."}
    )
    agent.hear(f"The dog is {WORD}.")
    agent.ask()
    agent.ask(compaction={"type": "summarize"}, betas=["compact-2026-09-04"])
    agent.history = [agent.history[-1], {"role": "user", "content": "Go on."}]
    agent.settings["betas"] = ["compact-2026-09-04"]
    agent.hear("And then?")
    assert '"compaction"' in json.dumps(agent.sent["messages"])

    if whole_entry:
        for hit in agent.refold.recall(WORD, wait=True):
            agent.refold.forget(hit.ref)
    else:
        agent.refold.forget_text(WORD)
    agent.ask()
    assert WORD not in json.dumps(agent.sent)
    assert not agent.standin.refused
