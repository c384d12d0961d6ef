import httpx2
import pytest
from starlette.testclient import TestClient

from refold import Policy, Refold
from refold.memory.search import backlog
from refold.memory.search.index import Index
from refold.replay.standin import tool_call
from refold.reports import session_reports
from refold.ui.app import create_app
from tests.ui.agent import DIALECTS, RULE, reading
from tests.ui.visitor import ORIGIN, TOKEN, Visitor

MARKUP = '</pre></title></textarea>"><script>alert(1)</script><img src=x onerror=alert(1)>{{ 7*7 }}'
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAQAAAC1HAwCAAAAC0lEQVR42mNkYAAAAAYAAjCB0C8AAAAASUVORK5CYII="


@pytest.fixture
def memory(store):
    with Refold(store, "shop") as refold:
        yield refold


def test_an_empty_store_says_what_to_do(visitor, store):
    assert "refold run --store PATH -- claude" in visitor.get("/").text
    assert "refold demo --store PATH" in visitor.get("/").text
    assert str(store) in visitor.get("/").text
    assert "refold remember" in visitor.get("/memory").text


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_link_works_and_logged_text_stays_text(visitor, new_agent, dialect):
    scope = "<b>&x=1#'"
    agent = new_agent(dialect, opening=f"{MARKUP} \x1b[2J \u202egnp.exe", scope=scope)
    agent.refold.correct(
        agent.refold.remember(MARKUP, key=MARKUP[:60], tags={"a": MARKUP}, pin=True),
        MARKUP + "!",
        reason=MARKUP,
    )
    agent.step([MARKUP, tool_call("read", {MARKUP: MARKUP})], result=MARKUP)
    agent.run(2).step(fold="now")

    pages = visitor.crawl()
    pages["erase"] = visitor.post("/erase", within=scope, text=MARKUP)
    pages["filter"] = visitor.get("/", q=MARKUP)
    pages["hit"] = visitor.get(visitor.get("/memory", q=MARKUP).links("/refs/")[-1], q=MARKUP)
    pages["search"] = visitor.get("/memory", q=MARKUP)
    assert {page.status for page in pages.values()} == {200}
    for page in pages.values():
        assert not [
            tag for tag, found in page.elements if tag == "script" or {"onerror", "style"} & set(found)
        ]
        assert all(source.startswith("/icon.svg") for source in page.values("img", "src"))
        assert not {"\x1b", "\u202e"} & set(page.text)
    assert f"{MARKUP} \\x1b[2J \\u202egnp.exe" in visitor.get(f"{visitor.only_session()}/calls/4").text
    assert MARKUP in pages["search"].text


def test_a_session_shows_its_cost_and_marks_its_folds_and_misses(visitor, new_agent):
    agent = new_agent(policy=Policy()).run(6, fold="hold")
    agent.step(fold="now")
    agent.now += 7_200
    agent.step(fold="hold")
    session = visitor.only_session()
    page = visitor.get(session)

    assert f"${session_reports.sessions(agent.database)[0].dollars:.2f}" in page.text
    assert "Call 7: a fold, as the program asked for a fold" in page.text
    assert "Call 8: a cache miss, as the cache expired" in page.text
    assert set(page.links(f"{session}/calls/")) == {f"{session}/calls/7", f"{session}/calls/8"}
    assert visitor.get(f"{session}/calls", number=7).path == f"{session}/calls/7"


def test_a_call_shows_hidden_turns_and_its_reply_and_comes_as_json(visitor, new_agent):
    agent = new_agent().run(1)
    agent.step(tool_call("refold_recall", {"query": "billing"}), ["On to the next.", reading(7)])
    call = f"{visitor.only_session()}/calls/2"
    seen, _, answer = visitor.get(call).words.partition("What it answered")

    assert "hidden turn" in seen
    assert "holds value v0x99" in seen
    assert "On to the next." in answer
    assert "On to the next." not in seen
    window = visitor.client.get(f"{call}/window.json", params={"token": TOKEN}).json()
    assert [each["origin"] for each in window["messages"]] == ["log"] * 3 + ["hidden"] * 2


