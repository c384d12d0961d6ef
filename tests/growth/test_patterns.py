"""No regular expression takes more than linear time, whatever the text."""

import re
from functools import partial

import pytest

from refold.memory.masking import mask
from tests.growth import patterns
from tests.growth.measuring import excess
from tests.memory.support import GITHUB_TOKEN

PATTERNS = patterns.in_package()


def first_excess(pattern, methods):
    for opening, unit in patterns.troubles(pattern):
        for method in methods:
            for ending in ("\x01", "\n\x01") if unit != "\n" and "$" in str(pattern.pattern) else ("\x01",):

                def prepare(repeats, opening=opening, unit=unit, method=method, ending=ending):
                    return patterns.reading(pattern, method, opening + unit * repeats + ending)

                if found := excess(prepare, max(40, 300 // len(unit)), negligible=0.001):
                    return f"{method} on {opening!r} + {unit!r} * n: {found}"
    return None


@pytest.mark.parametrize("name", PATTERNS)
def test_a_pattern_is_linear_as_it_is_used(name):
    assert first_excess(*PATTERNS[name]) is None


@pytest.mark.parametrize(
    "unit",
    [
        *("\\", "\\n", "\x1b[", "key=", "key=aaaaaaaaaakey=", "password=$..", "://a:", "curl -u ", "eyJ"),
        *("-----BEGIN " + "PRIVATE KEY-----", "A" * 64 + "\n", "4111 1111 1111 1111, ", GITHUB_TOKEN + " "),
    ],
    ids=range(13),
)
def test_masking_is_linear(unit):
    mask(GITHUB_TOKEN)  # loads the scanner
    assert excess(lambda size: partial(mask, unit * (size // len(unit))), 32_000, negligible=0.02) is None


def test_the_walk_finds_patterns_and_their_uses():
    assert len(PATTERNS) > 50
    assert PATTERNS["ui.guard._LOOPBACK_HOST"][1] == {"fullmatch"}


@pytest.mark.parametrize(
    "pattern", [r"\s*<note>", r"(?m)^\W*Action", r"(?s)<a>.*?</a>", r"(?m)^(?:\w{64}\n)+end", r"key=\w*\w*;"]
)
def test_a_slow_pattern_is_caught(pattern):
    assert first_excess(re.compile(pattern), {"search"})
