"""The entries in which a phrase stands. The index has no positions, so the text has the last word."""

from collections.abc import Callable, Collection, Sequence
from itertools import islice
from typing import NamedTuple

from refold.memory.search.indexing import read_entry
from refold.memory.search.passages import PASSAGE_LENGTH
from refold.memory.search.phrases import Phrase
from refold.memory.search.query import Query
from refold.memory.search.shortlist import spread
from refold.store import index_reads, index_writes
from refold.store.database import Connection
from refold.store.index_writes import PASSAGE_BITS, PassageRow

# The newest passages that have all of some terms, up to a number.
HoldingAll = Callable[[Sequence[str], int], Collection[int]]

_LOOKED_AT, _LOOKED_AT_IF_DEMANDED = 1_000, 20_000
_TERMS_AT_AN_END = 8
_READ_AT_ONCE = 50


class ExactPlace(NamedTuple):
    passage: int
    kind: str
    start: int  # of the text to show, which holds the phrase
    stop: int
    closeness: int  # 2 if the case agrees too, as `-f` must before `-F`; otherwise 1


def candidates(
    connection: Connection, phrase: Phrase, holding_all: HoldingAll, size: int, *, demanded: bool
) -> list[int]:
    """The likeliest first. A phrase that is demanded is also followed across the end of a passage."""
    wanted = phrase.terms
    half = min(-(-len(wanted) // 2), _TERMS_AT_AN_END)
    head, tail = wanted[:half], wanted[-half:]
    most = _LOOKED_AT_IF_DEMANDED if demanded else _LOOKED_AT
    whole = holding_all(wanted if len(wanted) <= 2 * half else [*head, *tail], most) if wanted else ()
    found = _with_terms_in_order(connection, whole, phrase.in_order)
    if demanded:
        found += sorted(whole, reverse=True)
    if len(wanted) > (1 if demanded else 2 * _TERMS_AT_AN_END):
        for end in (head, tail):
            found += _with_terms_in_order(connection, holding_all(end, _LOOKED_AT), [" ".join(end)])
    return spread(dict.fromkeys(found), size)


def confirmed(connection: Connection, query: Query, ids: Sequence[int], most: int) -> dict[int, ExactPlace]:
    """By `seq`, the first entries of these passages whose text holds what the query asks for."""
    found: dict[int, ExactPlace] = {}
    waiting = iter(ids)
    enough = 1 if query.phrases[0].text.islower() else 2  # capitals in a query are meant
    while sum(place.closeness >= enough for place in found.values()) < most and (
        some := list(islice(waiting, _READ_AT_ONCE))
    ):
        entries = index_writes.entries_at(connection, {passage >> PASSAGE_BITS for passage in some})
        texts = {seq: content[1].text for seq, entry in entries.items() if (content := read_entry(entry))}
        for passage in index_reads.passages_at(connection, some):
            seq = passage.id >> PASSAGE_BITS
            if seq not in found and (place := _place(query, passage, texts.get(seq, ""))):
                found[seq] = place
    return found


def _place(query: Query, passage: PassageRow, text: str) -> ExactPlace | None:
    phrases = query.phrases
    if not all(phrase.find(text) for phrase in phrases[1:]):
        return None
    phrase = phrases[0]
    # Without terms to go by, the passage only stands for its entry.
    reach = 2 * len(phrase.text) if phrase.terms else len(text)
    offset = max(passage.start - reach, 0)
    spans = [(offset + a, offset + b) for a, b in phrase.spans(text[offset : passage.stop + reach])]
    if not spans:
        return None
    same_case = [span for span in spans if " ".join(text[slice(*span)].split()) == phrase.text]
    first, last = (same_case or spans)[0]
    start, stop = passage.start, passage.stop
    if first < start or last > stop:
        margin = max(PASSAGE_LENGTH - (last - first), 0) // 2
        start, stop = max(first - margin, 0), last + margin
    return ExactPlace(passage.id, passage.kind, start, stop, 2 if same_case else 1)


def _with_terms_in_order(connection: Connection, ids: Collection[int], orders: Sequence[str]) -> list[int]:
    held = index_writes.terms_at(connection, ids) if ids else {}
    return sorted((key for key, terms in held.items() if any(o in terms for o in orders)), reverse=True)
