"""Which records are about the same thing. Without a key that is a guess, so it retires none."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

from refold.memory import inputs, lookup
from refold.memory.recall import matching_records
from refold.memory.scopes import readable_scopes
from refold.memory.search import languages
from refold.memory.search.english import REPORTING_WORDS, TOPICS
from refold.memory.search.terms import spoken_in, terms, terms_of, word_terms, words_in
from refold.memory.service import Memory
from refold.store import records
from refold.store.records import Record, RecordFilter

_SIMILAR = 0.5  # coverage
_NEIGHBOURS = 3
_NEWEST_PER_TERM = 12
_CHARACTERS_READ = 300  # a record says what it is about at its start

_REPORTING = frozenset(terms_of(REPORTING_WORDS.split()))
_TOPICS = {name: frozenset(terms(words)) for name, words in TOPICS.items()}


class _Subject(NamedTuple):
    terms: frozenset[str]  # without the names and numbers, which are what changes
    topics: frozenset[str]
    every_term: frozenset[str]
    key: str | None

    def likeness(self, other: "_Subject") -> float:
        """0 unless they are on the same subject."""
        shared, least = len(self.terms & other.terms), min(len(self.terms), len(other.terms))
        if self.key and other.key:
            return 3.0 * (self.key == other.key)
        if self.topics.isdisjoint(other.topics) and not (shared and 2 * shared >= least):
            return 0.0
        return 1 + len(self.every_term & other.every_term) / len(self.every_term | other.every_term)

    @property
    def sought(self) -> set[str]:
        return set(self.terms).union(*(_TOPICS[name] for name in self.topics))


def neighbours(memory: Memory, record: Record) -> list[Record]:
    """Those that a new record may be replacing, the likeliest first."""
    only, subject = RecordFilter(inputs.KINDS, now=record.at), _subject(record)
    alike = matching_records(memory, record.scope, record.text, limit=_NEIGHBOURS + 1, only=only)
    close = [other for other, found in alike if found.coverage >= _SIMILAR]
    others = _sharing_terms(memory, record.scope, subject.sought, only)
    likeness = {other: subject.likeness(_subject(other)) for other in others}
    same = sorted(
        filter(likeness.__getitem__, others), key=lambda other: (likeness[other], other.seq), reverse=True
    )
    found = (other for other in dict.fromkeys([*close, *same]) if other.id != record.id)
    return [other for other in found if other.lineage != record.disputes][:_NEIGHBOURS]


def are_neighbours(one: Record, other: Record) -> bool:
    first, second = _subject(one), _subject(other)
    shared = len(first.every_term & second.every_term)
    return (
        bool(first.likeness(second)) or 2 * shared >= min(len(first.every_term), len(second.every_term)) > 0
    )


def overtakers(
    memory: Memory, scope: str, shown: Sequence[Record], only: RecordFilter
) -> dict[str, list[Record]]:
    """By id, what each record must not be shown without: its dispute, and newer ones on its subject.

    Of those, the one most like it and the newest are enough to show that it may no longer hold.
    """
    own = {record.id: _subject(record) for record in shown}
    others = _sharing_terms(memory, scope, set().union(*(subject.sought for subject in own.values())), only)
    by_term: defaultdict[str, list[int]] = defaultdict(list)
    theirs = list(map(_subject, others))
    for place, subject in enumerate(theirs):
        for term in subject.every_term:
            by_term[term].append(place)
    with memory.database.read() as connection:
        sides = lookup.other_sides(connection, shown, scope, only.now)
    found = {record.id: [sides[record.id]] if record.id in sides else [] for record in shown}
    for record in shown:
        subject = own[record.id]
        newer = [
            (likeness, others[place].order, others[place])
            for place in {place for term in subject.sought for place in by_term[term]}
            if others[place].order > record.order and (likeness := subject.likeness(theirs[place]))
        ]
        if newer:
            found[record.id] += [
                max(newer, key=lambda item: item[:2])[2],
                max(newer, key=lambda item: item[1])[2],
            ]
    return found


def overtaking(newest: Sequence[Record], held: Sequence[Record]) -> list[Record]:
    """Those of `newest` that dispute an older record which is held, or are on its subject."""
    subjects = [(record, _subject(record)) for record in held]
    return [
        record
        for record, subject in zip(newest, map(_subject, newest), strict=True)
        if any(
            record.disputes == old.lineage or (old.order < record.order and subject.likeness(theirs))
            for old, theirs in subjects
        )
    ]


def _sharing_terms(memory: Memory, scope: str, sought: Collection[str], only: RecordFilter) -> list[Record]:
    ids = memory.index.newest_records(sought, readable_scopes(scope), _NEWEST_PER_TERM, only)
    with memory.database.read() as connection:
        return lookup.seen_from(scope, records.with_ids(connection, ids).values())


def _subject(record: Record) -> _Subject:
    return _subject_of(record.text[:_CHARACTERS_READ], record.key)


@lru_cache(maxsize=2_000)
def _subject_of(text: str, key: str | None) -> _Subject:
    words = [*words_in(text), *words_in(key or "")]
    spoken = [name for name in spoken_in(words) if name != languages.UNKNOWN]
    common = languages.common_words(spoken)
    every: set[str] = set()
    plain: set[str] = set()
    for word in (word for word in words if word.lower() not in common):
        every.update(own := word_terms(word))
        if not (word[0].isdigit() or (word[0].isupper() and plain)):  # a name that comes first is the subject
            plain.update(term for term in own if term not in _REPORTING)
    topics = frozenset(name for name, topic in _TOPICS.items() if not topic.isdisjoint(every))
    return _Subject(frozenset(plain), topics, frozenset(every), key)
