"""What real clients send and real networks do, and what is left when refold itself fails."""

import json

import httpx2
import openai
import pytest

from refold import Refold
from refold.exchange.planner import Planner
from refold.exchange.session.state import Session
from refold.replay.standin import StandIn, tool_call
from refold.wire.mending import read_mended
from tests.exchange.support import OWN, file_text, recall
from tests.servers.support import PINNED, READ, Gate, Loop, has_own_tools

NUMBERS = [b"1e999", b"-1.5E+400", b"Infinity", b"NaN"]


def post(refold, server, content, path="/v1/messages"):
    request = httpx2.Request("POST", f"http://server.invalid{path}", content=content)
    response = refold.transport(httpx2.MockTransport(server)).handle_request(request)
    response.read()
    return response


class TestOddJson:
    def send(self, agent, odd, *, read_as=b"7"):
        """The agent's history, with `odd` for each ODD, to a server that can read it."""
        sent = []

        def server(request):
            sent.append(request.read())
            content = request.read().replace(odd, read_as)
            return agent.standin.handle_request(httpx2.Request("POST", request.url, content=content))

        body = json.dumps({**agent.settings, "thinking": {"type": "disabled"}, "messages": agent.history})
        response = post(agent.refold, server, body.encode().replace(b'"ODD"', odd))
        assert response.status_code == 200
        assert agent.reports[-1].session == agent.reports[0].session
        assert len(sent[-1]) < len(body) / 2
        return sent[-1], response

    @pytest.fixture
    def agent(self, new_agent):
        agent = new_agent(model="claude-sonnet-5")
        agent.work(30)
        return agent

    @pytest.mark.parametrize("half", [rb"\ud83d", rb"\uDE00", b"\xed\xa0\xbd"])
    def test_half_an_emoji(self, agent, half):
        agent.history[-1]["content"][0]["content"] = "ODD"
        sent, _ = self.send(agent, b'"cut \\\\ud83d \\ud83d\\ude00 %s"' % half)
        result = json.loads(sent)["messages"][-1]["content"][0]["content"]
        assert result.rstrip("\ufffd") == "cut \\ud83d \U0001f600 " != result

    def test_a_number_that_no_float_holds_goes_up_as_it_is(self, agent):
        agent.history[-2]["content"][-1]["input"] = {"most": "ODD", "text": '\\" 1e998'}
        agent.settings["tools"] = [{"name": "read", "input_schema": {"maximum": "ODD"}}]
        for number in NUMBERS:
            sent, _ = self.send(agent, number)
            assert sent.count(number) == 2
            assert b"quoted by refold)" not in sent

    @pytest.mark.parametrize("stream", [False, True])
    @pytest.mark.parametrize("odd", [b"1e999", rb'"\ud83d"'])
    def test_in_a_reply(self, store, odd, stream):
        standin, reports = StandIn([[recall(query="x")], "Done."]), []

        def server(request):
            response = standin.handle_request(request)
            content = response.read().replace(b'"role":"assistant"', b'"role":"assistant","odd":' + odd)
            return httpx2.Response(
                200, headers={"content-type": response.headers["content-type"]}, content=content
            )

        body = {"model": "claude-sonnet-5", "max_tokens": 99, "tools": [{"name": "read"}], "stream": stream}
        with Refold(store) as refold:
            refold.engine.listeners.append(reports.append)
            response = post(
                refold, server, json.dumps({**body, "messages": [{"role": "user", "content": "Hi"}]})
            )
        assert not OWN.search(response.text)
        assert b"quoted by refold)" not in response.content
        assert len(reports[0].costs) == 2

    def test_what_is_not_json_stays_unreadable(self):
        with pytest.raises(ValueError, match="Unterminated"):
            read_mended(json.loads, b'["' + rb"\"" * 100_000)


def test_a_prefill_past_the_ceiling_keeps_its_question(new_agent):
    agent = new_agent(model="claude-sonnet-4-5", scope="a")
    agent.refold.remember(PINNED, pin=True)
    agent.history = []
    for number in range(16):
        agent.history += [
            {"role": "user", "content": file_text(number)},
            {"role": "assistant", "content": "{"},
        ]
        agent.ask(f'"n": {number}}}', thinking={"type": "disabled"})
        agent.history[-2:] = [{"role": "assistant", "content": f'{{"n": {number}}}'}]
        assert file_text(number) in agent.said_by("user")
        assert PINNED in agent.window
        assert agent.sent["messages"][-1]["role"] == "assistant"
    assert agent.folds
    assert not agent.standin.refused


