"""What a release stored reads back whole. A migration must pass these as they are."""

import json

import pytest

from refold import NotFound, Refold
from refold.reports.past_window import window_at
from tests.released import readings
from tests.released.agent import Conversation, digest
from tests.released.write import SCOPE, SECRET_SESSION, SECRETS


@pytest.fixture
def rf(location, expected):
    with Refold(location, SCOPE) as rf:
        yield rf


@pytest.fixture
def unscoped(location, expected):
    with Refold(location) as rf:
        yield rf


def test_records_keep_their_versions_and_can_be_changed(rf, expected):
    assert readings.records(rf) == expected["records"]
    assert [record.text for record in rf.records() if record.pinned] == ["Releases need two approvals."]
    deploys = rf.recall("deploys", kind="record")[0].record
    assert (deploys.text, deploys.version) == ("Deploys are on Thursdays.", 3)
    assert "Zürich" in rf.read(rf.history(deploys)[0].entry[:12])["content"]
    assert rf.remember("Deploys are on Thursdays.").id == deploys.id
    assert rf.correct(deploys, "Deploys are on Mondays.").version == 4
    assert "Then the printer." in rf.memory_tool().call(
        {"command": "view", "path": "/memories/notes/plan.md"}
    )


def test_every_ref_resolves_and_search_finds(rf, unscoped, expected):
    for ref, scope, message in expected["entries"]:
        assert (rf if scope else unscoped).read(ref) == message
    for session in expected["sessions"].values():
        talk = Conversation(**session["conversation"])
        found = [hit.session for hit in rf.recall(talk.hint, 20) if talk.hint in hit.text]
        assert found == ([session["id"]] if talk.scope else [])
    assert "Zürich" in rf.recall("毎週")[0].text


def test_bills_are_equal(rf, unscoped, expected):
    assert readings.bills(rf) | readings.bills(unscoped) == expected["bills"]


def test_past_windows_are_rebuilt_as_they_were_sent(rf, expected, database):
    for name, session in expected["sessions"].items():
        calls = expected["bills"][session["id"]]["calls"]
        for number, (call, sent) in enumerate(zip(calls, session["windows"], strict=True), 1):
            window = window_at(database, call[0], session["id"])
            messages = [seen.message for seen in window.messages]
            assert not any(secret in json.dumps(messages) for secret in SECRETS)
            if name != "forgetful" or number == len(calls):
                assert (digest(messages), window.gaps) == (sent, []), (name, number)


def test_what_was_forgotten_stays_so(rf, expected, location, refold, tmp_path):
    rf.ingest([{"role": "user", "content": f"My locker is {SECRET_SESSION}."}])
    for ref in expected["forgotten"]:
        with pytest.raises(NotFound):
            rf.read(ref)
    assert [hit for secret in SECRETS for hit in rf.recall(secret)] == []
    refold("export", tmp_path / "new.jsonl", "--verbatim", "--store", location)
    exported = (tmp_path / "new.jsonl").read_text()
    assert "Releases need two approvals." in exported
    assert not any(secret in exported for secret in SECRETS)


@pytest.mark.parametrize("expected", ["export"], indirect=True)
def test_an_old_export_adds_nothing_twice_and_brings_nothing_back(rf, expected, location, refold, old_export):
    record, turn = rf.recall("deploys")[0], rf.recall("Zürich", kind="passage")[0]
    rf.forget(record.ref)
    rf.forget(turn.ref)
    refold("import", old_export, "--store", location)
    assert rf.recall("Zürich Thursdays") == []
    assert len(rf.records()) == len(expected["records"]) - 1
    assert readings.bills(rf).items() <= expected["bills"].items()
