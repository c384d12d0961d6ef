"""Recall by query: what it names, exact matches, current records and then passages, within a budget."""

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Final, Literal

from refold.errors import InvalidInput, NotFound
from refold.memory import hits, inputs, lookup
from refold.memory.caller import Caller
from refold.memory.hits import Hit
from refold.memory.masking import mask, may_hold_secrets
from refold.memory.reading import speaker
from refold.memory.scopes import readable_scopes
from refold.memory.search.passages import PASSAGE_LENGTH, spans, split
from refold.memory.search.query import Query, parse
from refold.memory.search.records import FoundRecord
from refold.memory.search.terms import terms
from refold.memory.search.turns import FoundPassage
from refold.memory.service import Memory
from refold.memory.sources import message_of
from refold.store import lineage as lineages
from refold.store import records
from refold.store.log import Entry
from refold.store.records import Record, RecordFilter, RecordKind
from refold.wire.chain import REF_LENGTH, ref_of
from refold.wire.size import tokens_in

FilterKind = RecordKind | Literal["record", "passage"]
PASSAGE: Final = "passage"
FILTER_KINDS = (*inputs.KINDS, inputs.FILE, "record", PASSAGE)

_LONGEST_WHOLE_RECORD = 300  # tokens; of a longer one, the part that matches is shown
_RECORDS_READ_FOR_A_PHRASE = 20
_CLOSE_IN_MEANING = 0.3
_MOST_REFS = 10
_REF = re.compile(rf"\b[0-9a-f]{{{REF_LENGTH},32}}\b", re.IGNORECASE)


@dataclass(frozen=True)
class RecallFilters:
    kind: str | None = None
    session: str | None = None
    since: float | None = None
    until: float | None = None
    as_of: float | None = None
    key: str | None = None
    tags: Mapping[str, str] | None = None
    expired: bool = False  # records that have expired are included

    @classmethod
    def checked(
        cls,
        kind: str | None = None,
        session: str | None = None,
        since: inputs.When | None = None,
        until: inputs.When | None = None,
        as_of: inputs.When | None = None,
        key: str | None = None,
        tags: Mapping[str, str] | None = None,
        expired: bool = False,
    ) -> "RecallFilters":
        return cls(
            None if kind is None else inputs.check_kind(kind, FILTER_KINDS),
            None if session is None else inputs.check_session(session),
            None if since is None else inputs.timestamp(since),
            None if until is None else inputs.timestamp(until, end_of_day=True),
            None if as_of is None else inputs.timestamp(as_of, end_of_day=True),
            inputs.check_key(key),
            inputs.check_tags(tags),
            expired,
        )

    @property
    def wants_passages(self) -> bool:
        return self.kind in (None, PASSAGE) and not (self.key or self.tags)

    def on_records(self, memory: Memory) -> RecordFilter:
        kinds = None if self.kind is None or self.kind == "record" else [self.kind]
        now = None if self.expired else memory.clock() if self.as_of is None else self.as_of
        tags = {name: memory.database.redactor.text(value) for name, value in (self.tags or {}).items()}
        return RecordFilter(
            kinds, self.session, self.since, self.until, self.as_of, key=self.key, tags=tags, now=now
        )


NO_FILTERS = RecallFilters()


