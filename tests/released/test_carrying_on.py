"""The sessions that a release left go on as after a restart. A migration must pass these as they are."""

import json

import pytest

from tests.released import readings
from tests.released.agent import Agent, Conversation, bare, messages_of, recall
from tests.released.write import SECRET_TURN, SECRETS, conversations


@pytest.mark.parametrize("name", [talk.name for talk in conversations()])
def test_a_session_carries_on(location, expected, name):
    session = expected["sessions"][name]
    talk, old_bill = Conversation(**session["conversation"]), expected["bills"][session["id"]]
    with Agent(location, talk) as agent:
        others = readings.bills(agent.rf)
        del others[session["id"]]

        with agent.rf.steer("hold"):
            agent.read()
        before, after = session["last_sent"], agent.windows[0]
        kept = len(messages_of(before))
        assert messages_of(after)[:kept] == messages_of(before)
        assert len(messages_of(after)) > kept
        for field in ("tools", "system", "instructions"):
            assert bare(after.get(field)) == bare(before.get(field))

        for _ in range(2):
            agent.read_until_a_fold()
            window = messages_of(agent.windows[-1])
            users_words = json.dumps([message for message in window if message.get("role") == "user"])
            assert talk.task in users_words
            assert talk.rule in users_words
        assert messages_of(before) != window[:kept]
        assert ("Releases need two approvals." in json.dumps(window)) == bool(talk.scope)

        agent.read(recall(query=talk.hint.removesuffix(" is marmalade")))
        recalled = json.dumps(messages_of(agent.windows[-1])[-1])
        assert talk.hint in recalled
        assert talk.scope or recalled.count("marmalade") == recalled.count(talk.hint)
        assert not any(secret.encode() in call.content for call in agent.standin.calls for secret in SECRETS)

        bills = readings.bills(agent.rf)
        bill = bills.pop(session["id"])
        assert bills == others
        assert bill["calls"][: -len(agent.windows)] == old_bill["calls"]
        assert bill["folds"] >= old_bill["folds"] + 2


def test_a_rewind_to_before_a_turn_was_forgotten_does_not_bring_it_back(location, expected):
    talk = Conversation(**expected["sessions"]["forgetful"]["conversation"])
    turn = next(place for place, message in enumerate(talk.history) if SECRET_TURN in json.dumps(message))
    del talk.history[turn + 3 :]
    with Agent(location, talk) as agent:
        agent.read()
        assert talk.task in json.dumps(agent.windows)
        assert SECRET_TURN not in json.dumps(agent.windows)
        assert agent.rf.recall(SECRET_TURN) == []
