"""Logs that are easy to count wrongly without a word."""

import base64
import gzip
import json
import random

import pytest

from refold import InvalidInput, cost
from refold.replay import baselines
from refold.replay.player import replay
from refold.replay.transcripts import read_transcript, zstd
from tests.audit.logs import audited, refold
from tests.replay.recordings import (
    assistant,
    codex_line,
    codex_message,
    read_json,
    result,
    text,
    use,
    user,
    write_lines,
)


def turn(number, size=1, total=None, second=0):
    def counts(times):
        return {"input_tokens": times * 10_000, "output_tokens": times * 100}

    info = {"total_token_usage": counts(total or number), "last_token_usage": counts(size)}
    return [
        codex_line("turn_context", second, model="gpt-5.5"),
        codex_message("user", f"Step {number}", second),
        codex_message("assistant", "Done.", second),
        codex_line("event_msg", second, type="token_count", info=info),
    ]


def rollout(folder, name, *lines, **meta):
    folder.mkdir(parents=True, exist_ok=True)
    return write_lines(folder / f"{name}.jsonl", [codex_line("session_meta", id=name, **meta), *lines])


def test_compressed_rollouts_count_and_a_damaged_one_is_named(scratch_home):
    folder = scratch_home / ".codex" / "sessions"
    rollout(folder, "new", *turn(1))
    plain = rollout(folder, "old", *turn(1), *turn(2))
    packed = zstd.compress(plain.read_bytes())
    plain.unlink()
    (folder / "old.jsonl.zst").write_bytes(packed)
    (folder / "torn.jsonl.zst").write_bytes(packed[:-9])
    (folder / "other.jsonl.gz").write_bytes(b"")
    found = audited()
    assert found["total"]["calls"] == 3
    assert [each["path"] for each in found["skipped"]] == [
        str(folder / "torn.jsonl.zst"),
        str(folder / "other.jsonl.gz"),
    ]
    assert len(read_transcript(folder / "old.jsonl.zst").calls) == 2


def test_codexs_priority_tier_is_billed_while_it_is_on(tmp_path):
    def tier(name):
        return codex_line("event_msg", type="thread_settings_applied", thread_settings={"service_tier": name})

    path = rollout(tmp_path, "a", tier("priority"), *turn(1), tier("fast"), *turn(2), tier(None), *turn(3))
    usage = {"prompt_tokens": 10_000, "completion_tokens": 100}
    standard, priority = (
        cost({**usage, "service_tier": name}, "gpt-5.5").total for name in (None, "priority")
    )
    assert priority > standard
    assert audited(path)["total"]["dollars"] == pytest.approx(2 * priority + standard)


def calls_by_file(folder):
    return {session["source"][-7]: session["calls"] for session in audited(folder)["sessions"]}


def test_a_fork_of_a_fork_is_billed_only_for_its_own_calls(tmp_path):
    root = [*turn(1), *turn(2)]
    rollout(tmp_path, "a", *root)
    rollout(tmp_path, "b", *root, *turn(3), forked_from_id="a")
    rollout(tmp_path, "c", *root, *turn(3), *turn(4), forked_from_id="b")
    rollout(tmp_path, "d", codex_line("session_meta", id="a"), *root, *turn(3, 5, 7))
    rollout(tmp_path, "e", *root)  # a stranger that happens to have the same counts
    assert calls_by_file(tmp_path) == {"a": 2, "b": 1, "c": 1, "d": 1, "e": 2}


def test_subagents_that_copy_their_parents_calls_do_not_count_them(tmp_path):
    root, spawn = [*turn(1), *turn(2)], {"subagent": {"thread_spawn": {"parent_thread_id": "a"}}}
    rollout(tmp_path, "a", *root)
    rollout(tmp_path, "b", *root, *turn(3, 1, 3), source=spawn)
    rollout(tmp_path, "c", *root, *turn(3, 2, 4), source={"subagent": "review"}, parent_thread_id="a")
    assert calls_by_file(tmp_path) == {"a": 2, "b": 1, "c": 1}