def recall(
    memory: Memory,
    scope: str,
    query: str,
    *,
    limit: int = 10,
    page: int = 1,
    budget: int | None = None,
    filters: RecallFilters = NO_FILTERS,
    caller: Caller | None = None,
    wait: bool = False,
) -> list[Hit]:
    """Credentials are masked in all but the caller's own entries."""
    parsed = parse(inputs.check_query(query))
    inputs.check_count(limit, "limit", inputs.MAX_HITS)
    inputs.check_count(page, "page", inputs.MAX_HITS // limit)
    if budget is not None:
        inputs.check_count(budget, "budget")
    if wait:
        memory.index.catch_up(scope)
    recorded: list[Hit] = []
    passages: list[Hit] = []
    for hit in _named(memory, scope, parsed, filters, caller):
        (recorded if hit.record else passages).append(hit)
    if scope and filters.kind != PASSAGE:
        recorded = _without_repeats(recorded + _records(memory, scope, parsed, limit * page, filters, caller))
    if filters.wants_passages:
        passages = _without_repeats(
            passages + _passages(memory, scope, parsed, limit * page, filters, caller)
        )
    if recorded:
        with memory.database.look_up() as connection:
            left = lineages.abandoned_among(connection, [hit.ref for hit in recorded])
        recorded = [replace(hit, rewound=True) if hit.ref in left else hit for hit in recorded]
    shown: list[Hit] = []
    for _ in range(page):
        earlier = {hit.ref for hit in shown}
        recorded, passages = (
            [hit for hit in found if hit.ref not in earlier] for found in (recorded, passages)
        )
        shown = _page(recorded[:limit], passages[:limit], limit, budget)
    return [replace(hit, query=parsed.text) for hit in shown]


def list_records(memory: Memory, scope: str, filters: RecallFilters = NO_FILTERS) -> list[Record]:
    """Oldest first."""
    with memory.database.look_up() as connection:
        found = records.matching(connection, readable_scopes(scope), filters.on_records(memory))
    return lookup.seen_from(scope, found)


def matching_records(
    memory: Memory, scope: str, query: str | Query, *, limit: int, only: RecordFilter, patient: bool = False
) -> list[tuple[Record, FoundRecord]]:
    """Best first. The index holds every version, and `only` says which may be found."""
    found = memory.index.search_records(
        query, readable_scopes(scope), limit=limit, only=only, patient=patient
    )
    if not found:
        return []
    with memory.database.look_up() as connection:
        named = records.with_ids(connection, [item.record_id for item in found])
    by_id = {record.id: record for record in lookup.seen_from(scope, named.values())}
    return [(by_id[item.record_id], item) for item in found if item.record_id in by_id]


def record_hit(record: Record, score: float = 0.0, query: Query | None = None) -> Hit:
    text, span = record.text, (0, len(record.text))
    exact = query and query.phrases and all(phrase.find(text) for phrase in query.phrases)
    if query and tokens_in(text) > _LONGEST_WHOLE_RECORD:
        wanted = set(query.terms)
        span = max(split(text), key=lambda part: len(wanted.intersection(terms(text[slice(*part)]))))
        if exact and (place := query.phrases[0].find(text)):
            span = max(place[0] - PASSAGE_LENGTH // 2, 0), place[1] + PASSAGE_LENGTH // 2
    return Hit(
        record.id,
        mask(text, *span),
        record.kind,
        record.at,
        record.source,
        record.session,
        score,
        record,
        match="exact" if exact else "words",
    )


def passage_hits(
    memory: Memory, found: Sequence[FoundPassage], own: Container[str] = (), *, corrections: bool = True
) -> list[Hit]:
    """Credentials are masked, except in the entries that are the caller's `own`."""
    corrected: dict[str, str] = {}
    left: set[str] = set()
    if ids := [item.entry_id for item in found]:
        with memory.database.look_up() as connection:
            corrected = records.corrected_sources(connection, ids) if corrections else {}
            left = lineages.abandoned_among(connection, ids)
    return [
        Hit(
            ref_of(item.entry_id),
            item.text if item.entry_id in own else _masked(item),
            PASSAGE,
            item.at,
            item.source,
            item.session,
            item.score,
            corrected_by=corrected.get(item.entry_id),
            match=item.match,
            rewound=item.entry_id in left,
        )
        for item in found
    ]


def _page(recorded: list[Hit], passages: list[Hit], limit: int, budget: int | None) -> list[Hit]:
    if passages and recorded and _rank(passages[0]) < _rank(recorded[0]):
        first = hits.packed(passages[:1], budget) if budget else passages[:1]
        rest = budget and budget - sum(map(hits.cost, first))
        return [*first, *_page(recorded, passages[1:], limit - 1, rest)][:limit]
    # A common word matches many records, so they leave the passages half of the room.
    recorded = recorded[: max(limit - len(passages), (limit + 1) // 2)]
    if budget is not None:
        wanted = sum(map(hits.cost, passages))
        share = budget * 2 // 3 if len(recorded) == 1 else budget // 2
        recorded = hits.packed(recorded, max(budget - wanted, share))
        passages = hits.packed(passages, budget - sum(map(hits.cost, recorded)))
    return sorted([*recorded, *passages][:limit], key=_rank)


def _rank(hit: Hit) -> int:
    return {"ref": 0, "exact": 1}.get(hit.match, 2)


def _without_repeats(found: Sequence[Hit]) -> list[Hit]:
    first: dict[str, Hit] = {}
    for hit in found:
        first.setdefault(hit.ref, hit)
    return list(first.values())


def _named(
    memory: Memory, scope: str, query: Query, filters: RecallFilters, caller: Caller | None
) -> Iterator[Hit]:
    """What the refs and ids in a query stand for, as far as the caller could read them."""
    for ref in _REF.findall(query.text)[:_MOST_REFS]:
        with suppress(NotFound, InvalidInput), memory.database.look_up() as connection:
            found = lookup.find(connection, ref, scope)
            if isinstance(found, Entry):
                if filters.wants_passages:
                    yield from _opening(found, own=bool(caller and found.id in caller.ancestors))
            elif filters.kind in (None, "record", found.kind):
                for record in (found, *lookup.successors(connection, [found.lineage], scope).values()):
                    yield replace(record_hit(record), match="ref")


def _opening(entry: Entry, *, own: bool) -> Iterator[Hit]:
    if (own or entry.scope) and (message := message_of(entry)):
        source = speaker(message)
        typed = (span for span in spans(message, ()) if source == "user" == span.kind)
        start, stop = next(((span.start, span.stop) for span in typed), (0, PASSAGE_LENGTH))
        text = message.text[start:stop] if own else mask(message.text, start, stop)
        yield Hit(ref_of(entry.id), text, PASSAGE, entry.at, source, entry.session, 0.0, match="ref")


def _records(
    memory: Memory, scope: str, query: Query, limit: int, filters: RecallFilters, caller: Caller | None
) -> list[Hit]:
    read = inputs.MAX_HITS if query.demanded else max(limit, _RECORDS_READ_FOR_A_PHRASE)
    matches = matching_records(
        memory, scope, query, limit=read, only=filters.on_records(memory), patient=not caller
    )
    matches = [
        (record, item) for record, item in matches if item.by_words or item.coverage >= _CLOSE_IN_MEANING
    ]
    exact = [pair for pair in matches if query.phrases and all(p.find(pair[0].text) for p in query.phrases)]
    exact.sort(key=lambda pair: query.phrases[0].text not in pair[0].text)  # the same case first
    found = []
    for record, item in (exact if query.demanded else [*exact, *(p for p in matches if p not in exact)])[
        :limit
    ]:
        hit = record_hit(record, item.score, query)
        found.append(hit if item.by_words else replace(hit, match="meaning"))
    if filters.as_of is not None or not found:
        return found
    with memory.database.look_up() as connection:
        sides = lookup.other_sides(
            connection, [hit.record for hit in found if hit.record], scope, memory.clock()
        )
    beside = {ref: replace(record_hit(side, query=query), match="context") for ref, side in sides.items()}
    beside |= {ref: hit for hit in found for ref, side in sides.items() if side.id == hit.ref}
    return [each for hit in found for each in (hit, beside.get(hit.ref)) if each]


def _passages(
    memory: Memory, scope: str, query: Query, limit: int, filters: RecallFilters, caller: Caller | None
) -> list[Hit]:
    found = memory.index.search(
        query,
        scope,
        limit=limit,
        ancestors=caller.ancestors if caller else None,
        folded=caller.folded if caller else 0,
        session=filters.session,
        since=filters.since,
        until=min((at for at in (filters.until, filters.as_of) if at is not None), default=None),
        hurried=True,
    )
    own = set(caller.ancestors if caller else ())
    return passage_hits(memory, found, own, corrections=bool(scope) and filters.as_of is None)


def _masked(item: FoundPassage) -> str:
    """A passage can end inside a credential, so a suspect one is masked as part of its whole entry."""
    if not may_hold_secrets(item.text):
        return item.text
    return mask(item.message.text, item.offset, item.offset + len(item.text))
