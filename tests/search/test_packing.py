from hypothesis import given
from hypothesis import strategies as st

from refold.memory.search.found import Found
from refold.memory.search.packing import LABEL_TOKENS, pack
from refold.wire.size import tokens_in


def found(*texts):
    return [Found(str(n), "s", "user", 0.0, "user", text, 0, 1.0) for n, text in enumerate(texts)]


@given(st.lists(st.text(min_size=1)), st.integers(-5, 120))
def test_what_is_packed_fits_and_is_verbatim(texts, budget):
    packed = pack(found(*texts), budget)
    assert sum(tokens_in(item.text) + LABEL_TOKENS for item in packed) <= max(budget, 0)
    assert all(texts[int(item.entry_id)].startswith(item.text) for item in packed)


def test_a_short_passage_takes_the_room_that_a_long_one_cannot():
    assert [item.text for item in pack(found("first", "long " * 80, "last"), 40)] == ["first", "last"]


def test_the_best_is_cut_short_rather_than_left_out():
    assert [item.text for item in pack(found("猫" * 100, "other"), LABEL_TOKENS + 5)] == ["猫" * 5]
