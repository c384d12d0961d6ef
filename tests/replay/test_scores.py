import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from refold.replay.received import ReceivedRequest, ReceivedText, Watch
from refold.replay.scores import Scorer, edited_lines
from refold.reports.readable import error_lines, literals, readable_text
from tests.replay.recordings import OLD_LINE, long_session, read_json, text, user


def request(*messages):
    return ReceivedRequest(json.dumps({"messages": messages}).encode())


def test_a_literal_looks_like_code():
    found = literals(b"plainword 1234567 well-known a_b parseLine max_size main.py sha256 " + b"x_" * 41)
    assert found == {b"parseLine", b"max_size", b"main.py", b"sha256"}


def test_text_is_decoded_and_ids_are_not_text():
    call = {"type": "function_call", "call_id": "call_1", "name": "run", "arguments": '{"id": "say \\"é\\""}'}
    assert readable_text(call).decode() == 'run\nsay "é"\n'


def test_edited_lines_are_long_old_lines():
    patch = f"*** Update File: a.py\n-  {OLD_LINE}\n-short\n+{'new ' * 20}"
    assert list(edited_lines({"input": patch})) == [OLD_LINE]
    assert list(edited_lines({"edits": [{"oldText": OLD_LINE, "newText": "x" * 50}]})) == [OLD_LINE]
    assert list(edited_lines({"content": f"A list:\n- {OLD_LINE}"})) == []


def test_wrapper_lines_are_not_the_error():
    output = "Chunk ID: 1\nWall time: 2 seconds\nProcess exited with code 1\nOutput:\n}\nundefined: parseLine"
    assert error_lines(output) == ["undefined: parseLine"]
    assert error_lines("<tool_use_error>Not read.</tool_use_error>") == ["Not read."]


@pytest.mark.parametrize(
    ("checkpoint", "lost"),
    [
        ("`make migrate` failed: relation is locked by another process", False),
        ("`make migrate` failed: Exit code 2", True),
        ("relation is locked by another process", True),
    ],
)
def test_a_failure_needs_its_input_and_a_line_of_its_error(tmp_path, checkpoint, lost):
    transcript = read_json(tmp_path / "session.json", long_session(0))
    losses = Scorer(transcript).score(transcript.calls[-1], request(user(text(checkpoint))))
    assert (losses.failures, bool(losses.lost_failures)) == (1, lost)


def test_only_what_occurred_earlier_can_be_missed(tmp_path):
    transcript = read_json(tmp_path / "session.json", long_session(0))
    scorer = Scorer(transcript)
    losses = [scorer.score(call, request(user(text("Nothing.")))) for call in transcript.calls]
    assert [each.missed for each in losses[:3]] == [[], [], ["settings_v2.toml"]]
    assert [each.reread for each in losses] == [[], [], [], [OLD_LINE], []]


@given(st.lists(st.tuples(st.integers(0, 5), st.lists(st.text("ab\n", max_size=4), max_size=3))))
def test_incremental_search_agrees_with_a_fresh_one(edits):
    window, history = ReceivedText(), []
    watches = {texts: Watch(*texts) for texts in [(b"ab",), (b"a\nb",), (b"bb", b"aa")]}
    for kept, added in edits:
        history = history[:kept] + added
        window.receive(request(*({"content": each} for each in history)))
        whole = "".join(f"{each}\n" for each in history).encode()
        assert window.text == whole
        for texts, watch in watches.items():
            assert watch.is_in(window) == any(each in whole for each in texts)