class TestStoredHistory:
    @pytest.fixture
    def ask(self, store):
        self.gate, self.refold = Gate(StandIn()), Refold(store, scope="a")
        self.refold.remember(PINNED, pin=True)
        client = self.refold.wrap(
            openai.OpenAI(api_key="dummy", http_client=httpx2.Client(transport=self.gate))
        )
        return lambda text, **more: client.responses.create(model="gpt-5", input=text, **more)

    def told(self, text):
        return [text in json.dumps(body) for body in self.gate.sent]

    def test_each_conversation_is_told_each_pinned_record_once(self, ask):
        ask("Hi.", conversation="conv_1")
        ask("More.", conversation={"id": "conv_1"})
        self.refold.remember("Sizes are in metres.", pin=True)
        ask("And more.", conversation="conv_1", store=False)
        ask("Hi.", conversation="conv_2")
        assert self.told(PINNED) == [True, False, False, True]
        assert self.told("metres") == [False, False, True, True]
        assert sorted(session.calls for session in self.refold.sessions()) == [1, 3]

    def test_so_is_a_chain_of_responses(self, ask):
        first = ask("Hi.")
        self.refold.remember("Sizes are in metres.", pin=True)
        ask("And more.", previous_response_id=ask("More.", previous_response_id=first.id).id)
        assert self.told(PINNED) == [True, False, False]
        assert self.told("metres") == [False, True, False]

    def test_a_server_that_refuses_the_records_gets_the_clients_own_request(self, ask):
        self.gate.rule = lambda body: PINNED in json.dumps(body)
        ask("Hi.", conversation="conv_1")
        assert self.gate.sent[-1]["input"] == "Hi."


@pytest.mark.parametrize(
    ("error", "sent", "kind", "dollars"),
    [(httpx2.ReadTimeout, 2, "unreported", None), (httpx2.RemoteProtocolError, 3, "refused", 0)],
)
def test_a_further_pass_is_resent_only_if_it_did_not_time_out(store, error, sent, kind, dollars):
    def rule(body):
        if len(loop.gate.sent) == 2:
            raise error("")

    loop = Loop(store, rule, model="gpt-5")
    loop.answers = [["Let me see.", recall(query="x")], "Done."]
    try:
        list(loop.client.chat.completions.create(messages=loop.history, stream=True, **loop.settings))
    except (httpx2.ReadTimeout, openai.APITimeoutError):
        assert error is httpx2.ReadTimeout
    assert len(loop.gate.sent) == len(loop.ledger) == sent
    assert [row.dollars for row in loop.ledger if row.kind == kind] == [dollars]


def test_tokens_are_counted_even_if_refolds_tools_are_refused(store):
    gate = Gate(StandIn(), has_own_tools)
    body = {
        "model": "claude-sonnet-5",
        "tools": [{"name": "read"}],
        "messages": [{"role": "user", "content": "Hi"}],
    }
    with Refold(store) as refold:
        assert post(refold, gate.handle_request, json.dumps(body), "/v1/messages/count_tokens").is_success


@pytest.mark.parametrize(
    "broken", [(Session, "resume"), (Planner, "prepare"), None], ids=["session", "plan", "unreadable"]
)
@pytest.mark.parametrize("forgets", [False, True])
def test_a_request_that_refold_cannot_manage(store, monkeypatch, expect_faults, broken, forgets):
    loop = Loop(store, model="claude-sonnet-5-6", like="gateway", pinned=True)
    loop.history[1]["content"] += " The vault's code is zebra-4411."
    loop.work(3)
    if forgets:
        loop.forget("zebra")
    if broken:
        monkeypatch.setattr(*broken, lambda *_: 1 / 0)
    else:
        loop.history.append({"role": "user", "content": [{"no": "type"}]})
    loop.answers = [[tool_call("read", {})]] * 2
    loop.work(2)
    assert ("zebra" in json.dumps(loop.gate.sent[-1])) is not forgets
    assert loop.gate.sent[-1]["tools"] == [READ]
    assert len(loop.gate.sent[-1]["messages"]) == len(loop.history) - 2
