"""Sessions are known by their content, whatever clients do to a history between calls."""

import copy
import json
from itertools import pairwise

import anthropic
import httpx2
import pytest

from refold.replay.standin import tool_call
from tests.exchange.support import (
    CHECKS_THINKING,
    IGNORES_THINKING,
    SMALL,
    TASK,
    bare,
    extends,
    file_text,
    recall,
)

OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Busy."}}


def test_a_restart_sends_what_one_process_sends(new_agent, tmp_path):
    steady, restarted = new_agent(), new_agent()
    restarted.restart(store=tmp_path / "other.db")
    for _ in range(30):
        steady.work()
        restarted.restart()
        restarted.work()
        assert restarted.standin.calls[-1].content == steady.standin.calls[-1].content
    assert len(steady.folds) > 1


def test_processes_that_take_turns_each_hold_one_copy_of_the_lineage(agent):
    processes = [(agent.refold, agent.client)]
    agent.restart()
    processes.append((agent.refold, agent.client))
    for agent.refold, agent.client in processes * 4:
        agent.work()
    assert [len(refold.engine.lineages._items) for refold, _ in processes] == [1, 1]


def test_a_retry_sends_the_same_bytes_and_folds_once(new_agent):
    folds = []
    agent = new_agent(on_fold=folds.append)
    agent.work(8)
    with pytest.raises(anthropic.APIStatusError), agent.refold.steer("now"):
        agent.ask(httpx2.Response(529, json=OVERLOADED))
    agent.work()
    assert agent.standin.calls[-1].content == agent.standin.calls[-2].content
    assert len(folds) == 1


def test_a_rewind_to_before_a_fold_unfolds_and_the_old_branch_still_goes_on(agent):
    agent.work(3)
    early, sent_early = copy.deepcopy(agent.history), agent.sent
    agent.work_through_folds(2)
    late, sent_late = agent.history, agent.sent
    agent.history = early
    agent.use("run", {"command": "make"}, "built")
    assert extends(agent.sent, sent_early)
    agent.history = late
    agent.work()
    assert extends(agent.sent, sent_late)
    assert not agent.standin.refused


def test_sessions_with_one_opening_share_nothing(new_agent):
    ann, bob = new_agent(), new_agent()
    ann.use("run", {"command": "cat pin"}, "Ann's pin is quartz-4417")
    bob.use("run", {"command": "ls"}, "nothing here")
    ann.work_through_folds(1)
    ann.ask(recall(query="quartz pin"), "Yes.")
    ref = ann.ref_of("] tool")
    bob.ask(recall(query="quartz pin"), recall(ref=ref), "No.")
    assert "quartz-4417" in ann.window
    assert "quartz-4417" not in bob.window
    assert len(ann.refold.sessions()) == 2


def test_hidden_turns_do_not_pass_to_a_stranger_who_got_the_same_reply(new_agent):
    ann, bob = (new_agent(provider={"thinking": False}) for _ in range(2))
    bob.settings["system"] = "You help Bob."
    bob.hear("Go on.", after="Hello.")
    ann.ask(recall(query="Ann's account 99120"), "Hello.")
    bob.ask()
    assert "99120" not in bob.window
    bob.history[3:] = []
    bob.ask(system="You help Bob, a day later.")
    assert "99120" not in bob.window


def test_a_canned_greeting_does_not_inherit_a_strangers_hidden_turn(new_agent):
    ann, bob = (new_agent(provider={"thinking": False}) for _ in range(2))
    ann.ask(recall(query="Ann's account 99120"), "Hello.", system="You help Ann, account 99120.")
    bob.history += [{"role": "assistant", "content": "Hello."}, {"role": "user", "content": "A refill."}]
    bob.ask()
    assert "99120" not in bob.window


@pytest.mark.parametrize("greeted_by_the_model", [True, False])
def test_strangers_with_one_opening_and_reply_get_a_session_each(new_agent, greeted_by_the_model):
    ann, bob = (new_agent(provider={"thinking": False}, scope="shop") for _ in range(2))
    ann.hear("I am Ann, zebra.", after="Hello.")
    if greeted_by_the_model:
        bob.hear("I am Bob, walrus.", after="Hello.")
    else:
        bob.history = [*ann.history[:2], {"role": "user", "content": "I am Bob, walrus."}]
    for agent in (ann, bob, ann, bob):
        agent.hear("Go on.")
        agent.restart()
    assert len(ann.refold.sessions()) == 2
    assert extends(bob.sent, bob.standin.calls[-2].body)
    ann.refold.forget_session(bob.reports[-1].session)
    assert ann.refold.recall("zebra")
    assert not ann.refold.recall("walrus")


