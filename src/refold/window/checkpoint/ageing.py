"""Fitting a conversation into a budget, from its oldest end."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from refold.wire.size import tokens_in

FOR_EVER = 1e9


class Form(NamedTuple):
    """Something with twice the `patience` of another gets twice as old before it gives way."""

    text: str
    patience: float
    label: str = ""  # it goes before the text, which can be too long to copy


@dataclass(slots=True)
class Item:
    what: str  # in the plural, to say what was left out
    age: int  # in replies, from 1
    forms: Sequence[Form]  # the fullest first
    verb: str = ""  # neighbours with the same one share a line
    chosen: int = 0

    @property
    def text(self) -> str:
        return "".join(form.label + form.text for form in self.forms[self.chosen : self.chosen + 1])

    @property
    def stays(self) -> bool:
        return self.chosen < len(self.forms)


def tokens_of(items: Iterable[Item]) -> int:
    return sum(tokens_in(text) + 1 for item in items if (text := item.text))


def age_to_fit(items: Sequence[Item], budget: int) -> None:
    """Shorten and drop items, the one that has most outlived its patience first."""
    excess = tokens_of(items) - budget
    if excess <= 0:
        return
    due = [(item.age / form.patience, -rank, item) for item in items for rank, form in enumerate(item.forms)]
    for *_, item in sorted(due, key=lambda each: each[:2], reverse=True):
        excess -= tokens_of([item])
        item.chosen += 1
        excess += tokens_of([item])
        if excess <= 0:
            return


def left_out_line(items: Iterable[Item], *, can_recall: bool) -> str:
    counts = Counter(item.what for item in items if not item.stays and item.what)
    named = ", ".join(f"{count} {what}" for what, count in counts.items())
    where = "refold_recall finds them" if can_recall else "they are in the archive"
    return f"Left out for room, from the oldest on: {named}; {where}." if named else ""
