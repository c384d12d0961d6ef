import pytest
from hypothesis import given
from hypothesis import strategies as st

from refold.memory.search.passages import PASSAGE_LENGTH, speaker, split
from refold.wire.dialects import DIALECTS
from tests.search.logbook import user


@given(
    st.lists(st.sampled_from(["word ", "end. ", "\n", "\n\n", "x" * 450, "句。", ","]), max_size=200).map(
        "".join
    )
)
def test_passages_are_short_and_cover_the_text(text):
    pieces = [text[start:stop] for start, stop in split(text)]
    assert "".join(pieces) == text
    assert all(0 < len(piece) <= PASSAGE_LENGTH for piece in pieces)


def test_lines_and_sentences_are_kept_whole():
    lines, prose = "value = compute(a, b)\n" * 100, "This is one whole sentence. " * 100
    assert {lines[stop - 1] for _, stop in split(lines)} == {"\n"}
    assert {prose[stop - 2] for _, stop in split(prose)} == {"."}


@pytest.mark.parametrize(
    ("message", "name"),
    [
        (user("Hello", name="Ann"), "Ann"),
        (user("Ann Lee: hello"), "Ann Lee"),
        (user("McKay: hello"), "McKay"),
        (user("[8 May, 10:30] Ann: hello"), "Ann"),
        (user("error: no such file"), ""),
        (user("Here it is: a list"), ""),
        (user("Hello", name=7), ""),
    ],
)
def test_speaker(message, name):
    assert speaker(message, DIALECTS["anthropic"].read(message)) == name
