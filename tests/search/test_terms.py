import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from refold.memory.search.phrases import Phrase
from refold.memory.search.terms import terms, word_spans


def test_no_combining_mark_ends_a_word():
    marks = [mark for mark in map(chr, range(0xFE30)) if unicodedata.category(mark)[0] == "M"]
    assert [mark for mark in marks if next(word_spans(f"क{mark}"))[0] != f"क{mark}"] == []


@pytest.mark.parametrize(
    ("phrase", "text", "spans"),
    [
        ("go go", "ago go go gone", [(4, 9)]),
        ("a.py", "data.py a.pyc A.py", [(14, 18)]),
        ("-f x", "rm-f x", [(2, 6)]),
        ("ab c", "用ab c户", [(1, 5)]),
    ],
)
def test_a_phrase_never_begins_or_ends_inside_a_word(phrase, text, spans):
    assert list(Phrase(phrase).spans(text)) == spans


def test_stop_words_and_contractions_are_dropped():
    assert terms("We don't deploy on Ann's birthday") == terms("deploy Ann birthday")


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("deployed", "Deploying"),
        ("bought", "buys"),
        ("café Łódź Straße", "CAFE lodz strasse"),
        ("parseHTTPHeader", "parse_http_header"),
        ("ＡＢＣ ｶﾞｽ", "abc ガス"),
        ("\x1b[31mFAILED\x1b[0m", "failed"),
    ],
)
def test_spellings_that_mean_the_same(one, other):
    assert terms(one) == terms(other) != []


def test_an_identifier_gives_its_parts_and_then_itself():
    assert terms("src/getUserId.py") == ["src", "get", "user", "id", "getuserid", "py", "getuseridpi"]


def test_an_identifier_made_of_stop_words_is_kept():
    assert terms("has_any") == ["hasani"]


def test_unspaced_text_gives_characters_and_pairs():
    assert terms("用redis缓存") == ["用", "redi", "缓", "存", "缓存"]


def test_encoded_data_gives_few_and_short_terms():
    found = terms("aB3dE9" * 10_000)
    assert len(found) < 500
    assert max(map(len, found)) <= 64


@given(st.text(st.characters(exclude_categories=())))
def test_terms_hold_only_letters_and_digits(text):
    """The stores' query syntax relies on this."""
    for term in terms(text):
        assert term.encode()
        assert all(character.isalnum() or not character.isascii() for character in term)
        assert term.split() == [term]
