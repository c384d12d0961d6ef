"""What a user's turn is given from the scope's earlier sessions, unasked.

Only what people and the assistant said: tool output is left to recall, so that a page cannot plant an order.
"""

from collections.abc import Callable
from dataclasses import replace

from msgspec.structs import replace as with_fields

from refold.memory import framing, hits
from refold.memory.caller import Caller
from refold.memory.hits import Hit
from refold.memory.masking import mask
from refold.memory.recall import passage_hits
from refold.memory.search import relevance
from refold.memory.search.query import parse
from refold.memory.search.turns import FoundPassage
from refold.memory.service import Memory
from refold.memory.sources import normalised, texts_by_source
from refold.wire.size import tokens_in

BUDGET_TOKENS = 1_000

_WRAPPER_TOKENS = 50  # of the fence or the call that carries the text
_HITS = 16
_SHOWN_WHOLE, _LONGEST_WHOLE = 4, 800  # hits and characters: a passage may end before the point does
_TITLE = "From earlier conversations, oldest first; a later one may overrule an earlier. Today is {today}."


def passages_for(memory: Memory, caller: Caller, typed: str, in_view: Callable[[str], bool]) -> str:
    """Empty unless something is clearly relevant. `in_view` says whether the window already has a text."""
    query = parse(typed, exact=False)
    if not relevance.says_something(query):
        return ""
    found = memory.index.search(
        query, caller.scope, limit=_HITS, not_session=caller.session, prose_only=True, hurried=True
    )
    own, asked = set(caller.ancestors), normalised(typed)
    found = [
        item
        for item in found
        if item.entry_id not in own and normalised(item.text) != asked and _was_said(item)
    ]
    if not relevance.is_clear(query, found):
        return ""
    found = [
        _whole(item) if place < _SHOWN_WHOLE else item
        for place, item in enumerate(relevance.worth_showing(found))
    ]
    shown = [
        _with_speaker(hit, item.speaker) for hit, item in zip(passage_hits(memory, found), found, strict=True)
    ]
    title = _TITLE.format(today=framing.day(caller.now))
    room = min(BUDGET_TOKENS, caller.room) - _WRAPPER_TOKENS - tokens_in(title)
    # What is in view takes its share of the room, or a repeated question would dig ever deeper.
    new = [hit for hit in hits.packed(shown, room) if not in_view(hit.block)]
    places = {hit.ref: (item.at, item.session, item.position) for hit, item in zip(shown, found, strict=True)}
    new.sort(key=lambda hit: places[hit.ref])
    return "\n".join([title, *(hit.block for hit in new)]) if new else ""


def _was_said(item: FoundPassage) -> bool:
    """Hosts put their own notes, and tool output, in the user's role."""
    if item.source != "user":
        return item.source == "assistant"
    return any(
        source == "user" and item.text.strip() in text for source, text in texts_by_source(item.message)
    )


def _whole(item: FoundPassage) -> FoundPassage:
    whole = with_fields(item, text=item.message.text, offset=0)
    return whole if item.source == "user" and len(whole.text) <= _LONGEST_WHOLE and _was_said(whole) else item


def _with_speaker(hit: Hit, speaker: str) -> Hit:
    named = speaker and f"{speaker}: " not in hit.text
    return replace(hit, text=f"{mask(speaker)}: {hit.text}" if named else hit.text, match="words")