def test_only_real_refs_become_links(visitor, new_agent):
    new_agent(opening="Revert commit 0123456789ab.").run(4).step(fold="now")
    page = visitor.get(f"{visitor.only_session()}/calls/5")
    assert "Revert commit 0123456789ab." in visitor.get(page.links("/refs/")[0]).text
    assert "/refs/0123456789ab" not in page.links()


def test_only_pictures_that_a_message_holds_are_shown(visitor, memory):
    sources = [
        {"type": "base64", "media_type": "image/png", "data": PIXEL},
        {"type": "base64", "media_type": "image/svg+xml", "data": PIXEL},
        {"type": "url", "url": "https://pictures.example/a.png"},
    ]
    (ref,) = memory.ingest([{"role": "user", "content": [{"type": "image", "source": s} for s in sources]}])
    assert visitor.get(f"/refs/{ref}").values("img", "src")[1:] == [f"data:image/png;base64,{PIXEL}"]


def test_unpriced_failed_and_shadow_sessions_say_so(visitor, new_agent):
    new_agent("chat", model="homemade-7b", opening="unpriced").run(5).step(fold="now")
    new_agent(opening="failed").step(httpx2.Response(529, json={"type": "error", "error": {}}))
    new_agent(opening="watched", policy=Policy(shadow=True)).run(4).step(fold="now")
    unpriced, shadow, failed = visitor.get("/").links("/sessions/")

    assert "Would have saved" in visitor.get(shadow).text
    assert "Would have folded" in visitor.get(f"{shadow}/calls/5").text
    assert visitor.get(failed).status == 200
    assert "failed: 529" in visitor.get(f"{failed}/calls/1").text
    for path in (unpriced, f"{unpriced}/calls", f"{unpriced}/calls/6"):
        assert "unknown" in visitor.get(path).text
        assert "$" not in visitor.get(path).text


def test_sessions_are_paged_and_filtered_by_scope(visitor, new_agent):
    agent = new_agent(scope="shop")
    for number in range(26):
        agent.history = [{"role": "user", "content": f"Task {number}."}]
        agent.step()
    new_agent().step()
    found = [visitor.get("/", **query).links("/sessions/") for query in ({}, {"page": 2}, {"scope": "/"})]
    assert list(map(len, found)) == [25, 2, 1]
    assert "Task 0." in visitor.get("/", scope="shop", page=99).text


@pytest.mark.parametrize("scope", [None, "shop"])
def test_a_search_of_one_session_finds_only_its_own(visitor, new_agent, scope):
    new_agent(scope=scope, opening="The billing folder is yours.").run(1)
    new_agent(scope=scope).run(2)
    page = visitor.get(visitor.get("/").links("/sessions/")[0] + "/search", q="billing")
    assert [RULE in visitor.get(link).text for link in page.links("/refs/")] == [True]


@pytest.mark.parametrize(
    ("path", "query", "status"),
    [
        ("/sessions/nothing", {}, 404),
        ("/sessions/%00", {}, 400),
        ("{session}/calls/2", {}, 404),
        ("{session}/calls/0", {}, 400),
        ("{session}/calls/²", {}, 400),
        ("{session}/calls", {"number": "9" * 5_000}, 400),
        ("{session}/search", {"q": '"(* OR \x00'}, 200),
        ("/", {"page": "-1"}, 400),
        ("/", {"day": "Tuesday"}, 400),
        ("/", {"order": "cheapest"}, 400),
        ("/", {"q": "\x00%"}, 200),
        ("/report", {"scope": "\x00"}, 400),
        ("/sessions/nothing/messages", {}, 404),
        ("{session}/calls", {"only": "misses", "first": 9, "last": 2}, 200),
        ("{session}/calls", {"only": "some"}, 400),
        ("/refs/0123456789ab/forget", {}, 404),
        ("/erase/nothing", {}, 404),
        ("/refs/0123456789ab", {}, 404),
        ("/refs/zz", {}, 400),
        ("/memory", {"scope": "nobody", "q": "x"}, 200),
        ("/nowhere", {}, 404),
    ],
)
def test_bad_addresses_get_a_page(visitor, new_agent, path, query, status):
    new_agent().run(1)
    page = visitor.get(path.format(session=visitor.only_session()), **query)
    assert page.status == status
    assert "/memory" in page.links()


