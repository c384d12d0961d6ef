"""Fitting what was found into a budget of tokens."""

from collections.abc import Iterable

import msgspec

from refold.memory.search.found import Found
from refold.wire.size import BYTES_PER_TOKEN, tokens_in

LABEL_TOKENS = 12  # for the ref, date and source that are shown with each


def pack(found: Iterable[Found], budget: int, *, label_tokens: int = LABEL_TOKENS) -> list[Found]:
    """Those that fit, in their order. The best is cut short rather than left out."""
    packed: list[Found] = []
    for item in found:
        room = budget - label_tokens
        if room <= 0:
            break
        if not packed and tokens_in(item.text) > room:
            start = item.text.encode(errors="replace")[: room * BYTES_PER_TOKEN].decode(errors="ignore")
            item = msgspec.structs.replace(item, text=item.text[: len(start)])
        if item.text and tokens_in(item.text) <= room:
            packed.append(item)
            budget = room - tokens_in(item.text)
    return packed
