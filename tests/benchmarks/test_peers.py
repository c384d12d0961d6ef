"""The tests that need a peer run in the environment that `scripts/bench-peers` makes, .cache/peers."""

import json
from functools import partial

import pytest

from benchmarks import peers
from benchmarks.peers_managers import Cliff, LangChain, PydanticAI
from refold import Policy
from refold.replay import baselines
from refold.replay.player import replay
from refold.replay.transcripts import read_transcript


def write_session(path, reads):
    messages = [{"role": "user", "content": "Read every module, and then open the first helper."}]
    for number in range(reads):
        wanted = "helper_0_done" if number == reads - 1 else f"module {number}"
        call = {"type": "tool_use", "id": f"t{number}", "name": "read", "input": {"what": wanted}}
        text = f"helper_{number}_done " + "lorem ipsum " * 1_000
        result = {"type": "tool_result", "tool_use_id": f"t{number}", "content": text}
        messages += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    path.write_text(json.dumps([*messages, {"role": "assistant", "content": "Done."}]))
    return path


@pytest.fixture
def session(tmp_path):
    return write_session(tmp_path / "session.json", 20)


def test_results_are_kept_until_the_session_changes_and_refold_is_always_played(
    session, tmp_path, monkeypatch
):
    entrants = [
        peers.Entrant("small", peers.BASELINE, baselines.compaction(50_000)),
        peers.Entrant("refold", peers.REFOLD, Policy()),
    ]
    played = []
    monkeypatch.setattr(peers, "replay", lambda *given: played.append(1) or replay(*given))
    play = partial(peers.play_files, [session], entrants, tmp_path / "cache")

    first = play()
    assert first["small"] == replay(read_transcript(session), baselines.compaction(50_000)).totals
    assert (play()["small"], len(played)) == (first["small"], 3 + 2)
    ratio = first["small"].bill / first[peers.UNIT].charged
    assert f"| small | {ratio:.2f} |" in peers.table(first, entrants)

    write_session(session, 21)
    assert play()["small"].calls == 22


@pytest.mark.parametrize(
    ("package", "manager"),
    [
        ("cliffcompaction", partial(Cliff, threshold_tokens=30_000)),
        ("langchain", partial(LangChain, edits=[{"trigger": 30_000}])),
        ("pydantic_ai_harness", partial(PydanticAI, tokens=50_000)),
    ],
)
def test_a_peer_shrinks_the_window_validly_and_its_loss_is_scored(session, package, manager):
    pytest.importorskip(package)
    result = replay(read_transcript(session), manager)
    assert not result.refusals
    assert result.totals.peak_window < 60_000 < replay(read_transcript(session)).totals.peak_window
    assert [played.losses.missed for played in result.calls if played.losses.missed] == [["helper_0_done"]]


def test_langchain_clears_what_its_own_middleware_would(session):
    middleware = pytest.importorskip("langchain.agents.middleware")
    edits = [{"trigger": 20_000 + 5_000 * rung, "clear_at_least": 10_000} for rung in range(3)]
    transcript = read_transcript(session)
    result = replay(transcript, partial(LangChain, edits=edits), keep_bodies=True)

    own = middleware.ContextEditingMiddleware(edits=[middleware.ClearToolUsesEdit(**edit) for edit in edits])
    unmanaged = replay(transcript, keep_bodies=True)
    expected = []
    for played in unmanaged.calls:
        history = [
            each for message in json.loads(played.body)["messages"] for each in LangChain._converted(message)
        ]
        sent = own.wrap_model_call(
            middleware.ModelRequest(model=None, messages=history), lambda r: r.messages
        )
        expected.append(sum(message.content == "[cleared]" for message in sent))
    assert len(set(expected)) > 3
    assert [played.body.count(b"[cleared]") for played in result.calls] == expected