def test_memory_lists_and_searches_one_scope(visitor, memory):
    pinned = memory.remember("Deploys need a green build.", pin=True)
    own = memory.remember("Ann deploys on Tuesdays.", scope="shop/ann")
    memory.remember("Bob deploys on Fridays.", scope="shop/bob")
    (said,) = memory.ingest([{"role": "user", "content": "When are deploys?"}], scope="shop/ann")

    assert visitor.get("/memory", scope="shop/ann").links("/refs/") == [f"/refs/{pinned}", f"/refs/{own}"]
    found = visitor.get("/memory", scope="shop/ann", q="deploys").links("/refs/")
    assert set(found) == {f"/refs/{ref}" for ref in (pinned, own, said)}


def test_a_search_says_when_the_index_is_behind(visitor, memory, monkeypatch):
    monkeypatch.setattr(Index, "catch_up_soon", lambda *_: None)
    monkeypatch.setattr(backlog, "AWAITED_ENTRIES", 100)
    memory.ingest([{"role": "user", "content": f"Build {n} failed."} for n in range(400)])
    assert "still being indexed" in visitor.get("/memory", q="failed").text
    memory.engine.memory.index.catch_up("shop")
    assert "still being indexed" not in visitor.get("/memory", q="failed").text


def test_a_correction_adds_a_version_and_the_old_one_keeps_its_source(visitor, memory):
    (said,) = memory.ingest([{"role": "user", "content": "From now on, Tuesdays."}])
    record = memory.remember("We deploy on Tuesdays.", source=said)
    page = visitor.post(f"/refs/{record}/correct", text="We deploy\r\non Thursdays.", reason="It moved.")

    latest = memory.history(record)[-1]
    assert (latest.text, latest.reason, latest.author) == ("We deploy\non Thursdays.", "It moved.", "person")
    assert page.path == f"/refs/{latest}"
    earlier = visitor.get(f"/refs/{record}")
    assert "earlier version" in earlier.text
    assert "From now on, Tuesdays." in earlier.text


def test_a_refused_correction_keeps_what_was_typed(visitor, memory):
    record = memory.remember("We deploy on Tuesdays.")
    assert "cannot be empty" in visitor.post(f"/refs/{record}/correct", text=" ").text
    assert visitor.post(f"/refs/{record}/correct", text="x" * 300_000).status == 413
    memory.correct(record, "We deploy on Mondays.")
    page = visitor.post(f"/refs/{record}/correct", text="We deploy on Thursdays.")
    assert page.status == 409
    assert "Mondays" in page.text
    assert "Thursdays" in page.text
    assert len(memory.history(record)) == 2


@pytest.mark.parametrize(
    "fault", [{"into": ""}, {"into": "a//b"}, {"tags": "crm"}, {"expires": "soon"}, {"kind": "file"}]
)
def test_a_refused_record_keeps_what_was_typed(visitor, memory, fault):
    page = visitor.post("/memory", **{"text": "We deploy on Tuesdays.", "into": "shop", **fault})
    assert page.status == 400
    assert "Not saved" in page.text
    assert "We deploy on Tuesdays." in page.text
    assert memory.records() == []


