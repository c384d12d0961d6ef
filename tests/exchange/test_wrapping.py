import asyncio
import copy
import json
import stat
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import anthropic
import httpx2
import pytest

from refold import InvalidInput, Policy, Refold
from refold.adapters.langchain import http_clients
from refold.replay.standin import StandIn, tool_call
from tests.exchange.support import CHECKS_THINKING, SMALL, TOOLS, file_text, recall
from tests.store.traces import readable_in

HELLO = {"model": CHECKS_THINKING, "max_tokens": 100, "messages": [{"role": "user", "content": "Hello"}]}


def sdk(transport, **options):
    return anthropic.Anthropic(api_key="dummy", http_client=httpx2.Client(transport=transport), **options)


@anthropic.beta_tool
def read(number: int) -> str:
    """Read a file."""
    return file_text(number)


def test_the_same_type_comes_back_with_its_settings(store):
    standin = StandIn()
    original = sdk(standin, default_headers={"x-team": "blue"}, base_url="http://gateway.invalid/a")
    wrapped = Refold(store).wrap(original)
    wrapped.messages.create(**HELLO)
    assert type(wrapped) is type(original)
    assert (standin.calls[0].path, standin.calls[0].headers["x-team"]) == ("/a/v1/messages", "blue")


def test_what_is_no_client_is_refused(store):
    with pytest.raises(InvalidInput, match="transport"):
        Refold(store).wrap(object())


def test_the_callers_objects_are_not_changed(agent):
    agent.work_through_folds(1)
    history, tools = copy.deepcopy(agent.history), copy.deepcopy(TOOLS)
    agent.ask(recall(query="parser"), "Fine.")
    assert (agent.history[:-1], TOOLS) == (history, tools)


def test_a_one_shot_call_goes_as_it_came(store):
    plain, managed = StandIn(), StandIn()
    shots = [{"role": role, "content": file_text(n)} for n in range(11) for role in ["user", "assistant"]][
        :-1
    ]
    for client in (sdk(plain), Refold(store).wrap(sdk(managed))):
        client.messages.create(**{**HELLO, "messages": shots}, system=file_text(0))
    assert managed.calls[0].body == plain.calls[0].body


def test_a_one_shot_question_on_a_document_past_the_ceiling_is_not_cut(store):
    standin, document = StandIn(), file_text(1, lines=2_000)
    Refold(store, policy=SMALL).wrap(sdk(standin)).messages.create(
        **{**HELLO, "messages": [{"role": "user", "content": document}]}
    )
    assert standin.calls[0].body["messages"][0]["content"] == document


@pytest.mark.parametrize("stream", [False, True])
def test_the_async_client_folds_and_recalls(store, stream):
    standin = StandIn([*(tool_call("read", {}) for _ in range(20)), recall(query="numbered 1,"), "Found."])
    http = httpx2.AsyncClient(transport=standin)
    client = Refold(store, policy=SMALL).wrap(anthropic.AsyncAnthropic(api_key="dummy", http_client=http))

    async def run():
        history = list(HELLO["messages"])
        while True:
            request = {**HELLO, "messages": history, "tools": TOOLS}
            if stream:
                async with client.messages.stream(**request) as events:
                    reply = await events.get_final_message()
            else:
                reply = await client.messages.create(**request)
            if reply.stop_reason != "tool_use":
                return reply
            result = {
                "type": "tool_result",
                "tool_use_id": reply.content[-1].id,
                "content": file_text(len(history)),
            }
            history += [
                {"role": "assistant", "content": reply.content},
                {"role": "user", "content": [result]},
            ]

    assert asyncio.run(run()).content[-1].text == "Found."
    assert not standin.refused
    assert max(call.prompt_tokens for call in standin.calls) <= SMALL.ceiling


@pytest.mark.parametrize("stream", [False, True])
def test_the_tool_runner_is_folded_though_it_asks_for_a_thread(store, stream):
    standin = StandIn([*(tool_call("read", {"number": n}) for n in range(20)), "Done."])
    client = Refold(store, policy=SMALL).wrap(sdk(standin))
    runner = client.beta.messages.tool_runner(**HELLO, tools=[read], stream=stream)
    assert runner.until_done().content[-1].text == "Done."
    assert len(standin.calls) == 21
    assert not standin.refused
    assert max(call.prompt_tokens for call in standin.calls) <= SMALL.ceiling


def test_an_explicit_thread_goes_on(store):
    standin = StandIn(["One.", "Two.", "Three."])
    thread = Refold(store).wrap(sdk(standin)).beta.messages.thread(model=CHECKS_THINKING, max_tokens=100)
    replies = [thread.send({"role": "user", "content": text}).content[-1].text for text in "abc"]
    assert replies == ["One.", "Two.", "Three."]
    assert len(standin.calls[-1].body["messages"]) == 5


def test_a_stream_is_relayed_as_it_arrives(store):
    whole = StandIn(["Hello there."])
    progress = []

    def trickle(request):
        response = whole.handle_request(request)

        def events():
            for event in response.read().split(b"\n\n")[:-1]:
                progress.append(event)
                yield event + b"\n\n"

        return httpx2.Response(200, headers=response.headers, content=events())

    client = Refold(store).wrap(sdk(httpx2.MockTransport(trickle)))
    behind = [
        len(progress) - n for n, _ in enumerate(client.messages.create(**HELLO, tools=TOOLS, stream=True), 1)
    ]
    pings = sum(b"event: ping" in event for event in progress)
    assert max(behind[:-2]) <= pings


