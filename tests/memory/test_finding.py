"""Exact phrases, refs, context, highlights, pages, and a search that does not wait for the index."""

import pytest

from refold.memory.hits import as_text
from refold.memory.search import backlog
from refold.store import index_writes
from tests.memory.support import Agent, assistant, tool_round, user


def say(acme, *texts):
    return [acme.ingest([user(text)])[0] for text in texts]


def refs(hits):
    return [hit.ref for hit in hits]


@pytest.mark.parametrize(
    ("query", "decoy"),
    [
        ("connection reset by peer", "peer reset, connection reset: reset the peer connection {}"),
        ("src/billing/rates.py", "billing/src/rates.py and rates.py in src, billing {}"),
        ("KeyError: 'user_id'", "user_id KeyError, the KeyError of user_id {}"),
        ('File "app.py", line 3: bad', '"app.py" bad line 3 of File "app.py" {}'),
        ("tail -F", "tail -f on {}"),
    ],
)
def test_an_old_exact_match_comes_before_many_better_scoring_ones(acme, query, decoy):
    wanted = acme.ingest(
        [user("Go."), assistant(f"Among many other things it printed {query} at one point.")]
    )[1]
    acme.ingest([user(decoy.format(number)) for number in range(300)])
    acme.remember(decoy.format("record").replace("-f", "--follow"))
    first = acme.recall(query)[0]
    assert (first.ref, first.match) == (wanted, "exact")
    assert first.marked(lambda text: f"<{text}>").endswith(f"<{query}> at one point.")


def test_quotes_demand_the_phrase(acme):
    wanted, _, _ = say(
        acme, "The Build  failed\ntwice on staging", "It failed to build", "The rebuild failed"
    )
    record = acme.remember("If the build failed, page Ann.")
    acme.remember("A failed build blocks a release.")
    assert refs(acme.recall('"build failed"')) == [record.id, wanted]
    assert refs(acme.recall('“build failed” "on staging"')) == [wanted]
    assert acme.recall('staging "build passed"') == []
    assert [hit.match for hit in acme.recall('Why "build failed"?')] == ["exact"] * 2 + ["words"] * 3


def test_a_quoted_phrase_is_found_across_passages_and_without_terms(acme):
    lines = [f"frame {number} in handler_{number}" for number in range(100)]
    output = acme.ingest([user("Go."), *tool_round("\n".join(lines))])[2]
    for start in range(10, 30):
        phrase = "\n".join(lines[start : start + 2])
        [hit] = acme.recall(f'"{phrase}"')
        assert (hit.ref, phrase in hit.text) == (output, True)
    hamlet, _ = say(acme, "To be or not to be, he said.", "Not to be said.")
    assert refs(acme.recall('"to be or not to be"')) == [hamlet]


@pytest.mark.parametrize("query", ["src/rates.py", 'grep "net rate" src/rates.py'])
def test_exact_mentions_do_not_crowd_out_the_output_of_the_call(acme, query):
    call = {
        "type": "tool_use",
        "id": "a",
        "name": "run",
        "input": {"command": 'grep "net rate" src/rates.py'},
    }
    output = acme.ingest([user("Go."), assistant([call]), tool_round("0.19", call_id="a")[1]])[2]
    for number in range(20):
        acme.ingest([user("Go on."), assistant(f"Step {number} left the net rate in src/rates.py alone.")])
    hits = acme.recall(query, limit=4)
    assert hits[0].match == "exact"
    assert output in refs(hits)


def test_a_ref_or_an_id_finds_its_item_within_the_scope(memory, acme):
    [turn], old = say(acme, "Hello there."), acme.remember("The limit is 5.")
    new = acme.correct(old, "The limit is 6.")
    assert [(hit.text, hit.match) for hit in acme.recall(f"see [{turn.upper()}]")] == [
        ("Hello there.", "ref")
    ]
    assert refs(acme.recall(old.id)) == [old.id, new.id]
    assert acme.recall(f"{turn} {new.id}", scope="other") == []
    stranger, own = Agent(memory, "", [user("Mine.")]), Agent(memory, "", [user("Yours.")])
    assert "Mine." not in own.recall(query=stranger.refs[0]).text
    assert "Yours." in own.recall(query=own.refs[0]).text


def test_neighbours_are_marked_and_a_near_miss_says_so(acme):
    acme.ingest([assistant("Which port does staging use?"), user("8443")])
    hits = acme.recall("staging port")
    assert {hit.text: (hit.match, "context only" in hit.heading) for hit in hits} == {
        "Which port does staging use?": ("words", False),
        "8443": ("context", True),
    }
    assert "Nothing" not in as_text(hits, "staging port")
    assert as_text(acme.recall("staging_host"), "staging_host").startswith("Nothing has exactly that.")
    assert as_text(acme.recall("walrus"), "walrus").startswith("Nothing matches.")


@pytest.mark.parametrize(
    ("text", "query", "marked"),
    [
        ("We deployed the rate_card today", "deploying cards", "We <deployed> the <rate_card> today"),
        ("Die Rechnungen sind da", "Rechnung", "Die <Rechnungen> sind da"),
        ("我们每周二部署数据库", "部署", "我们每周二<部署>数据库"),
    ],
)
def test_matches_are_highlighted(acme, text, query, marked):
    say(acme, text)
    acme.remember(text)
    assert [hit.marked("<{}>".format) for hit in acme.recall(query)] == [marked, marked]


@pytest.mark.parametrize("budget", [None, 400])
def test_pages_hold_every_hit_once(acme, budget):
    turns = acme.ingest([user(f"walrus {'tusk ' * (n % 7)}number {n}") for n in range(150)])
    records = [acme.remember(f"Walrus fact {number}.").id for number in range(12)]
    seen, page = [], 1
    while found := acme.recall("walrus", 25, page=page, budget=budget):
        seen, page = seen + refs(found), page + 1
    assert sorted(seen) == sorted(turns + records)


@pytest.mark.parametrize("scope", ["acme", ""])
def test_a_recall_does_not_wait_for_a_large_backlog(memory, database, scope, monkeypatch):
    monkeypatch.setattr(backlog, "AWAITED_BYTES", 2_000)
    monkeypatch.setattr(backlog, "_CHOSEN_BYTES", 1_000)
    asked = []
    monkeypatch.setattr(memory.index, "catch_up_soon", asked.append)
    history = [user(f"Turn {number} is about studies of nothing much.") for number in range(200)]
    history[30] = user("We studied the Überweisung in March.")
    agent = Agent(memory, scope, history)

    assert agent.recall(query="study überweisungen Überweisung").text.splitlines()[2].endswith("in March.")
    with database.read() as connection:
        assert len(index_writes.waiting(connection, scope, 1_000)) > 150
    assert asked == [scope]


def test_a_recall_that_waits_finds_every_match(acme, monkeypatch):
    monkeypatch.setattr(backlog, "AWAITED_BYTES", 100)
    monkeypatch.setattr(backlog, "_CHOSEN_BYTES", 100)
    turns = acme.ingest([user(f"walrus {number}") for number in range(50)])
    assert sorted(refs(acme.recall("walrus", 100, wait=True))) == sorted(turns)
