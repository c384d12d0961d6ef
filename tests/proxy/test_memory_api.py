"""The memory calls and MCP over HTTP."""

import json

import anyio
import httpx2
import pytest
from jsonschema import Draft202012Validator
from mcp import Client

from refold.hosts.wiring import TOKEN_PATH
from refold.proxy.access import Grant
from refold.proxy.memory_api.calls import CALLS
from refold.reports import session_reports
from tests.proxy.support import http

ANN, ACME, AGENT = ("ann-" + "a" * 24, "acme-" + "b" * 24, "agent-" + "c" * 24)
GRANTS = [Grant(ANN, ("acme/ann",)), Grant(ACME, ("acme", "acme/*")), Grant(AGENT, ("*",), memory=False)]


@pytest.fixture
def url(start_proxy):
    return f"{start_proxy(grants=GRANTS)}/refold/v1"


@pytest.fixture
def post(url):
    """Checks each answer against the OpenAPI description."""
    described = http.get(f"{url}/openapi.json").json()

    def post(name, token=ANN, scope=None, status=200, **arguments):
        headers, params = {"authorization": f"Bearer {token}"}, {"scope": scope} if scope else {}
        response = http.post(f"{url}/{name}", json=arguments, headers=headers, params=params)
        assert response.status_code == status, response.text
        content = described["paths"][f"/refold/v1/{name}"]["post"]["responses"][str(status)]["content"]
        if "application/json" not in content:
            return response.text
        Draft202012Validator(described | content["application/json"]["schema"]).validate(response.json())
        return response.json()

    return post


def test_every_call_answers_as_it_is_described(post, refold, standin):
    [ref] = post("ingest", messages=[{"role": "user", "content": "I live in Leeds."}], at="2026-03-01")
    old = post(
        "remember", text="Lives in Leeds.", key="town", tags={"crm": "1"}, expires="2099-01-01", source=ref
    )
    new = post("correct", record=old["id"], text="Lives in York.", author="person")
    assert post("pin", record=new["id"])["pinned"] and not post("unpin", record=new["id"])["pinned"]
    assert post("approve", record=new["id"])["duplicate"]
    assert [version["current"] for version in post("history", record=old["id"])] == [False, True]
    assert [record["id"] for record in post("records", tags={"crm": "1"})] == [new["id"]]
    assert [(hit["ref"], hit["highlights"]) for hit in post("recall", query="York")] == [
        (new["id"], [[9, 13]])
    ]
    assert (post("read", ref=ref)["role"], post("read", ref=new["id"])["key"]) == ("user", "town")
    assert "York" in post("export", format="markdown")
    assert post("prune", ACME, older_than=0, dry_run=True)["sessions"] == 1
    post("correct", record=old["id"], text="Lives in Bath.", status=409)
    assert post("forget", ref=new["id"])["records"] == 2
    assert post("forget_session", session=post("recall", query="Leeds")[0]["session"])["entries"] == 1
    post("remember", text="One more.")
    assert post("forget_scope", scope="acme/ann")["records"] == 1
    assert (refold.scopes(), standin.calls) == ([], [])


def test_a_token_reaches_only_its_own_scopes(post, refold):
    secrets = [
        refold.remember("Bob's secret.", scope=scope) for scope in ("acme/bob", "acme/ann/child", "zeta")
    ]
    post("remember", text="Ann's.")
    for name, arguments in (("recall", {"query": "secret"}), ("forget_scope", {}), ("scopes", {})):
        post(name, scope="acme/bob", status=403, **arguments)
        post(name, ACME, scope="zeta", status=403, **arguments)
        post(name, AGENT, scope="zeta", status=403, **arguments)
        post(name, "unknown", status=401, **arguments)
    for name, arguments in (("export", {}), ("prune", {"older_than": 0}), ("forget_scope", {"nested": True})):
        post(name, scope="acme/ann", status=403, **arguments)
    post("read", ref=secrets[0].id, status=404)
    post("forget", ref=secrets[0].id, status=404)
    assert post("scopes") == ["acme/ann"]
    assert post("scopes", ACME) == ["acme/ann", "acme/ann/child", "acme/bob"]
    assert "zeta" not in post("export", ACME)
    assert [refold.read(record, scope=record.scope) for record in secrets] == secrets


@pytest.mark.parametrize(
    "body",
    [
        b"{",
        b"[]",
        b"\xff",
        b'{"text": 1}',
        b'{"text": "a", "scope": "zeta"}',
        b'{"text": "a", "kind": "x"}',
        b'{"text": " "}',
    ],
)
def test_a_bad_body_is_refused_with_its_cause(url, refold, body):
    response = http.post(f"{url}/remember", content=body, headers={"x-refold-token": ANN})
    assert (response.status_code, list(response.json()), refold.scopes()) == (400, ["error"], [])


@pytest.mark.parametrize("name", ["records", "export", "forget_scope", "scopes", "sessions", "mcp"])
def test_without_tokens_nobody_reads_or_erases(start_proxy, refold, name):
    refold.remember("Ships to York.", scope="acme")
    refused = http.post(f"{start_proxy()}/refold/v1/{name}", params={"scope": "acme"})
    assert (refused.status_code, "--tokens" in refused.text, refold.scopes()) == (403, True, ["acme"])


