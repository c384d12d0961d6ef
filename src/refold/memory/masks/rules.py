"""What a conversation holds and a scanner of repositories passes over: headers, passwords, halves of a key
pair, keys cut short, and personal numbers. RE2 runs the patterns, so no text can make them backtrack.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import re2  # type: ignore[import-untyped]

from refold.memory.masks import numbers

CREDENTIAL, CARD, IBAN, NATIONAL_ID = "credential", "card number", "IBAN", "national id"

_SECRET_NAME = r"(?i:passw(?:or)?d|passphrase|pwd|secret|token|credentials?|key|auth|access|creds)"
_PASSWORD_NAME = r"(?i:passw(?:or)?d|passphrase|_pass|_pwd)"
_GETS = r"""["'`]?[ \t]*(?::=|=>|[:=])[ \t]*"""
_DIGITS = r"\d{8,15}|\d{1,8}(?:[ -]\d{2,4}){1,3}"
_NAME_PART = re.compile(r"[A-Z]?[a-z]{3,}|(?<![A-Za-z])[A-Z]{3,}(?![A-Za-z\d])")
_NO_WORD = re.compile(r"(?i)[^aeiouy]{5}|.{17}")
_PLACEHOLDER = re.compile(r"^[$%<{\[(*~/]|\$\{|\{\{|\.\.\.")
_PART_OF_A_NUMBER = re.compile(rb"(?<=\d[.-])|(?<=[\da-f]{4}-)")
_MORE_OF_A_NUMBER = re.compile(rb"[.-]\d")


class _Rule(NamedTuple):
    """The pattern's group is the secret. `check` tells whether it is one, or for how many characters."""

    kind: str
    pattern: str
    check: Callable[[str], bool | int] = bool
    may_overlap: bool = False  # a match that fails the check may hold the start of a real one


def looks_random(word: str) -> bool:
    """Unlike `settings.API_KEY` or `sha256_digest`, which are mostly made of words."""
    in_words = sum(len(part) for part in _NAME_PART.findall(word) if not _NO_WORD.search(part))
    digit_runs = len(re.findall(r"\d+", word))
    mixed = digit_runs or (not word.islower() and not word.isupper())
    share = in_words / max(sum(map(str.isalnum, word)), 1)
    return bool(mixed) and _entropy(word) >= 3 and share < (0.5, 0.6, 0.7, 0.9)[min(digit_runs, 3)]


def _is_password(word: str) -> bool:
    """Chosen by a person, perhaps, but not a variable, a template or a plain word."""
    return not _PLACEHOLDER.search(word) and bool(re.search(r"[\d!#$%&*@^?+]", word) or looks_random(word))


def _entropy(text: str) -> float:
    return -sum(count / len(text) * math.log2(count / len(text)) for count in Counter(text).values())


_RULES = [
    _Rule(CREDENTIAL, r"://[^\s:/@]*:([^\s/@]{3,})@"),
    _Rule(CREDENTIAL, r"""\bcurl\b(?:.|\\\r?\n)*?\s(?:-u|--user)[ =]["']?([^\s:]*:[^\s"'$][^\s"']{2,})"""),
    _Rule(CREDENTIAL, r"(?i)\bbearer ([\w.~+/=-]{16,})", looks_random),
    _Rule(CREDENTIAL, r"""(?i)authorization["']?[:=] ?["']?(?:basic|token) ([\w+/=-]{12,})"""),
    _Rule(CREDENTIAL, r"\b(sk-(?:ant|proj|svcacct|admin|or)-[\w-]{16,})"),
    _Rule(CREDENTIAL, r"\b((?:AKIA|ASIA|A3T[A-Z\d])[A-Z2-7]{16})\b"),
    # Kingfisher reports these only beside a second value, such as the account's id, or not at all.
    _Rule(CREDENTIAL, r"\b((?:[sr]k_(?:test|live)_|pscale_[a-z]+_|fo1_|AKCp|cmVmd|LTAI)[\w.-]{19,}\w)"),
    _Rule(CREDENTIAL, r"([\w~.]{3}\dQ~[\w~.-]{31,34})"),
    _Rule(
        CREDENTIAL,
        r"(-----BEGIN[ A-Z0-9]*PRIVATE KEY[ A-Z]*-----[\w+/=\s\\]{20,}(?:-----END[ A-Z0-9]*-----)?)",
    ),
    _Rule(
        CREDENTIAL,
        r"(?m)^((?:[A-Za-z0-9+/]{64,76}\r?\n)+[A-Za-z0-9+/]*={0,2})\r?$",
        lambda lines: _entropy(lines) >= 5,
    ),
    _Rule(
        CREDENTIAL,
        rf"""{_SECRET_NAME}(?:[_.-]\w+|[A-Z]\w*)?{_GETS}["'`]?([\w.+/~-]{{10,}}=*)""",
        looks_random,
        True,
    ),
    _Rule(CREDENTIAL, rf"""{_PASSWORD_NAME}{_GETS}["']([^\s"']{{6,}})["']""", _is_password),
    _Rule(CREDENTIAL, rf"""(?m){_PASSWORD_NAME}(?:=|: )([^\s"'`()\[\],;]{{6,}})(?:\s|$)""", _is_password),
    _Rule(CARD, r"\b([2-6]\d{13,18})\b", numbers.is_card),
    _Rule(CARD, r"\b([2-6]\d{3}[ -](?:\d{4}[ -]\d{4}[ -]\d{4}|\d{6}[ -]\d{4,5}))\b", numbers.is_card, True),
    _Rule(CARD, r"\b([46]\d{3}(?:[ -]\d{4}){3}[ -]\d{3})\b", numbers.is_card, True),
    _Rule(IBAN, r"\b([A-Z]{2}\d\d(?: ?[A-Z\d]{4}){2,7}(?: ?[A-Z\d]{1,3})?)\b", numbers.iban_length, True),
    *(
        _Rule(NATIONAL_ID, rf"\b({form})\b", partial(numbers.is_valid, kind))
        for kind, form in numbers.ID_FORMS.items()
    ),
    *(
        _Rule(
            NATIONAL_ID,
            rf"""(?i)(?:\b|_)(?:{names})(?:[ _](?:number|no\.?|is|id))*[ :=#"']+({_DIGITS})\b""",
            partial(numbers.is_valid, kind),
        )
        for kind, names in numbers.ID_NAMES.items()
    ),
]


def spans(text: bytes) -> Iterator[tuple[int, int, str]]:
    for number in _all_patterns().Match(text) or ():
        rule, position = _RULES[number], 0
        while found := _compiled(rule.pattern).search(text, position):
            start, position = found.span(1)
            verdict = rule.check(found[1].decode(errors="replace"))
            if verdict and (rule.kind == CREDENTIAL or _stands_alone(text, start, position)):
                position = position if verdict is True else start + verdict
                yield start, position, rule.kind
            elif rule.may_overlap:
                position = start + 1


def _stands_alone(text: bytes, start: int, end: int) -> bool:
    """Not the decimals of a fraction, or a part of a UUID."""
    return not (_PART_OF_A_NUMBER.match(text, start) or _MORE_OF_A_NUMBER.match(text, end))


@cache
def _all_patterns() -> Any:
    """One pass tells which rules are worth running."""
    patterns = re2.Set.SearchSet(_options())
    for rule in _RULES:
        patterns.Add(rule.pattern.encode())
    patterns.Compile()
    return patterns


@cache
def _compiled(pattern: str) -> Any:
    return re2.compile(pattern.encode(), _options())


def _options() -> Any:
    options = re2.Options()
    options.encoding, options.log_errors, options.max_mem = re2.Options.Encoding.LATIN1, False, 64 << 20
    return options
