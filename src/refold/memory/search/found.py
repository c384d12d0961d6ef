"""What a search returns."""

import msgspec

from refold.memory.search.passages import Source


class FoundPassage(msgspec.Struct, frozen=True):
    entry_id: str
    session: str
    role: str
    at: float
    source: Source
    text: str  # verbatim
    offset: int  # of `text` in the message's text
    score: float  # comparable only within one search


class FoundRecord(msgspec.Struct, frozen=True):
    record_id: str
    score: float
    coverage: float  # 0 to 1, comparable between searches; from about 0.5 the record is clearly relevant
