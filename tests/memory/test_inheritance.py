"""A request that lacks its scope header runs in the parent scope. What its agent saves must stay there."""

import json

import anyio
import mcp
import pytest

from refold import Refold
from refold.adapters.mcp import build_server
from refold.adapters.memory_tool import memory_tool
from refold.errors import Conflict, InvalidInput, NotFound
from refold.memory import briefing, provenance
from refold.memory.scoped import ScopedMemory
from refold.replay.standin import tool_call
from refold.store import records
from tests.memory.support import Agent, user
from tests.memory.test_live_sessions import Chat

ADDRESS = "The customer's delivery address is 12 Elm Street."
QUESTION = "What is the customer's delivery address?"


@pytest.fixture
def bob(memory):
    return ScopedMemory(memory, "acme/bob")


def test_a_forgotten_header_briefs_no_other_customer_until_a_person_approves(location):
    def sent_for_bob():
        chat = Chat(rf, headers={"x-refold-scope": "acme/bob"})
        chat.say(QUESTION, tool_call("refold_recall", {"query": "delivery address"}))
        return json.dumps(chat.provider.calls[-1].body)

    with Refold(location, "acme") as rf:
        Chat(rf).say("I live at 12 Elm Street.", tool_call("refold_remember", {"text": ADDRESS}))
        assert "Elm" not in sent_for_bob()
        rf.approve(*rf.records())
        assert sent_for_bob().count("Elm") == 2  # in the briefing, and in the answer


def test_no_way_of_reading_reaches_an_agents_record_in_a_parent(memory, acme, bob, clock):
    saved = acme.remember(ADDRESS, author="agent")
    memory_tool(memory, "acme").call({"command": "create", "path": "/memories/a.md", "file_text": ADDRESS})
    assert len(acme.recall("delivery address")) == 2

    assert bob.records() == bob.records(as_of=clock.now + 1) == bob.recall("delivery address") == []
    assert briefing.opening(memory, "acme/bob", QUESTION).text == ""
    assert briefing.update(memory, "acme/bob", [saved.id], QUESTION).records == ()
    assert briefing.for_checkpoint(memory, "acme/bob", "s", [saved.id], 1_000).text == ""
    assert "a.md" not in memory_tool(memory, "acme/bob").call({"command": "view", "path": "/memories"})
    assert Agent(memory, "acme/bob", [user("Hi")]).recall(ref=saved.id).text == f"unknown ref {saved.id}"
    for call in (bob.read, bob.history, bob.pin, bob.approve, bob.forget):
        with pytest.raises(NotFound):
            call(saved.id)
    with memory.database.read() as connection:
        assert records.count_current(connection, ["acme", "acme/bob"]) == 0
        assert records.page(connection, ["acme", "acme/bob"], 10, 0) == []
    assert bob.remember(ADDRESS.replace("Elm", "Oak")).similar == ()


def test_nor_does_mcp(memory, acme):
    saved = acme.remember(ADDRESS, author="agent")
    asked = [("recall", {"query": "address"}), ("recall", {"ref": saved.id}), ("why", {"id": saved.id})]

    async def leaks(scope):
        async with mcp.Client(build_server(memory, scope)) as client:
            return ["Elm" in str(await client.call_tool(f"refold_{name}", given)) for name, given in asked]

    assert (anyio.run(leaks, "acme"), anyio.run(leaks, "acme/bob")) == ([True] * 3, [False] * 3)


def test_an_agents_records_do_not_crowd_out_a_persons(acme, bob):
    wanted = acme.remember("Parcels go by the Tuesday van from the northern depot.")
    for number in range(45):
        acme.remember(f"Parcels {number}.", author="agent")
    assert [hit.ref for hit in bob.recall("parcels", 1)] == [wanted.id]


@pytest.mark.parametrize("how", ["approve", "pin"])
def test_only_the_approved_text_is_shared_and_not_its_past(memory, acme, bob, how):
    acme.ingest([user("Ship to Elm Street on Fridays.")])
    first = acme.remember(ADDRESS, author="agent")
    notes = {"reason": "Elm Street is private", "quote": "Elm Street on Fridays"}
    shared = getattr(acme, how)(acme.correct(first, "We ship on Fridays.", author="agent", **notes))

    assert [record.id for record in bob.history(shared)] == [shared.id]
    seen = [bob.read(shared), bob.records(), bob.recall("ship")[0].record]
    seen += [provenance.as_text(provenance.explain(memory, "acme/bob", shared.id))]
    assert all("Fridays" in repr(item) and "Elm" not in repr(item) for item in seen)


def test_an_agent_cannot_attach_its_words_to_a_persons_record(acme, bob):
    persons = acme.remember("We ship on Fridays.")
    with pytest.raises(Conflict):
        acme.correct(
            acme.remember(ADDRESS, author="agent"), persons.text, reason="Elm Street", author="agent"
        )
    assert "Elm" not in repr(bob.history(persons))


def test_a_person_approves_the_version_they_read_and_it_then_stays(acme, bob):
    read = acme.remember("We ship on Fridays.", author="agent")
    swapped = acme.correct(read, "We ship on Mondays.", author="agent")
    with pytest.raises(Conflict):
        acme.approve(read)
    approved = acme.approve(swapped)
    assert acme.approve(approved).duplicate
    with pytest.raises(InvalidInput, match="only a person"):
        acme.correct(approved, ADDRESS, author="agent")
    assert bob.records() == [approved]
