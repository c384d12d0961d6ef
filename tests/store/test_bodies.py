import base64
import json
import random

import pytest
import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st

from refold import Refold
from refold.store.packing import pack, unpack
from tests.memory.support import assistant, rows_of, user
from tests.store.traces import files_holding

PHOTO = base64.b64encode(random.Random(0).randbytes(60_000)).decode()


@pytest.fixture
def refold(location):
    with Refold(location, "acme") as refold:
        yield refold


def stored(refold):
    with refold.engine.database.read() as connection:
        return connection.scalars(sa.text("SELECT length(data) FROM bodies")).all()


@given(st.binary(), st.integers(1, 500))
def test_any_value_comes_back(value, times):
    assert unpack(pack(value * times)) == value * times


def test_a_message_is_stored_once_in_a_scope_until_its_last_entry_goes(refold):
    manual = assistant("Turn it off and on again. " * 2_000)
    refs = [refold.ingest([user(f"Question {number}"), manual])[1] for number in range(3)]
    assert len(stored(refold)) == 4
    assert sum(stored(refold)) < 400
    refold.ingest([manual], scope="globex")
    assert len(stored(refold)) == 5

    refold.forget(refs[0])
    refold.forget(refs[1])
    assert refold.read(refs[2]) == manual
    refold.forget(refs[2])
    refold.ingest([user("Question 0"), manual])
    assert len(stored(refold)) == 4
    refold.prune(older_than=0)
    refold.forget_scope("globex")
    assert stored(refold) == []


@pytest.mark.parametrize(
    "block",
    [
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PHOTO}},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PHOTO}"}},
    ],
    ids=["anthropic", "openai"],
)
def test_an_image_is_stored_once_whatever_is_said_beside_it(refold, block):
    messages = [user([block, {"type": "text", "text": f"Is it a {bird}?"}]) for bird in ("heron", "egret")]
    messages.append(user([block, {"type": "text", "text": "Or a stork?"}, block]))
    refs = [refold.ingest([message])[0] for message in messages[:2]]
    assert 60_000 < sum(stored(refold)) < 62_000
    refs += refold.ingest(messages[2:])
    assert [json.loads(row["body"]) for row in rows_of(refold.engine.database, "entries")] == messages

    refold.forget(refs[0])
    refold.forget_text("egret")
    assert refold.read(refs[1])["content"][0] == block
    for ref in refs[1:]:
        refold.forget(ref)
    assert stored(refold) == []


@pytest.mark.parametrize("words", [5, 600, 20_000])
def test_the_search_for_traces_sees_through_compression(tmp_path, words):
    noise = " ".join(f"{number:x}" for number in random.Random(0).sample(range(10**9), words))
    with Refold(tmp_path / "store.db", "acme") as refold:
        refold.ingest([user(f"{noise} qxzvjkwq")])
        assert files_holding(tmp_path / "store.db", "qxzvjkwq") == ["store.db-wal"]
    assert files_holding(tmp_path / "store.db", "qxzvjkwq") == ["store.db"]