def test_count_tokens_counts_the_window_and_changes_nothing(agent):
    agent.work_through_folds(1)
    settings = {key: value for key, value in agent.settings.items() if key != "max_tokens"}
    calls = agent.refold.sessions()[0].calls
    counted = agent.client.beta.messages.count_tokens(messages=agent.history, **settings)
    assert agent.refold.sessions()[0].calls == calls
    agent.work()
    assert counted.input_tokens == agent.standin.calls[-1].prompt_tokens


@pytest.mark.parametrize("body", [b"{not json", b"[]", b'{"model": "m", "messages": [{"role": 3}]}', b""])
def test_a_body_that_cannot_be_read_gets_the_providers_own_error(store, body):
    standin = StandIn()
    response = httpx2.Client(transport=Refold(store).transport(standin)).post(
        "http://p/v1/messages", content=body
    )
    direct = httpx2.Client(transport=StandIn()).post("http://p/v1/messages", content=body)
    assert (response.status_code, response.json()["error"]) == (400, direct.json()["error"])
    assert standin.calls[0].content == body


@pytest.mark.parametrize(
    "method, path", [("GET", "/v1/models"), ("POST", "/v1/files"), ("POST", "/v1/messages")]
)
def test_refolds_headers_never_go_upstream(store, method, path):
    seen = []
    inner = httpx2.MockTransport(lambda request: seen.append(request) or httpx2.Response(418, text="teapot"))
    client = httpx2.Client(
        transport=Refold(store).transport(inner), headers={"X-Refold-Scope": "a", "x-a": "b"}
    )
    assert client.request(method, f"http://p{path}", json=HELLO).text == "teapot"
    assert "x-refold-scope" not in seen[0].headers
    assert seen[0].headers["x-a"] == "b"


@pytest.mark.parametrize("header", [{"x-refold-fold": "soon"}, {"x-refold-scope": "../other"}])
def test_a_bad_header_is_a_clear_error(agent, header):
    with pytest.raises(anthropic.BadRequestError, match=r"fold|scope"):
        agent.ask(extra_headers=header)
    assert not agent.standin.calls


@pytest.mark.parametrize("status", [401, 429, 500, 529])
def test_the_providers_errors_arrive_as_they_are(either_agent, status):
    body = {"type": "error", "error": {"type": "some_error", "message": "Not now."}}
    with pytest.raises(anthropic.APIStatusError) as caught:
        either_agent.ask(httpx2.Response(status, json=body, headers={"retry-after": "7"}))
    assert (caught.value.status_code, caught.value.body) == (status, body)
    assert caught.value.response.headers["retry-after"] == "7"
    either_agent.work(2)


def test_the_default_store_is_private_and_holds_no_key(scratch_home):
    with Refold() as refold:
        refold.wrap(sdk(StandIn()).with_options(api_key="sk-marked-key")).messages.create(**HELLO)
        files = [path for path in scratch_home.rglob("*") if path.is_file()]
        assert files
        assert all(stat.S_IMODE(path.stat().st_mode) == 0o600 for path in files)
        assert b"sk-marked-key" not in readable_in(files)


@pytest.mark.parametrize(
    "settings", [{"ceiling": 0}, {"fidelity": 2}, {"keep_tools": "read"}, {"checkpoint": "summary"}]
)
def test_a_bad_policy_names_its_setting(settings):
    with pytest.raises(InvalidInput, match=next(iter(settings))):
        Policy(**settings)


def test_importing_refold_loads_no_library():
    code = "import sys, refold; print([m for m in ('httpx2', 'sqlalchemy', 'msgspec') if m in sys.modules])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_wrapping_twice_bills_once(agent):
    agent.client = agent.refold.wrap(agent.client)
    agent.ask()
    assert len(agent.reports) == 1


def test_a_one_shot_extraction_pays_for_no_tools_of_refolds(new_agent):
    agent = new_agent(model="claude-sonnet-5")
    agent.ask(tool_choice={"type": "tool", "name": "read"}, thinking=None)
    assert agent.sent["tools"] == agent.settings["tools"]


def test_a_system_prompt_that_changes_on_every_call_gets_no_markers(new_agent):
    agent = new_agent(provider={"thinking": False})
    for minute in range(4):
        agent.work(system=f"It is 12:0{minute}. {agent.settings['system']}")
    assert not any(b"cache_control" in call.content for call in agent.standin.calls)


def test_langchains_clients_go_through_the_environments_proxy(store, monkeypatch):
    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(200)
            self.end_headers()
            said = {"role": "assistant", "content": [{"type": "text", "text": self.path}]}
            self.wfile.write(json.dumps(said | {"usage": {"input_tokens": 1}}).encode())

    url, body = (
        "http://upstream.invalid/v1/messages",
        {"model": "m", "messages": [{"role": "user", "content": "Hi."}]},
    )
    with HTTPServer(("127.0.0.1", 0), Proxy) as proxy, Refold(store) as refold:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.server_port}")
        monkeypatch.setenv("no_proxy", "localhost")
        clients = http_clients(refold)
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        replies = [
            clients["http_client"].post(url, json=body),
            asyncio.run(clients["http_async_client"].post(url, json=body)),
        ]
        proxy.shutdown()
        assert [reply.json()["content"][0]["text"] for reply in replies] == [url, url]
        assert sum(session.calls for session in refold.sessions()) == 2
