"""refold's own tools, which the client never sees."""

import json

import anthropic
import httpx2
import pytest

from refold import cost
from refold.billing.usage import context_size
from refold.exchange import own_tools
from refold.exchange.planner import MOST_HIDDEN_TURNS
from refold.replay.standin import Reply, count_tokens, tool_call
from tests.exchange.support import CHECKS_THINKING, OWN, extends, image, recall


def test_a_folded_detail_is_recalled_unseen_and_the_turn_is_resent_identically(either_agent):
    agent = either_agent
    agent.use("run", {"command": "cat settings"}, "debug = no\nthe staging password hint is marmalade")
    agent.work_through_folds(2)
    assert "marmalade" not in agent.window
    reply = agent.ask(["Let me check.", recall(query="staging password hint")], "It is marmalade.")
    assert "hint is marmalade" in agent.window
    assert [block.text for block in reply.content if block.type == "text"] == [
        "Let me check.",
        "It is marmalade.",
    ]
    assert reply.stop_reason == "end_turn"
    assert not OWN.search(reply.to_json() + str(getattr(agent, "events", "")))
    with_recall = agent.sent
    agent.history.append({"role": "user", "content": "Thanks."})
    agent.restart()
    agent.work()
    assert extends(agent.sent, with_recall)
    assert not agent.standin.refused


def test_a_turn_that_also_calls_the_clients_tools(either_agent):
    agent = either_agent
    reply = agent.ask(
        [tool_call("read", {"query": 1}), recall(query="parser"), tool_call("run", {"command": "ls"})]
    )
    assert [block.name for block in reply.content if block.type == "tool_use"] == ["read", "run"]
    agent.give("one", "two")
    agent.work(2)
    assert [len(message["content"]) for message in agent.sent["messages"][1:3]] == [4, 3]
    assert not agent.standin.refused


def test_an_image_comes_back_as_an_image(agent):
    agent.use("run", {"command": "screenshot login"}, [{"type": "text", "text": "The login page."}, image()])
    agent.work_through_folds(2)
    agent.hear("Which?", after="Hm.")
    agent.ask(recall(query="login page"), lambda call: recall(ref=agent.ref_of("] tool")), "Seen.")
    assert image() in agent.sent["messages"][-1]["content"][0]["content"]


def test_the_client_is_told_the_last_pass_and_the_ledger_holds_them_all(either_agent):
    agent = either_agent
    agent.work(2)
    reply = agent.ask(recall(query="numbered"), recall(query="line"), "Done.")
    assert context_size(reply.usage) == agent.standin.calls[-1].prompt_tokens
    session = agent.refold.sessions()[0]
    assert [row.kind for row in agent.refold.calls(session)[-1].passes] == ["hidden", "hidden", "message"]
    assert session.dollars == pytest.approx(
        sum(cost(c.usage, CHECKS_THINKING).total for c in agent.standin.calls)
    )


@pytest.mark.parametrize("choice", [None, {"type": "any"}])
def test_hidden_turns_are_bounded_and_a_forced_choice_still_gets_a_clients_call(either_agent, choice):
    agent = either_agent

    def insist(call):
        return recall(query="more") if OWN.search(json.dumps(call.body["tools"])) else tool_call("read", {})

    reply = agent.ask(*[insist] * 50, tool_choice=choice)
    assert len(agent.standin.calls) == MOST_HIDDEN_TURNS + 1
    assert {json.dumps(call.body.get("tool_choice")) for call in agent.standin.calls} == {json.dumps(choice)}
    assert (reply.stop_reason, reply.content[-1].name) == ("tool_use", "read")
    agent.give("text")
    agent.work(2)
    assert not agent.standin.refused


def test_a_model_that_calls_a_withdrawn_tool_ends_its_turn(either_agent):
    reply = either_agent.ask(*[recall(query="more")] * 50)
    assert reply.stop_reason == "end_turn"
    assert not OWN.search(reply.to_json())


def test_a_structured_reply_holds_nothing_from_a_hidden_pass(either_agent):
    config = {"format": {"type": "json_schema", "schema": {"type": "object"}}}
    reply = either_agent.ask(["Looking.", recall(query="parser")], '{"ok": true}', output_config=config)
    assert [block.text for block in reply.content if block.type == "text"] == ['{"ok": true}']
    either_agent.history.append({"role": "user", "content": "Again."})
    either_agent.ask('{"ok": true}', output_config=config)
    assert not either_agent.standin.refused


def test_a_hidden_call_that_is_cut_off_is_not_run(either_agent):
    reply = either_agent.ask(Reply(["So.", recall(query="par")], stop_reason="max_tokens"))
    assert (reply.stop_reason, reply.content[-1].type) == ("max_tokens", "text")
    either_agent.history.append({"role": "user", "content": "Go on."})
    either_agent.work()
    assert not either_agent.standin.refused


@pytest.mark.parametrize("arguments", [{}, {"ref": "000000000000"}, {"query": 7}, {"ref": "x", "page": -1}])
def test_a_models_mistake_is_a_failed_result(agent, arguments):
    agent.ask(recall(**arguments), "Oh.")
    assert agent.sent["messages"][-1]["content"][0]["is_error"]


def test_an_error_in_a_later_pass_reaches_the_client_and_the_first_is_billed(either_agent):
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Busy."}}
    with pytest.raises(anthropic.APIStatusError, match="Busy"):
        either_agent.ask(recall(query="parser"), httpx2.Response(529, json=error))
    assert either_agent.refold.sessions()[0].dollars > 0
    either_agent.work(2)
    assert not either_agent.standin.refused


def test_a_client_that_leaves_a_stream_is_billed_for_what_began(agent):
    with agent.client.messages.create(messages=agent.history, stream=True, **agent.settings) as stream:
        next(iter(stream))
    call = agent.refold.calls(agent.refold.sessions()[0])[0]
    assert call.passes[0].input == agent.standin.calls[0].prompt_tokens


def test_a_branch_keeps_the_definitions_that_it_began_with(agent, monkeypatch):
    agent.work()
    began = agent.sent
    monkeypatch.setattr(own_tools, "specs", lambda scoped: [own_tools.ToolSpec("refold_recall", "New.", {})])
    agent.restart()
    agent.work()
    assert extends(agent.sent, began)


def test_a_clients_tool_of_the_same_name_stays_the_clients(agent):
    agent.settings["tools"] = [{"name": "refold_recall", "input_schema": {"type": "object"}}]
    assert agent.ask(recall(query="mine")).content[-1].name == "refold_recall"


def test_the_tools_together_are_under_700_tokens(new_agent):
    agent = new_agent(scope="acme")
    agent.work()
    own = [tool for tool in agent.sent["tools"] if OWN.fullmatch(tool["name"])]
    assert len(own) == 3
    assert count_tokens(json.dumps(own)) < 700
