import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from refold.errors import Conflict, InvalidInput, NotFound
from refold.memory.inputs import MAX_RECORD_CHARACTERS
from refold.memory.scoped import ScopedMemory
from tests.memory.support import DAY, START, Agent, assistant, contents, tool_round, user


def test_a_correction_leaves_recall_and_stays_in_the_history(acme, clock):
    old = acme.remember("We deploy on Tuesdays.", kind="decision")
    clock.now += DAY
    new = acme.correct(old.id, "We deploy on Thursdays.", reason="Tuesday is on-call handover.")

    assert [hit.ref for hit in acme.recall("deploy Tuesdays")] == [new.id]
    first, second = acme.history(old)
    assert (first.text, first.superseded_at) == ("We deploy on Tuesdays.", START + DAY)
    assert second == new == acme.read(str(new))
    assert (new.author, new.kind, new.reason) == ("person", "decision", "Tuesday is on-call handover.")
    assert acme.history(new.id) == [first, second]


@pytest.mark.parametrize(
    "when", [START + 60, "2026-03-01", datetime(2026, 3, 2, tzinfo=UTC), "2026-03-01T15:00+01:00"]
)
def test_as_of_answers_what_was_believed_then(acme, clock, when):
    old = acme.remember("We deploy on Tuesdays.")
    clock.now += 2 * DAY
    acme.correct(old, "We deploy on Thursdays.")
    acme.ingest([user("The deploy moved.")])

    assert [hit.text for hit in acme.recall("deploy", as_of=when)] == [old.text]
    assert [record.id for record in acme.records(as_of=when)] == [old.id]
    assert acme.recall("deploy", as_of=START - 1) == []


def test_a_clock_that_steps_back_keeps_versions_in_order(acme, clock):
    old = acme.remember("The limit is 5.")
    clock.now -= DAY
    new = acme.correct(old, "The limit is 6.")
    assert [record.id for record in acme.records(as_of=START)] == [new.id]


def test_of_concurrent_corrections_one_wins_and_the_others_are_told(acme):
    record = acme.remember("The limit is 0.")

    def attempt(number):
        try:
            return acme.correct(record, f"The limit is {number}.")
        except Conflict as conflict:
            return str(conflict)

    with ThreadPoolExecutor(6) as pool:
        outcomes = list(pool.map(attempt, range(1, 7)))
    [winner] = [outcome for outcome in outcomes if not isinstance(outcome, str)]
    assert all(winner.id in outcome for outcome in outcomes if outcome is not winner)
    assert acme.records() == [winner]


WRITER = """
import sys
from refold import Refold
rf = Refold(sys.argv[1], "acme")  # never closed: no background work may keep the process alive
for number in range(15):
    word = f"{sys.argv[2]}x{number}"
    rf.remember(f"Record {word}.")
    rf.remember(f"Shared {number}.")
    rf.ingest([{"role": "user", "content": f"Turn {word}."}])
    assert len([hit for hit in rf.recall(word) if word in hit.text]) == 2
"""


def test_processes_that_write_at_once_lose_nothing_and_leave_the_index_whole(acme, database, request):
    location = database.path or request.getfixturevalue("postgres_url")
    names = ("ann", "bob", "cy")
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, location, name]) for name in names]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert len(acme.records()) == 15 * 4
    assert len(acme.recall("record shared", 100, kind="record")) == 15 * 4
    assert len(acme.recall("turn", 100, kind="passage")) == 15 * 3


def test_a_duplicate_returns_the_existing_record_also_in_a_race(acme):
    with ThreadPoolExecutor(4) as pool:
        written = list(pool.map(acme.remember, ["Use tabs.", "use  tabs.", " Use tabs.\n", "USE TABS."]))
    assert len({record.id for record in written}) == 1
    assert sorted(record.duplicate for record in written) == [False, True, True, True]


def test_a_similar_record_is_offered_but_never_retired(acme):
    old = acme.remember("The staging database is on port 5432.")
    acme.remember("Invoices go out monthly.")
    new = acme.remember("The staging database is on port 6543.")
    assert new.similar == (old,)
    assert len(acme.records()) == 3


@pytest.mark.parametrize(("first", "second"), [("person", "person"), ("agent", "agent"), ("agent", "person")])
def test_a_neighbour_can_be_superseded_by_what_was_just_written(acme, first, second):
    old = acme.remember("The staging database is on port 5432.", author="agent")
    new = acme.remember("The staging database is on port 6543.", author=first)
    current = acme.correct(new.similar[0], new.text, reason="moved", author=second)

    assert acme.records() == [current]
    assert (current.text, current.author, current.reason) == (new.text, second, "moved")
    assert [version.id for version in acme.history(new)][:2] == [old.id, new.id]


