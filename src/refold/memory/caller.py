"""Who is asking: what the exchange tells memory about the request in hand."""

from collections.abc import Sequence

import msgspec


class Caller(msgspec.Struct, frozen=True):
    scope: str  # "" for none: then only `ancestors` can be reached
    session: str
    now: float
    ancestors: Sequence[str]  # ids of the request's entries, oldest first, all archived
    folded: int = 0  # how many of them have left the window
    room: int = 8_000  # the most tokens that an answer may take


class Briefing(msgspec.Struct, frozen=True):
    text: str = ""  # empty when there is nothing to say
    records: tuple[str, ...] = ()  # ids of the record versions that the session now holds as current