def test_a_form_that_comes_twice_has_one_effect(visitor, memory):
    def twice(path, **form):
        first, second = visitor.post(path, **form), visitor.post(path, **form)
        assert (second.status, second.path, second.text) == (200, first.path, first.text)
        return first.path

    added = twice("/memory", text="We deploy on Tuesdays.", into="shop")
    corrected = twice(f"{added}/correct", text="We deploy on Mondays.")
    twice(f"/refs/{memory.remember('Ann is on call.', author='agent')}/approve")
    assert [record.version for record in memory.records()] == [2, 2]
    twice("/erase", within="shop", text="Mondays", confirmed="yes")
    twice(f"{corrected}/forget")
    assert [record.text for record in memory.records()] == ["Ann is on call."]


def test_a_message_that_the_client_took_back_is_out_of_view(visitor, new_agent):
    agent = new_agent(policy=Policy()).run(2)
    agent.step(result="A first attempt.")
    agent.step()
    del agent.history[-4:]
    agent.step(["Another way.", reading(9)])
    hit = visitor.get(f"{visitor.only_session()}/messages").links("/refs/")[6]
    assert "A first attempt." in visitor.get(hit).text
    assert "the client has not sent it since call 5" in visitor.get(hit).words
    assert "Here the client went back" in visitor.get(f"{visitor.only_session()}/messages").text


def test_what_a_client_has_trimmed_is_out_of_view_and_costs_a_cache_miss(visitor, new_agent):
    agent = new_agent(policy=Policy(), system="Be brief.").run(8, fold="hold")
    del agent.history[1:3]
    agent.run(2, fold="hold")
    session = visitor.only_session()
    kept, _, trimmed, *_, latest = visitor.get(f"{session}/messages").links("/refs/")

    assert "the client has not sent it since call 9" in visitor.get(trimmed).words
    assert ["Still in view" in visitor.get(each).text for each in (kept, latest)] == [True, True]
    assert "Call 9 The client went back, or shortened" in visitor.get(f"{session}/calls", only="misses").words


def test_approving_puts_an_agents_record_in_a_persons_name(visitor, memory):
    record = memory.remember("We deploy on Tuesdays.", author="agent")
    assert visitor.post(f"/refs/{record}/approve").status == 200
    assert memory.history(record)[-1].author == "person"


def test_pin_and_unpin(visitor, memory):
    record = memory.remember("We deploy on Tuesdays.")
    for action, pinned in (("pin", True), ("unpin", False)):
        assert visitor.post(f"/refs/{record}/{action}").status == 200
        assert memory.history(record)[-1].pinned is pinned


def test_forgetting_a_record_points_to_the_message_that_remains(visitor, new_agent):
    agent = new_agent(scope="shop").run(1)
    record = agent.refold.remember("Billing is off limits.", quote=RULE)
    (source,) = visitor.post(f"/refs/{record}/forget").links("/refs/")
    assert visitor.post("/erase", within="shop", text=" x ").status == 400
    assert "Billing is off" not in visitor.get(f"/refs/{record}").text
    assert "Forgotten" in visitor.get(f"/refs/{record}").text

    visitor.post(f"{source}/forget")
    assert "was forgotten" in visitor.get(source).text
    assert "have been forgotten" in visitor.get(f"{visitor.only_session()}/calls/1").text
    assert not [address for address, page in visitor.crawl().items() if RULE in page.text]


def test_every_page_works_on_postgresql(new_agent, postgres_url):
    agent = new_agent(store=postgres_url, scope="shop").run(4)
    agent.step(fold="now")
    agent.refold.remember("Billing is off limits.", quote=RULE)
    visitor = Visitor(TestClient(create_app(agent.refold.engine.memory, TOKEN), base_url=ORIGIN))
    assert [page.words for page in visitor.crawl().values() if page.status != 200] == []
    assert RULE in visitor.get(f"{visitor.only_session()}/search", q="billing").text
    agent.refold.close()
