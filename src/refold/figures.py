"""Amounts, counts, times and untrusted text, as people read them."""

import math
import re
from datetime import datetime
from typing import NamedTuple

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class TimeRange(NamedTuple):
    """In seconds since the epoch."""

    start: float = -math.inf
    end: float = math.inf

    @property
    def is_bounded(self) -> bool:
        return self != TimeRange()

    def holds(self, at: float | None) -> bool:
        return not self.is_bounded if at is None else self.start <= at < self.end


def printable(text: str) -> str:
    """Spell out control characters, which could drive a terminal, or hide or reorder the text around them."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def dollars(amount: float | None, places: int = 2) -> str:
    """An amount too small for `places` gets more of them, so that it does not pass for zero."""
    if amount is None:
        return "unknown"
    if 0 < abs(amount) < 10**-places:
        places = 4
    return f"{'−' if amount < 0 else ''}${abs(amount):,.{places}f}"


def tokens(count: float) -> str:
    if count >= 999_500:
        return f"{count / 1e6:.3g}M" if count < 1e8 else f"{count / 1e6:,.0f}M"
    return f"{count / 1e3:.3g}k" if count >= 1_000 else f"{count:.0f}"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def moment(at: float) -> str:
    """In this machine's time zone."""
    time = datetime.fromtimestamp(at)
    return f"{time.day} {time:%b %Y, %H:%M}"


def duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3_600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return counted(max(round(seconds), 0), "second")
