import pytest
from anthropic.types import TextBlock
from hypothesis import given, settings
from hypothesis import strategies as st

from refold.wire.size import tokens_in
from tests.memory.support import DAY, GITHUB_TOKEN, START, assistant, entry, rows_of, tool_round, user


def test_ingesting_again_adds_only_what_is_new(memory, acme, database):
    opening = [user("one"), assistant([TextBlock(type="text", text="two")])]
    refs = acme.ingest(opening, at="2026-01-05")
    longer = acme.ingest([*opening, user("three")])
    fork = acme.ingest([*opening, user("another three")])

    assert acme.ingest(opening) == refs == longer[:2] == fork[:2]
    assert len(rows_of(database, "entries")) == 4
    assert acme.read(refs[1]) == assistant([{"type": "text", "text": "two"}])
    assert (
        entry(memory, refs[0]).session == entry(memory, longer[2]).session != entry(memory, fork[2]).session
    )


def test_openai_messages_are_ingested(acme):
    call = {"id": "c", "type": "function", "function": {"name": "ls", "arguments": "{}"}}
    output = {"role": "tool", "tool_call_id": "c", "content": "ledger_2026.csv"}
    refs = acme.ingest([user("list"), {"role": "assistant", "tool_calls": [call]}, output])
    best = acme.recall("ledger_2026.csv")[0]
    assert (best.ref, best.source, acme.read(best.ref)) == (refs[2], "tool", output)


def test_the_corrected_fact_outranks_the_turns_that_state_the_old_one(acme, clock):
    refs = acme.ingest(
        [user("Deploy day is Tuesday. Deploy day, deploy day!"), assistant("Deploy day: Tuesday.")]
    )
    old = acme.remember("We deploy on Tuesdays.", source=refs[0])
    clock.now += DAY
    new = acme.correct(old, "We deploy on Thursdays.")

    best, *passages = acme.recall("deploy day Tuesday")
    assert best.record == new
    assert {hit.ref: hit.corrected_by for hit in passages} == {refs[0]: new.id, refs[1]: None}


def test_nothing_becomes_a_record_by_itself_and_recalled_text_is_not_indexed_again(acme):
    [ref] = acme.ingest([user("Remember that the zeppelin hangar closes at six.")])
    recalled = acme.recall("zeppelin")[0].block
    acme.ingest([user("When?"), *tool_round(recalled, name="mcp__refold__refold_recall")])

    assert acme.records() == []
    assert [hit.ref for hit in acme.recall("zeppelin") if "zeppelin" in hit.text] == [ref]


def test_filters(memory, acme):
    [early] = acme.ingest([user("cache plan A")], at=START - 5 * DAY)
    [late] = acme.ingest([user("cache plan B")], at=START - DAY)
    rule, task = acme.remember("Never flush the cache.", "rule"), acme.remember("Resize the cache.", "task")

    def refs(**filters):
        return {hit.ref for hit in acme.recall("cache", **filters)}

    assert refs(kind="rule") == {rule.id}
    assert refs(kind="record") == {rule.id, task.id}
    assert refs(kind="passage") == {early, late}
    assert refs(until="2026-02-24") == {early}
    assert refs(since="2026-02-28", until="2026-02-28") == {late}
    assert refs(session=entry(memory, late).session) == {late}


def test_many_records_leave_room_for_passages(acme):
    for number in range(20):
        acme.remember(f"Queue fact {number}.")
        acme.ingest([user(f"Queue talk {number}.")])
    assert [hit.kind for hit in acme.recall("queue")] == ["fact"] * 5 + ["passage"] * 5
    assert {hit.kind for hit in acme.recall("queue", 50, budget=200)} == {"fact", "passage"}


@pytest.mark.parametrize("budget", [40, 150, 1_000])
def test_hits_fit_the_budget_as_they_are_shown(acme, budget):
    acme.remember("The importer retries. " + "It is slow. " * 200)
    acme.ingest([user(f"importer run {number}:\n" + "ok\n" * 90) for number in range(20)])
    hits = acme.recall("importer", 50, budget=budget)
    assert hits
    assert tokens_in("\n".join(hit.block for hit in hits)) <= budget


def test_any_string_is_a_query(acme):
    record = acme.remember("Le café ferme à 東京 at src/app.py.")
    for query in ("cafe", "東京", 'app.py" OR (', "caf\xe9\0\ud800", "café " + "x" * 100_000):
        assert [hit.ref for hit in acme.recall(query)] == [record.id]

    @settings(max_examples=40)
    @given(st.text())
    def answers(query):
        assert {hit.ref for hit in acme.recall(query)} <= {record.id}

    answers()


def test_a_credential_is_masked_also_where_a_passage_ends_inside_it(acme):
    secret = (
        "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9.eyJ"
        + "zdWIiOiIxMjM0NTY3ODkwIiwibmFt" * 20
        + ".SflKxwRJSMeKKF2QT4f"
    )
    messages = [user(f"walrus {GITHUB_TOKEN}"), user(f"narwhal={secret} then beluga")]
    refs = acme.ingest(messages)
    shown = " ".join(hit.text for word in ("walrus", "narwhal", "beluga") for hit in acme.recall(word))
    assert "beluga" in shown
    assert "ghp_" not in shown
    assert "zdWIi" not in shown
    assert [acme.read(ref) for ref in refs] == messages


@pytest.mark.parametrize("joined", [False, True])
def test_what_a_host_injects_is_not_the_users_and_ranks_last(acme, joined):
    reminder = "<system-reminder>\ngitStatus: 0122bb0 deploy day fix\n</system-reminder>"
    skill = "Base directory for this skill: /skills/deploy\nPick a day, then deploy."
    typed = "On which day should the next big release deploy?"
    blocks = [{"type": "text", "text": text} for text in (reminder, typed)]
    mixed, _ = acme.ingest([user(f"{reminder}\n{typed}" if joined else blocks), assistant("Tuesday.")])
    injected = [acme.ingest([user(text)])[0] for text in (reminder, skill)]

    first, *rest = [hit for hit in acme.recall("deploy day") if hit.match != "context"]

    assert (first.ref, first.source, first.text) == (mixed, "user", typed)
    assert {hit.ref: hit.source for hit in rest} == dict.fromkeys(injected, "host")
    assert {(hit.match, hit.source) for hit in acme.recall('"deploy day"')} == {("exact", "host")}
    assert [(hit.source, hit.text) for ref in (mixed, injected[1]) for hit in acme.recall(ref)] == [
        ("user", typed),
        ("host", skill),
    ]
