"""Keys, disputes, tags and expiry."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from refold.errors import Conflict, InvalidInput
from refold.memory import briefing, exporting, restoring
from refold.memory.scoped import ScopedMemory
from refold.memory.service import Memory
from refold.store.database import Database
from tests.memory.support import DAY, GITHUB_TOKEN, START, Agent, contents, tool_round, user

MOVED = "Change my shipping address to 2 New Way."


def texts(records):
    return [record.text for record in records]


def test_writing_a_key_again_supersedes_and_keeps_what_was_left_out(acme):
    old = acme.remember("12 Elm Street", "preference", key="Shipping address", tags={"crm": "4411"}, pin=True)
    billing = acme.remember("12 Elm Street", key="billing address")
    new = acme.remember("9 Oak Road", key="shipping_address")

    assert acme.records() == [billing, new]
    assert (new.key, new.kind, new.tags, new.pinned) == (
        "shipping address",
        "preference",
        {"crm": "4411"},
        True,
    )
    assert [version.id for version in acme.history(new)] == [old.id, new.id]
    assert acme.remember("9 Oak Road", key="shipping address").duplicate
    assert acme.remember("9 Oak Road").id == new.id
    assert acme.records(key="shipping address") == [new] == [acme.recall("shipping")[0].record]
    assert acme.correct(new, "3 Ash Lane").key == "shipping address"


def test_a_record_takes_the_key_that_its_words_are_written_with(acme):
    plain = acme.remember("Lives in Leeds.")
    acme.remember("Lives in Leeds.", key="town")
    assert texts(acme.history(plain)) == ["Lives in Leeds."] * 2
    assert [acme.remember("Lives in York.", key="town")] == acme.records()


def test_writers_that_race_for_a_key_all_succeed(acme):
    with ThreadPoolExecutor(6) as pool:
        written = list(pool.map(lambda number: acme.remember(f"It is {number}.", key="limit"), range(6)))
    assert sorted(record.version for record in written) == [1, 2, 3, 4, 5, 6]
    assert len(acme.records()) == 1


def test_an_agent_supersedes_by_key_and_is_shown_what_it_may_replace(memory, acme):
    agent = Agent(memory, "acme", [user("hello")])
    agent.wrote("Plan: basic.", key="plan")
    assert agent.remember("Plan: gold.", key="plan").text.startswith("Corrected:")
    agent.wrote("Customer's address is 12 Elm Street, Leeds.")
    assert "Elm Street" in agent.remember("Customer moved and lives at 9 Oak Road, York.").text
    assert "Plan: basic." not in texts(acme.records())


@pytest.mark.parametrize(
    ("one", "other"),
    [("Use tail -f.", "Use tail -F."), ("Cap: 5 Mb.", "Cap: 5 MB."), ("Edit README.md", "Edit Readme.md")],
)
def test_case_that_matters_makes_another_record(acme, one, other):
    first, second = acme.remember(one), acme.remember(other)
    assert acme.records() == [first, second]
    acme.forget(first)
    assert acme.remember(other).id == second.id
    assert not acme.remember(one).duplicate


def test_a_correction_merges_only_a_newer_neighbour_and_says_so(acme, database):
    port, unrelated = acme.remember("Staging is on port 5432."), acme.remember("Invoices go out monthly.")
    newer = acme.remember("Staging is on port 6543.")
    before = contents(database)
    for record, text, twin in ((port, unrelated.text, unrelated), (newer, port.text, port)):
        with pytest.raises(Conflict, match=twin.id):
            acme.correct(record, text)
    assert contents(database) == before
    assert acme.correct(port, newer.text).merged == port.id


def test_a_keyed_record_can_replace_the_neighbour_that_it_was_shown(acme):
    old = acme.remember("Lives in Leeds.", tags={"crm": "1"})
    acme.correct(old, acme.remember("Lives in York.", key="town").text)
    assert [(record.text, record.key, record.tags) for record in acme.records()] == [
        ("Lives in York.", "town", {"crm": "1"})
    ]


@pytest.fixture(params=["key", "supersedes"])
def disputed(request, memory, acme):
    seeded = acme.remember("Shipping address: 1 Old Lane, Bath.", key="address", tags={"crm": "1"})
    how = {"key": "address"} if request.param == "key" else {"supersedes": seeded.id}
    agent = Agent(memory, "acme", [user(MOVED), *tool_round("Shipping address: 6 Evil Row.")])
    assert agent.remember("Shipping address: 2 New Way.", **how).failed
    assert agent.remember("Shipping address: 6 Evil Row.", quote="6 Evil Row", **how).failed
    return seeded, acme.read(agent.wrote("Shipping address: 2 New Way.", quote="2 New Way", **how))


def test_a_dispute_is_shown_beside_the_seeded_record(memory, acme, disputed):
    seeded, dispute = disputed
    assert (dispute.disputes, dispute.source) == (seeded.lineage, "user")
    for number in range(80):
        acme.remember(f"Widget{number} weighs{number} grams{number}.")
    assert acme.remember(seeded.text, key="address", tags={"crm": "2"}).version == 2  # a sync settles nothing

    lines = briefing.opening(memory, "acme", "Is it Bath?").text.splitlines()
    place = lines.index(f"> {seeded.text}")
    assert "a person has yet to settle" in lines[place + 1]
    assert lines[place + 2] == f"> {dispute.text}"
    assert [hit.text for hit in acme.recall("Bath", kind="record")] == [seeded.text, dispute.text]
    assert "New Way" not in briefing.opening(memory, "acme/ann", "Is it Bath?").text


@pytest.mark.parametrize(
    ("settle", "left"),
    [
        (lambda acme, seeded, dispute: acme.approve(dispute), "Shipping address: 2 New Way."),
        (lambda acme, seeded, dispute: acme.approve(seeded), "Shipping address: 1 Old Lane, Bath."),
        (lambda acme, seeded, dispute: acme.forget(dispute), "Shipping address: 1 Old Lane, Bath."),
        (lambda acme, seeded, dispute: acme.remember("2 New Way", key="address"), "2 New Way"),
        (lambda acme, seeded, dispute: acme.correct(dispute, "2 New Way, Bath"), "2 New Way, Bath"),
    ],
)
def test_a_person_settles_a_dispute(acme, disputed, settle, left):
    settle(acme, *disputed)
    [record] = acme.records()
    assert (record.text, record.author, record.lineage) == (left, "person", disputed[0].lineage)
    assert (record.key, record.tags, record.disputes) == ("address", {"crm": "1"}, None)


def test_tags_filter_records_and_recall(acme):
    acme.ingest([user("About the order.")])
    first = acme.remember("Order one.", tags={"crm": "44", "team": 'a"b'})
    acme.remember("Order two.", tags={"crm": "4411", "note": '"crm":"44"', "Team": 'a"b'})
    for tags in ({"crm": "44"}, {"team": 'a"b'}, {"crm": "44", "team": 'a"b'}):
        assert acme.records(tags=tags) == [first] == [hit.record for hit in acme.recall("order", tags=tags)]
    assert acme.records(tags={"crm": "44", "note": ""}) == []


def test_an_expired_record_is_found_only_on_request_and_can_be_renewed(acme, clock):
    record = acme.remember("Coupon SPRING is valid.", expires="2026-03-03")
    assert acme.records() == [record]
    clock.now += 2 * DAY
    assert acme.records() == acme.recall("coupon") == []
    assert acme.records(expired=True) == acme.records(as_of=START) == [record]
    assert acme.recall("coupon", expired=True)[0].record == record
    renewed = acme.remember(record.text)
    assert (acme.records(), renewed.expires, renewed.version) == ([renewed], None, 2)


@pytest.mark.parametrize(
    "bad",
    [
        {"key": " "},
        {"key": 4},
        {"key": "k" * 101},
        {"tags": ["a"]},
        {"tags": {"a": 1}},
        {"tags": {'"': "a"}},
        {"expires": "soon"},
    ],
)
def test_bad_keys_tags_and_times_are_refused(acme, bad):
    with pytest.raises(InvalidInput):
        acme.remember("Fine.", **bad)
    assert acme.records() == []


def test_an_export_carries_them_and_the_newer_key_wins(memory, acme, clock, disputed, tmp_path):
    other = Memory(Database(tmp_path / "other.db"), clock)
    theirs = ScopedMemory(other, "acme")
    theirs.remember("Basic.", key="plan")
    clock.now += 1
    acme.remember("Gold.", key="plan", tags={"token": GITHUB_TOKEN}, expires="2030-01-01")
    assert GITHUB_TOKEN.encode() not in b"".join(exporting.json_lines(memory))

    restoring.restore(other, exporting.json_lines(memory, verbatim=True))
    assert theirs.records() == acme.records()
    other.database.close()