def test_a_person_who_repeats_an_agents_record_makes_it_theirs(memory, acme):
    claimed = Agent(memory, "acme", [user("hello")]).wrote("Use tabs.")
    confirmed = acme.remember("Use tabs.")
    assert [(record.id, record.author) for record in acme.history(claimed)] == [
        (claimed, "agent"),
        (confirmed.id, "person"),
    ]


def test_a_source_and_a_quote_are_checked_against_the_log(acme):
    refs = acme.ingest(
        [user("We ship on Fridays, always."), *tool_round("build 77 is green"), assistant("Noted.")]
    )
    assert acme.remember("Ship day: Friday.", quote="ship on fridays").entry.startswith(refs[0])
    assert acme.remember("Build 77 passed.", source=refs[2]).source == "tool"
    with pytest.raises(InvalidInput, match="not in the log"):
        acme.remember("Ship day: Monday.", source=refs[0], quote="ship on Mondays")


@pytest.mark.parametrize(
    ("attempt", "error"),
    [
        (lambda m, r: m.remember(" \n"), InvalidInput),
        (lambda m, r: m.remember("x" * (MAX_RECORD_CHARACTERS + 1)), InvalidInput),
        (lambda m, r: m.remember("a\0b"), InvalidInput),
        (lambda m, r: m.remember("a\ud800b"), InvalidInput),
        (lambda m, r: m.remember(None), InvalidInput),
        (lambda m, r: m.remember("ok", kind="rumour"), InvalidInput),
        (lambda m, r: m.remember("ok", scope="a//b"), InvalidInput),
        (lambda m, r: m.remember("ok", author="agent", pin=True), InvalidInput),
        (lambda m, r: m.remember("word " * 700, pin=True), InvalidInput),
        (lambda m, r: m.correct(r, ""), InvalidInput),
        (lambda m, r: m.correct(r, "Another record."), Conflict),
        (lambda m, r: m.correct("0123456789ab", "ok"), NotFound),
        (lambda m, r: m.correct("not an id", "ok"), InvalidInput),
        (lambda m, r: m.correct(r, "ok", scope="other"), NotFound),
        (lambda m, r: m.forget(r, scope="other"), NotFound),
        (lambda m, r: m.recall("a", limit=0), InvalidInput),
        (lambda m, r: m.recall("a", since="last week"), InvalidInput),
        (lambda m, r: m.recall("a", as_of=float("nan")), InvalidInput),
        (lambda m, r: m.ingest("hello"), InvalidInput),
        (lambda m, r: m.ingest([user("fine"), {"content": "no role"}]), InvalidInput),
        (lambda m, r: m.ingest([user("fine"), user(object())]), InvalidInput),
        (lambda m, r: m.ingest([user("fine")], at=[1, 2]), InvalidInput),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(acme, database, attempt, error):
    record = acme.remember("A record.")
    acme.correct(acme.remember("A second record."), "Another record.")
    before = contents(database)
    with pytest.raises(error):
        attempt(acme, record)
    assert contents(database) == before


def test_a_nested_scope_reads_its_parents_records_and_nothing_else(memory, acme):
    ann, bob = ScopedMemory(memory, "acme/ann"), ScopedMemory(memory, "acme/bob")
    shared, private = acme.remember("Refunds need a ticket."), bob.remember("Bob wants refunds by cheque.")
    ScopedMemory(memory, "acme/an").remember("Refunds are slow.")
    [ref] = acme.ingest([user("Refunds were discussed.")])

    assert [hit.ref for hit in ann.recall("refunds")] == [shared.id]
    assert ann.history(shared) == [shared]
    for hidden in (private.id, ref):
        with pytest.raises(NotFound, match=f"^unknown ref {hidden}$"):
            ann.read(hidden)
    for change in (ann.forget, ann.pin, lambda record: ann.correct(record, "No ticket.")):
        with pytest.raises(InvalidInput, match="belongs to the scope acme"):
            change(shared)
    assert private.id not in [hit.ref for hit in acme.recall("refunds")]


def test_without_a_scope_only_unscoped_entries_can_be_read(memory, acme):
    unscoped = ScopedMemory(memory, None)
    own, other = Agent(memory, "", [user("mine")]).refs[0], acme.ingest([user("theirs")])[0]
    assert unscoped.read(own) == user("mine")
    assert unscoped.read(other, scope="acme") == user("theirs")
    with pytest.raises(NotFound):
        unscoped.read(other)
    with pytest.raises(InvalidInput, match="name one"):
        unscoped.remember("Anything.")
