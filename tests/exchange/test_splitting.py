"""A body that begins like an earlier one is split as if it had never been seen."""

import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from refold.wire import splitting
from refold.wire.history import EncodedHistory
from refold.wire.splitting import split_body, split_messages

texts = st.text('ab"\\,[]{} é', max_size=12)
messages = st.lists(st.builds(dict, content=texts) | st.integers(0, 99), max_size=14)


@pytest.fixture(autouse=True, scope="module")
def short_steps():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(splitting, "_STEP", 16)
        yield
    splitting._openings.clear()


def assert_is_split_rightly(content):
    fields, history = split_messages(content)
    assert json.loads(msgspec.json.encode({**fields, "messages": list(history)})) == json.loads(content)
    assert history.hashes == EncodedHistory.of(history).hashes


@settings(max_examples=150)
@given(
    st.lists(st.tuples(st.integers(0, 6), messages), max_size=6), st.sampled_from([None, 1]), st.booleans()
)
def test_histories_that_grow_and_rewind(edits, indent, is_quoted_before):
    history = [{"content": f"Message {number}."} for number in range(8)]
    before = {"example": list(history)} if is_quoted_before else {}
    for dropped, added in edits:
        history = [*history[: len(history) - dropped], *added]
        assert_is_split_rightly(
            json.dumps({**before, "messages": history, "n": dropped}, indent=indent).encode()
        )


def test_what_is_known_is_not_scanned_again(monkeypatch):
    history, scanned = [{"content": f"Message {number}."} for number in range(500)], []
    split_messages(json.dumps({"messages": history}).encode())
    split_object = splitting.split_object
    monkeypatch.setattr(
        splitting, "split_object", lambda body: scanned.append(len(body)) or split_object(body)
    )

    assert_is_split_rightly(json.dumps({"messages": [*history, {"content": "One more."}]}).encode())

    assert sum(scanned) < 300


def test_a_known_opening_vouches_for_nothing_after_it():
    body = json.dumps({"messages": [{"content": f"Message {number}."} for number in range(20)]}).encode()
    split_messages(body)

    assert_is_split_rightly(body[:-1] + b', "messages": [{"content": "Only this."}]}')
    assert split_body(body, "input")[1] is None
    with pytest.raises(ValueError, match="truncated"):
        split_messages(body[:-3])
    with pytest.raises(TypeError):
        split_messages(body[:-1] + b', "messages": "none"}')