def test_forks_that_name_each_other_are_counted(tmp_path):
    rollout(tmp_path, "a", *turn(1), forked_from_id="b")
    rollout(tmp_path, "b", *turn(2), forked_from_id="a")
    assert calls_by_file(tmp_path) == {"a": 1, "b": 1}


ASK, END = user(text("Check the orders.")), assistant(text("All done."))
ROUNDS = {
    "Cline": lambda n: [
        assistant(use(f"t{n}", "look", n=n)),
        user(text("[look for 'a[0]'] Result:"), text(f"order {n}"), text("<environment_details>")),
    ],
    "tau2": lambda n: [
        {"role": "assistant", "tool_calls": [{"id": f"t{n}", "name": "look", "arguments": {"n": n}}]},
        {"role": "tool", "id": f"t{n}", "content": f"order {n}", "error": n == 1},
    ],
    "no ids": lambda n: [
        {"role": "assistant", "tool_calls": [{"function": {"name": "look", "arguments": {"n": n}}}]},
        {"role": "tool", "content": f"order {n}"},
    ],
}


@pytest.mark.parametrize("name", ROUNDS)
def test_other_agents_message_lists_keep_every_call(tmp_path, name):
    transcript = read_json(
        tmp_path / "log.json", [ASK, *(each for n in range(3) for each in ROUNDS[name](n)), END]
    )
    assert [call.inputs for call in transcript.calls] == [[{"n": 0}], [{"n": 1}], [{"n": 2}], []]
    assert [typed.text for typed in transcript.typed] == ["Check the orders."]
    assert "order 2" in json.dumps(transcript.messages[6]["content"][0])


def test_a_list_whose_results_cannot_be_found_is_refused(tmp_path):
    rounds = [each for n in range(3) for each in (assistant(use(f"t{n}")), user(text(f"order {n}")))]
    with pytest.raises(InvalidInput, match="3 of its 4 replies"):
        read_json(tmp_path / "log.json", [ASK, *rounds, END])


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ({"sessionId": "s", "projectHash": "p", "messages": [{"type": "gemini"}]}, "Gemini CLI"),
        ({"contents": [{"role": "model", "parts": [{"text": "Hi."}]}]}, "`parts`"),
        ({"simulations": [], "tasks": []}, "tau2"),
        ([{"ts": 1, "type": "say", "say": "text"}], "Cline's ui_messages"),
        ([ASK, assistant({"toolUse": {"name": "look"}}), END], "Bedrock"),
        ([ASK, assistant({"type": "tool-call", "toolCallId": "a", "toolName": "look"}), END], "AI SDK"),
        (b'{"role": "user", "content": "Hi"}\n{"call_id": "a", "arguments": "{}"}\n', "Responses items"),
        (gzip.compress(b"[]"), "gzip"),
    ],
)
def test_a_format_that_is_not_read_is_refused_by_name(tmp_path, content, name):
    path = tmp_path / "log.json"
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    with pytest.raises(InvalidInput, match=name):
        refold("audit", path)
    with pytest.raises(InvalidInput, match=name):
        read_transcript(path)


@pytest.mark.parametrize("dialect", ["anthropic", "chat"])
def test_a_screenshot_is_not_counted_as_text(tmp_path, dialect):
    data = base64.b64encode(random.Random(0).randbytes(500_000)).decode()
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
    path = tmp_path / "log.json"
    transcript = read_json(path, [user(image), assistant(use("t", "shot")), user(result("t", [image])), END])
    assert 3_200 < audited(path)["sessions"][0]["peak_window"] < 3_400
    managers = (baselines.unmanaged, baselines.compaction(), baselines.clearing())
    assert len({replay(transcript, manager, dialect=dialect).totals.bill for manager in managers}) == 1
