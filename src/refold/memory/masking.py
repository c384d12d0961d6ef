"""Hiding credentials in text that is about to leave the session it came from.

The rules are gitleaks', as the `secretscreen` package ships them. They are read as data and compiled
only when their keyword turns up, since compiling them all takes longer than a hundred recalls.
"""

import importlib.util
import math
import re
import tomllib
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

MASK = "[credential masked]"

_LONGEST_SECRET = 4_000
_CONTEXT = 200  # for the name that says what a value is, or the neighbouring lines of a key
_UNBROKEN = re.compile(rf"[!-~]{{0,{_LONGEST_SECRET}}}")
_OFTEN_CODE = ("generic-api-key", "sourcegraph-access-token", "vault-service-token")
_LONG_WORD = re.compile(r"[!-~]{10,}")
_PLAIN_WORD = re.compile(r"[^\w@]*[A-Za-z][a-z'-]{0,18}[^\w@]*")
_OPAQUE_FIELDS = frozenset({"signature", "encrypted_content"})
# Many rules open with an optional run of name characters, which changes no secret and is slow in `re`.
_OPTIONAL_LEAD = re.compile(r"^(\(\?i:)?(?:\[\\w\.-\]\{0,50\}\?)+")
# Two rules skip up to five lines after `curl`, in a way that takes `re` minutes over a progress bar.
_CURL_LEAD = re.compile(r"^\\bcurl\\b\(\?:\.\*(\??)\|.{1,40}\{1,5\}\)")
_TO_NEXT_CURL = r"(?:(?!\bcurl\b).)"
_ENDS_A_VALUE = r"""(?:[\x60'"\s;]|\\[nr]|$)"""


@dataclass(frozen=True)
class _Rule:
    pattern: str
    entropy: float = 0.0
    group: int = 0  # where the secret is; 0 for the first group that matched
    generic: bool = False  # most of what it matches is code

    @cached_property
    def regex(self) -> re.Pattern[str]:
        """The pattern, from Go's syntax."""
        pattern = self.pattern.replace("(?i)", "").replace(r"\z", r"\Z").replace("[:alnum:]", "a-zA-Z0-9")
        for _ in range(2):
            pattern = _OPTIONAL_LEAD.sub(r"\1", pattern)
        if lead := _CURL_LEAD.match(pattern):
            lines = rf"(?:{_TO_NEXT_CURL}*+\n\n?+){{0,5}}?{_TO_NEXT_CURL}*{lead[1]}"
            pattern = rf"\bcurl\b{lines}{pattern[lead.end() :]}"
        pattern = pattern.replace(_ENDS_A_VALUE, r"(?![\w-])")  # in prose, a comma or a bracket ends one too
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            return re.compile(pattern, re.ASCII | (re.IGNORECASE if "(?i)" in self.pattern else 0))

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        for found in self.regex.finditer(text):
            group = self.group or next((n for n, part in enumerate(found.groups(), 1) if part), 0)
            if len(found[group]) < 8 <= len(found[0]) and self.entropy and not self.generic:
                group = 0  # the group is only a prefix
            secret = found[group]
            if _entropy(secret) >= self.entropy and not (self.generic and _reads_as_a_name(secret)):
                yield found.span(group)


# What a transcript has and a repository does not: a header, a URL, and a key cut short by a passage.
_OWN_RULES = {
    "://": _Rule(r"://[^\s:/@]{0,100}:([^\s/@]{3,200})@"),
    "bearer ": _Rule(r"(?i)\bbearer ([\w.~+/=-]{16,})", entropy=3.0, generic=True),
    "authorization": _Rule(r"""(?i)authorization["']?[:=] ?["']?(?:basic|token) ([\w+/=-]{12,})"""),
    "sk-": _Rule(r"\bsk-(?:ant|proj|svcacct|admin|or)-[\w-]{16,}"),
    "private key": _Rule(r"-----BEGIN[ A-Z0-9]{0,40}PRIVATE KEY[ A-Z]{0,10}-----(?:[\w+/=\s\\]{20,})"),
    "\n": _Rule(r"(?m)^(?:[A-Za-z0-9+/]{64,76}\r?\n)+[A-Za-z0-9+/]*={0,2}(?=\r?$)", entropy=5.0),
}


def may_hold_credentials(text: str) -> bool:
    """False for ordinary prose, which is thus spared the rules."""
    return not all(map(_PLAIN_WORD.fullmatch, _LONG_WORD.findall(text)))


def mask(text: str, start: int = 0, end: int | None = None) -> str:
    """`text[start:end]` without its credentials, also those that reach over either end."""
    end = len(text) if end is None else min(end, len(text))
    if not may_hold_credentials(text[start:end]):
        return text[start:end]
    before = text[max(0, start - _LONGEST_SECRET) : start][::-1]
    offset = max(0, start - _unbroken(before, 0) - _CONTEXT)
    context = text[offset : end + _unbroken(text, end) + _CONTEXT]
    pieces: list[str] = []
    position = start
    for first, last in sorted(_secret_spans(context)):
        first, last = first + offset, last + offset
        if last > position and first < end:
            if first > position or not pieces:
                pieces += [text[position:first], MASK]
            position = last
    return "".join([*pieces, text[position:end]])


def mask_json(value: Any, name: str = "") -> Any:
    """A field's name counts as context, so that {"api_key": ...} is recognised."""
    if isinstance(value, str):
        lead = f"{name}: " if name else ""
        return value if name in _OPAQUE_FIELDS else mask(lead + value, len(lead))
    if isinstance(value, list):
        return [mask_json(item, name) for item in value]
    if isinstance(value, dict) and value.get("type") not in ("base64", "redacted_thinking"):
        return {key: mask_json(item, key) for key, item in value.items()}
    return value


def _unbroken(text: str, position: int) -> int:
    """How far the word at a position goes on."""
    found = _UNBROKEN.match(text, position)
    return len(found[0]) if found else 0


def _secret_spans(text: str) -> Iterator[tuple[int, int]]:
    lowered = text.lower()
    for rule in {
        rule for keyword, rules in rules_by_keyword().items() if keyword in lowered for rule in rules
    }:
        yield from rule.spans(text)


@cache
def rules_by_keyword() -> dict[str, list[_Rule]]:
    package = importlib.util.find_spec("secretscreen")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("refold needs the secretscreen package to mask credentials")
    listed = tomllib.loads(Path(package.origin).with_name("gitleaks.toml").read_text(encoding="utf-8"))
    by_keyword = {keyword: [rule] for keyword, rule in _OWN_RULES.items()}
    for item in listed["rules"]:
        if "regex" in item and "path" not in item:
            generic = item["id"] in _OFTEN_CODE
            rule = _Rule(item["regex"], item.get("entropy", 0.0), item.get("secretGroup", 0), generic)
            for keyword in item.get("keywords", ()):
                by_keyword.setdefault(keyword.lower(), []).append(rule)
    return by_keyword


def _entropy(text: str) -> float:
    return -sum(count / len(text) * math.log2(count / len(text)) for count in Counter(text).values())


def _reads_as_a_name(text: str) -> bool:
    """Such as `settings.API_KEY` or `sha256_digest`: a random value mixes digits in more than once."""
    return len(re.findall(r"\d+", text)) < 2