def test_a_token_with_no_scope_of_its_own_makes_every_call_in_one_that_it_names(start_proxy):
    url = f"{start_proxy(grants=[Grant(ACME, ('acme/*',))])}/refold/v1"
    headers = {"x-refold-token": ACME, "x-refold-scope": "acme/ann"}
    statuses = {name: http.post(f"{url}/{name}", headers=headers).status_code for name in CALLS}
    assert {name: status for name, status in statuses.items() if status not in (200, 400)} == {}
    assert http.post(f"{url}/price", headers={"x-refold-token": ACME}).status_code == 403


def test_no_scope_is_erased_by_default_or_by_a_guess(url, post, refold):
    for scope in ("acme", "acme/a+b", "acme/a b"):
        refold.remember("Ships to York.", scope=scope)
    assert "name the scope" in post("forget_scope", ACME, status=400)["error"]
    unclear = http.post(f"{url}/forget_scope?scope=acme/a+b", headers={"x-refold-token": ACME})
    assert (unclear.status_code, len(refold.scopes())) == (400, 3)
    post("forget_scope", ACME, "acme/a+b")
    assert refold.scopes() == ["acme", "acme/a b"]


def test_a_call_names_its_scope_and_no_web_page_can_make_one(start_proxy):
    url = f"{start_proxy(grants=[Grant(ACME, ('*',))])}{TOKEN_PATH}{ACME}/refold/v1/records"
    assert "needs a scope" in http.post(url).json()["error"]
    assert http.post(url, headers={"x-refold-scope": "acme"}).json() == []
    assert (
        http.post(url, params={"scope": "acme"}, headers={"origin": "https://a.example"}).status_code == 403
    )


def test_mcp_over_http_has_an_agents_rights_in_the_tokens_scope(url, refold):
    refold.remember("Bob ships to Bath.", scope="acme/bob")

    async def talk():
        async with Client(url.replace("/refold", f"{TOKEN_PATH}{ANN}/refold") + "/mcp") as client:
            await client.call_tool("refold_remember", {"text": "Ann ships to York.", "key": "address"})
            return (await client.call_tool("refold_recall", {"query": "ships"})).content[0].text

    found = anyio.run(talk)
    assert ("York" in found, "Bath" in found) == (True, False)
    assert [(record.author, record.key) for record in refold.records(scope="acme/ann")] == [
        ("agent", "address")
    ]
    listing = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
    headers = {"x-refold-token": ANN, "x-refold-scope": "acme/bob"}
    assert http.post(f"{url}/mcp", content=listing, headers=headers).status_code == 403


def test_an_outcome_is_recorded_by_either_id_of_a_session_in_the_callers_scope(
    post, refold, standin, start_proxy
):
    request = {"model": "gpt-5", "messages": [{"role": "user", "content": "Hello."}]}
    client = httpx2.Client(transport=refold.transport(standin), base_url="http://stand-in.invalid/v1")
    for scope in ({"x-refold-scope": "acme/ann"}, {}):
        client.post("/chat/completions", json=request, headers={"session-id": "chat-7", **scope})
    unscoped, anns = session_reports.sessions(refold.engine.database)
    post("outcome", session=anns.id, score=0)
    post("outcome", session="chat-7", score=0.5)
    post("outcome", session="chat-7", score=7, status=400)
    post("outcome", session=unscoped.id, score=1, status=404)
    http.post(f"{start_proxy()}/refold/v1/outcome", json={"session": "chat-7", "score": 1}).raise_for_status()
    assert [each.outcome for each in session_reports.sessions(refold.engine.database)] == [1, 0.5]


def test_an_app_lists_and_prices_its_chats_by_its_own_ids(post, refold, standin):
    client = httpx2.Client(transport=refold.transport(standin), base_url="http://stand-in.invalid/v1")

    def chat(scope, name, text, model="gpt-5"):
        request = {"model": model, "messages": [{"role": "user", "content": text}]}
        headers = {"x-refold-scope": scope, "x-refold-session": name}
        client.post("/chat/completions", json=request, headers=headers).raise_for_status()

    chat("acme/ann", "chat-7", "Hello.")
    chat("acme/ann", "chat-7", "Name this chat.")
    chat("acme/ann", "chat-8", "Hello.", "unpriced")
    chat("acme/bob", "chat-7", "Hello.")
    chat("acme/bob", "chat-9", "Hello.")
    latest, *earlier = post("sessions")
    assert (latest["label"], latest["calls"], latest["dollars"]) == ("chat-8", 1, None)
    assert sum(each["calls"] for each in earlier if each["label"] == "chat-7") == 2
    bill = pytest.approx(sum(each["dollars"] for each in earlier))
    assert 0 < post("price", session="chat-7") == bill == refold.price("chat-7", scope="acme/ann")
    assert post("price", session="chat-8") is None
    assert post("sessions", limit=1, offset=1) == earlier[:1]
    assert post("sessions", ACME) == []
    for bobs in ("chat-9", post("sessions", ACME, "acme/bob")[0]["id"]):
        post("price", session=bobs, status=404)
    for name, arguments in (("sessions", {}), ("price", {"session": "chat-7"})):
        post(name, scope="acme/bob", status=403, **arguments)
        post(name, AGENT, "acme/bob", status=403, **arguments)
    for arguments in ({"limit": 0}, {"limit": 1_001}, {"offset": -1}, {"offset": 2**63}):
        post("sessions", status=400, **arguments)