@pytest.mark.parametrize("model", [CHECKS_THINKING, IGNORES_THINKING])
def test_a_last_message_that_the_client_does_not_keep(new_agent, model):
    agent = new_agent(model=model)
    for number in range(30):
        agent.history.append({"role": "user", "content": f"(time: 12:{number:02})"})
        looks = [recall(query="numbered 3")] * (number == 28)
        agent.ask(*looks, tool_call("read", {"query": number}))
        del agent.history[-2]
        agent.give(file_text(number))
    assert len(agent.refold.sessions()) == 1
    assert 1 < len(agent.folds) < 8
    assert "numbered 3" in json.dumps(agent.sent["messages"][-7:]) or agent.reports[-1].decision.fold
    assert not agent.standin.refused
    agent.ask(recall(query="line 59 of the file numbered 2"), "Seen.")
    assert "numbered 2," in agent.window


@pytest.mark.parametrize(
    "reply", ["Noted.", tool_call("read", {}, id="call_0")], ids=["text", "numbered call"]
)
@pytest.mark.parametrize("bobs_turn", ["I am Bob.", "My PIN"])
def test_the_same_reply_to_another_turn_brings_nothing_of_a_strangers(new_agent, reply, bobs_turn):
    ann, bob = (new_agent(provider={"thinking": False}) for _ in range(2))
    for number in range(6):
        ann.hear(f"Go on with part {number}.", after=file_text(number))
    ann.hear("My PIN is 4711.")
    ann.ask(tool_call("refold_fold", {"note": "The PIN is 4711."}), reply)
    assert ann.folds
    bob.history = [*ann.history[:-2], {"role": "user", "content": bobs_turn}, ann.history[-1]]
    if reply == "Noted.":
        bob.history.append({"role": "user", "content": "Go on."})
    else:
        bob.give("done")
    with bob.refold.steer("now"):
        bob.ask()
    assert "4711" not in bob.window


def test_a_session_header_neither_joins_nor_splits_sessions(new_agent):
    ann, bob = new_agent(), new_agent()
    header = {"x-claude-code-session-id": "one"}
    ann.use("run", {"command": "cat pin"}, "quartz-4417", extra_headers=header)
    ann.work(extra_headers={"x-claude-code-session-id": "two"})
    bob.history = [{"role": "user", "content": "Another matter."}]
    bob.ask(recall(query="quartz"), "No.", extra_headers=header)
    assert "quartz-4417" not in bob.window
    assert sorted(session.calls for session in ann.refold.sessions()) == [1, 2]


def drop_thinking(message):
    message["content"] = [block for block in message["content"] if block["type"] != "thinking"]


def add_nulls(message):
    for block in message["content"]:
        block.update({"citations": None} if block["type"] == "text" else {"cache_control": None})


def reword(message):
    message["content"].insert(1, {"type": "text", "text": "(edited by the client)"})


@pytest.mark.parametrize("echo", [drop_thinking, add_nulls, reword])
def test_a_loose_echo_keeps_the_session_and_its_folds(new_agent, echo):
    agent = new_agent(model=IGNORES_THINKING)
    for _ in range(30):
        agent.work()
        echo(agent.history[-2])
    bodies = [call.body for call in agent.standin.calls]
    assert sum(not extends(later, earlier) for earlier, later in pairwise(bodies)) == len(agent.folds)
    assert 1 < len(agent.folds) < 8
    assert len(agent.refold.sessions()) == 1


def test_a_reminder_that_comes_and_goes_does_not_lose_the_fold(agent):
    agent.work_through_folds(1)
    for _ in range(3):
        agent.history[-1]["content"].append(
            {"type": "text", "text": "<system-reminder>Be brief.</system-reminder>"}
        )
        agent.work()
        agent.history[-3]["content"].pop()
    agent.work()
    assert len(agent.refold.sessions()) == 1
    assert agent.standin.calls[-1].prompt_tokens <= SMALL.ceiling
    assert not agent.standin.refused


@pytest.mark.parametrize(
    "change", [{"system": "You now review code."}, {"model": CHECKS_THINKING}, {"tools": None}]
)
def test_a_changed_prompt_model_or_tool_list_goes_on_validly(new_agent, change):
    agent = new_agent(model=CHECKS_THINKING if "model" not in change else IGNORES_THINKING)
    agent.work_through_folds(1)
    agent.hear("Next part.")
    agent.settings |= change
    agent.work(3)
    assert not agent.standin.refused
    assert len(agent.refold.sessions()) == 1
    assert TASK in agent.said_by("user")


def test_a_history_first_seen_at_its_400th_message(agent):
    wrapped = agent.client
    agent.client = anthropic.Anthropic(api_key="dummy", http_client=httpx2.Client(transport=agent.standin))
    agent.use("run", {"command": "cat port"}, "the listener uses 7411")
    template = agent.history[1:]
    for number in range(199):
        pair = copy.deepcopy(template)
        pair[0]["content"][1] = tool_call("read", {"query": number}, id=f"toolu_{number}")
        pair[1]["content"] = [
            {"type": "tool_result", "tool_use_id": f"toolu_{number}", "content": "word " * 100}
        ]
        agent.history += pair
    agent.client = wrapped
    agent.ask(recall(query="listener uses"), "7411.")
    assert not agent.standin.refused
    assert agent.standin.calls[-1].prompt_tokens <= SMALL.ceiling
    assert "the listener uses 7411" in str(bare(agent.sent["messages"][-1]))
