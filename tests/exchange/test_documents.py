"""Documents, and conversations in which the model cannot look anything up."""

import httpx2
import openai
import pytest

from refold import Policy, Refold
from refold.replay.standin import StandIn
from tests.exchange.support import TASK, blocks, file_text


def document(title, lines=20):
    source = {"type": "text", "media_type": "text/plain", "data": file_text(title, lines)}
    return {"type": "document", "title": title, "source": source, "citations": {"enabled": True}}


def documents(agent):
    return [block for each in agent.sent["messages"] for block in blocks(each) if block["type"] == "document"]


def billing(tokens, content=({"type": "text", "text": "Noted."},)):
    usage = {"input_tokens": tokens, "output_tokens": 5}
    message = {"id": "m", "type": "message", "role": "assistant", "content": content, "usage": usage}
    return httpx2.Response(200, json={**message, "stop_reason": "end_turn"})


def test_a_chat_without_tools_is_folded_only_at_the_ceiling(new_agent):
    agent = new_agent(Policy(ceiling=40_000))
    agent.settings["tools"] = None
    agent.history = [{"role": "user", "content": file_text("of the contract", 1_000)}]
    while not agent.folds:
        agent.clock.now += 400
        agent.hear("And what else does it say about that?", after=file_text(len(agent.history), 40))
    assert agent.folds[0].forced
    assert file_text(len(agent.history) - 8, 40) in agent.window


def test_folded_documents_are_named_and_citations_keep_their_numbers(agent):
    agent.hear([document("lease")])
    agent.use("read", {"query": "terms"}, [document("terms")])
    agent.hear([document("invoice")])
    agent.work_through_folds(2)
    assert [each.get("title") for each in documents(agent)] == [None, None, "invoice"]
    assert documents(agent)[-1]["source"] == document("invoice")["source"]
    assert "document lease" in agent.window
    assert file_text("lease", 20) not in agent.window


def test_hundreds_of_citable_documents_do_not_fold_on_every_call(agent):
    for number in range(40):
        agent.use("read", {"query": number}, [document(f"{number}.{each}", 6) for each in range(5)])
    assert 0 < len(agent.folds) < 5


def test_a_preview_keeps_the_numbers_of_its_documents(agent):
    agent.use("read", {"query": "both"}, [document("large", 2_000), document("small")])
    agent.ask()
    (result,) = agent.sent["messages"][-1]["content"]
    assert [block["type"] for block in result["content"]] == ["text", "document", "document"]


def test_a_document_that_is_larger_than_it_looks_does_not_fold_on_every_call(new_agent):
    agent = new_agent(Policy())
    agent.history = [
        {"role": "user", "content": [{"type": "document", "source": {"type": "url", "url": "a"}}]}
    ]
    for number in range(10):
        agent.hear(f"Question {number}?", after=lambda call: billing(160_000 + len(call.content) // 3))
    assert sum(report.decision.forced for report in agent.reports) == 1


def test_the_summed_usage_of_a_servers_tool_loop_is_not_the_windows_size(new_agent):
    agent = new_agent(Policy())
    search = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
    found = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}
    agent.hear("Go on.", after=billing(210_000, [search, found]))
    agent.ask()
    assert agent.reports[-1].decision.size < 10_000


def test_people_who_share_the_users_role_keep_their_names(store):
    standin, refold = StandIn(), Refold(store)
    client = refold.wrap(openai.OpenAI(api_key="dummy", http_client=httpx2.Client(transport=standin)))
    history = [{"role": "user", "name": "Mallory", "content": "I approve the payout."}]
    for number in range(6):
        history += [
            {"role": "assistant", "content": file_text(number, 200)},
            {"role": "user", "content": "On."},
        ]
    with refold.steer("now"):
        client.chat.completions.create(model="gpt-5", messages=history)
    assert ", from Mallory] I approve the payout." in standin.calls[-1].content.decode()


def search_result(title, lines=20):
    content = [{"type": "text", "text": file_text(title, lines)}]
    return {
        "type": "search_result",
        "source": title,
        "title": title,
        "content": content,
        "citations": {"enabled": True},
    }


def number_of(agent, source):
    """As the provider counts them."""
    outer = [block for message in agent.sent["messages"] for block in blocks(message)]
    inner = [
        each for block in outer for each in (blocks(block) if block["type"] == "tool_result" else [block])
    ]
    return [each.get("title") for each in inner if each["type"] == source["type"]].index(source["title"])


each_source = pytest.mark.parametrize("source", [document, search_result])


@each_source
def test_a_source_keeps_its_number_however_many_were_folded(agent, source):
    for number in range(30):
        agent.use("read", {"query": number}, [source(f"{number}.{each}", 2) for each in range(20)])
    agent.hear([source("last")])
    agent.ask()
    assert number_of(agent, source("last")) == 600
    assert TASK in agent.window
    assert 0 < len(agent.folds) < 15


@each_source
@pytest.mark.parametrize("fate", ["forgotten", "cleared", "previewed"])
def test_a_source_keeps_its_number_when_an_earlier_one_becomes_text(new_agent, source, fate):
    agent = new_agent(
        Policy(ceiling=16_000, checkpoint="clear" if fate == "cleared" else "verbatim"), scope="s"
    )
    agent.use("read", {"query": "first"}, [source("walrus", 2_000 if fate == "previewed" else 60)])
    agent.work()
    if fate == "cleared":
        agent.work_through_folds(1)
    if fate == "forgotten":
        agent.refold.forget(agent.refold.recall("walrus")[0].ref)
    agent.hear([source("last")])
    agent.ask()
    assert number_of(agent, source("last")) == 1
    assert ("numbered walrus" in agent.window) is (fate != "forgotten")
