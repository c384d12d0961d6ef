"""Knowing a forgotten text again without keeping it.

A message that is sent again is known by its place in the log. A system prompt has none, and apps rewrite
theirs for every call, so what was erased from one has to be recognised wherever it stands.
"""

import hashlib
import re
from collections.abc import Collection
from itertools import accumulate

FINGERPRINT = re.compile(r"[1-9][0-9]{0,5}-[0-9]{1,3}-[0-9a-f]{32}")

_CHECKSUMS = 256


def fingerprint(scope: str, text: bytes) -> str:
    """The length and the checksum spare most places the hash."""
    digest = hashlib.sha256(scope.encode() + b"\0" + text).hexdigest()[:32]
    return f"{len(text)}-{sum(text) % _CHECKSUMS}-{digest}"


def recognised(scope: str, fingerprints: Collection[str], text: bytes) -> set[bytes]:
    """The parts of the text that have one of the fingerprints."""
    by_length: dict[int, set[int]] = {}
    for length, checksum, _ in (each.split("-") for each in fingerprints):
        by_length.setdefault(int(length), set()).add(int(checksum))
    sums = list(accumulate(text, initial=0))
    candidates = (
        text[start : start + length]
        for length, checksums in by_length.items()
        for start, (before, after) in enumerate(zip(sums, sums[length:], strict=False))
        if (after - before) % _CHECKSUMS in checksums
    )
    return {each for each in candidates if fingerprint(scope, each) in fingerprints}
