import json

import httpx2
import pytest

from refold.billing.prices import Catalog
from refold.errors import InvalidInput
from refold.replay.baselines import CLEARED, clearing, compaction
from refold.replay.player import replay
from refold.replay.results import Totals
from refold.replay.transcripts import read_transcript
from tests.replay.recordings import CODEX, OLD_LINE, RULE, long_session, read_json, stamp, write_lines

SETTINGS = [
    {"model": "claude-sonnet-5"},
    {"model": "claude-sonnet-5-6"},
    {"model": "gpt-6.2-sol", "dialect": "chat"},
    {"model": "gpt-6.2-sol", "dialect": "responses"},
]
each_api = pytest.mark.parametrize("settings", SETTINGS, ids=lambda settings: "-".join(settings.values()))


@pytest.fixture
def session(tmp_path):
    return read_json(tmp_path / "session.json", long_session())


@each_api
def test_without_a_manager_nothing_is_lost(session, settings):
    totals = replay(session, **settings).totals
    assert (totals.calls, totals.refusals, totals.lookups) == (len(session.calls), 0, 0)
    assert (totals.miss, totals.reread, totals.words, totals.failures) == (0, 0, 1, 1)
    assert 87_000 < totals.peak_window < 89_000


def test_the_client_echoes_thinking_and_marks_the_last_block(session):
    body = json.loads(replay(session, limit=3, keep_bodies=True).calls[-1].body)
    assert [message["content"][0]["type"] for message in body["messages"][1::2]] == ["thinking"] * 2
    assert ["cache_control" in message["content"][-1] for message in body["messages"]] == [False] * 4 + [True]
    assert [tool["name"] for tool in body["tools"]] == ["edit", "shell"]


def test_the_cache_expires_on_the_recorded_clock(tmp_path):
    messages = long_session(0)
    for message, second in zip(messages[1::2], [0, 10, 400, 410, 420], strict=True):
        message["timestamp"] = stamp(second)
    played = replay(read_json(tmp_path / "session.json", messages)).calls
    assert [call.usage[0]["cache_read_input_tokens"] > 0 for call in played] == [
        False,
        True,
        False,
        True,
        True,
    ]


@each_api
def test_compaction_bounds_the_window_and_loses_the_start(session, settings):
    result = replay(session, compaction(50_000), **settings)
    assert (result.refusals, result.stopped) == ([], None)
    assert result.totals.peak_window <= 50_000
    assert sum(len(call.usage) == 2 for call in result.calls) == 2
    opening, editing, last = (call.losses for call in result.calls[-3:])
    assert (opening.missed, editing.reread) == (["settings_v2.toml"], [OLD_LINE])
    assert [typed.text for typed in last.lost_words] == [RULE]
    assert [failure.input for failure in last.lost_failures] == [{"command": "make migrate"}]


def test_the_summary_pass_reads_the_warm_cache_and_look_ups_are_charged(session):
    played = replay(session, compaction(50_000)).calls
    summary = next(call.usage[0] for call in played if len(call.usage) == 2)
    assert summary["cache_read_input_tokens"] > 40_000
    assert summary["output_tokens"] >= 3_500
    rates = Catalog().rates("claude-sonnet-5")
    for call, fetched in zip(played[-3:-1], (700, 2_500), strict=True):
        expected = call.window * rates.cache_read + 100 * rates.output + fetched * rates.input
        assert call.lookup_dollars == pytest.approx(expected)


@each_api
def test_clearing_keeps_the_words_and_loses_the_errors(session, settings):
    result = replay(session, clearing(50_000), keep_bodies=True, **settings)
    last = result.calls[-1]
    assert result.refusals == []
    assert CLEARED.encode() in last.body
    assert b"part 11 la" in last.body
    assert (len(last.losses.lost_words), len(last.losses.lost_failures)) == (0, 1)


def test_a_side_call_is_billed_but_not_scored(session):
    notes = []

    def manager(inner, clock):
        def handle(request):
            body = json.loads(request.content)
            body["messages"] = [{"role": "user", "content": "[refold] Write a handover note."}]
            response = inner.handle_request(request)
            note = inner.handle_request(
                httpx2.Request("POST", request.url, headers=request.headers, json=body)
            )
            notes.append(note.json()["content"][-1]["text"])
            return response

        return httpx2.MockTransport(handle)

    result = replay(session, manager, limit=2, side_script=lambda call: "A note.")
    assert notes == ["A note."] * 2
    assert result.totals.words == 1
    assert result.totals.charged > replay(session, limit=2).totals.charged


def test_a_refused_request_stops_the_replay_and_says_why(tmp_path):
    session = read_json(tmp_path / "session.json", long_session(3, result_tokens=100_000))
    result = replay(session, model="claude-haiku-4-5")
    assert "too long" in result.stopped
    assert (result.totals.refusals, result.totals.calls, result.totals.unplayed) == (1, 4, 4)


def test_codex_replays_its_own_items(tmp_path):
    codex = read_transcript(write_lines(tmp_path / "rollout.jsonl", CODEX))
    result = replay(codex, model="gpt-6.2-sol", dialect="responses", keep_bodies=True)
    sent = json.loads(result.calls[-1].body)["input"]
    assert sent[0]["role"] == "developer"
    assert [item["type"] for item in sent[-2:]] == ["function_call_output", "custom_tool_call_output"]
    assert result.totals.failures == 1


def test_an_unknown_price_is_an_error_and_never_free(session):
    with pytest.raises(InvalidInput, match="price unknown"):
        replay(session, model="no-such-model")


def test_totals_weigh_files_by_their_calls():
    short = Totals(calls=1, missing_calls=1, charged=1.0, peak_window=9)
    total = Totals.of([short, Totals(calls=3, charged=2.0, peak_window=5)])
    assert (total.miss, total.charged, total.peak_window, total.words) == (0.25, 3.0, 9, None)


def test_every_real_transcript_is_a_valid_history(shared_data):
    paths = sorted((shared_data / "transcripts").glob("*/*"))
    assert paths
    for path in paths:
        assert replay(read_transcript(path), model="claude-sonnet-5-6", limit=40).refusals == [], path
