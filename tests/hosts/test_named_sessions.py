"""The commands know a session by the id that its app sent as `x-refold-session`."""

import json

import pytest

from refold import InvalidInput, NotFound, Refold
from refold.replay.standin import StandIn
from tests.hosts.test_handover import client_of, send


@pytest.fixture(autouse=True)
def chats(store, project):
    with Refold(store) as rf:
        client = rf.wrap(client_of(StandIn(["For Ann.", "For Bob.", "Again."], thinking=False)))
        for scope, name in (("shop/ann", "chat-7"), ("shop/bob", "chat-7"), ("shop/ann", "chat-8")):
            headers = {"x-refold-scope": scope, "x-refold-session": name}
            send(client, [{"role": "user", "content": f"Hello from {scope}."}], extra_headers=headers)
        return {each.label: each.id for each in rf.sessions(scope="shop/ann")}


def test_sessions_shows_and_takes_it(command, chats):
    listed = command("sessions", "--scope", "shop/ann").splitlines()
    assert {line.split()[0]: line.split()[-4] for line in listed[1:]} == {v: k for k, v in chats.items()}

    def found(*arguments):
        return [
            (each["scope"], each["label"]) for each in json.loads(command("sessions", "--json", *arguments))
        ]

    assert (
        found("chat-7", "--scope", "shop/ann") == found(chats["chat-7"], "--all") == [("shop/ann", "chat-7")]
    )
    assert found("chat-7", "--all") == [("shop/bob", "chat-7"), ("shop/ann", "chat-7")]
    for name in ("chat-8", chats["chat-8"]):
        with pytest.raises(NotFound, match="no session is called"):
            found(name, "--scope", "shop/bob")


def test_show_prints_the_conversation_and_names_it(command, chats):
    text = command("show", "chat-7", "--scope", "shop/ann")
    assert "Hello from shop/ann." in text and "For Ann." in text and "bob" not in text.lower()
    assert f"session {chats['chat-7']} (chat-7)" in command("show", text[1:13])
    assert [each["role"] for each in json.loads(command("show", "chat-8", "--json"))] == ["user", "assistant"]


@pytest.mark.parametrize("name", ["show", "handover"])
def test_an_id_that_two_scopes_use_needs_the_scope(command, name):
    with pytest.raises(InvalidInput, match="2 scopes"):
        command(name, "chat-7")
    assert "For Ann." in command(name, "chat-7", "--scope", "shop/ann")
