"""The keys of hundreds of services, as Kingfisher finds them. A scan sends nothing anywhere."""

from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from refold import forking

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

# Some of its rules take quadratic time, so a long text is scanned in parts.
_PART, _OVERLAP = 24_000, 8_000

_scanning = forking.lock()


def spans(text: bytes) -> Iterator[tuple[int, int]]:
    for start in range(0, max(len(text) - _OVERLAP, 1), _PART):
        with _scanning:
            # It takes NULs for a sign of UTF-16, and would give the offsets of another text.
            findings = _scanner().scan(text[start : start + _PART + _OVERLAP].replace(b"\0", b" "))
        for finding in findings:
            if finding.visible:
                yield start + finding.location["start_offset"], start + finding.location["end_offset"]


def is_loaded() -> bool:
    return bool(_scanner.cache_info().currsize)


@cache
def _scanner() -> "Scanner":
    from kingfisher_sdk import Scanner

    return Scanner()
