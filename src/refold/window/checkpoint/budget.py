"""Sharing a bounded budget among the sections of a checkpoint."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from refold.window.activity.prose import skeleton
from refold.wire.size import tokens_in


@dataclass
class Item:
    position: int
    text: str
    rank: tuple[float, ...] = ()  # the highest is kept first
    fuller: str = ""  # replaces `text` if there is room to spare
    source: object = None


@dataclass
class Section:
    share: float  # of the budget, which no other section can take from it
    items: Sequence[Item]
    takes_spare: bool = True
    kept: list[Item] = field(default_factory=list)

    @property
    def left_out(self) -> int:
        return len(self.items) - len(self.kept)


def allot(sections: Sequence[Section], budget: int) -> bool:
    """Fill each section's share, then give what is left in order of claim. True if everything fits whole."""
    waiting = [
        sorted(section.items, key=lambda item: (*item.rank, item.position))[::-1] for section in sections
    ]
    spare = budget
    for index, section in enumerate(sections):
        waiting[index], used = _take(section, waiting[index], int(section.share * budget))
        spare -= used
    for index, section in enumerate(sections):
        if section.takes_spare:
            spare -= _take(section, waiting[index], spare)[1]
    whole = not any(section.left_out for section in sections)
    for section in sections:
        for item in (item for item in section.kept if item.fuller):
            extra = tokens_in(item.fuller) - tokens_in(item.text)
            if extra <= spare:
                item.text, spare = item.fuller, spare - extra
            else:
                whole = False
        kept = set(map(id, section.kept))  # the texts of one message share a position, and keep their order
        in_order = (item for item in section.items if id(item) in kept)
        section.kept = sorted(in_order, key=lambda item: item.position)
    return whole


def _take(section: Section, items: Iterable[Item], room: int) -> tuple[list[Item], int]:
    passed_over, used = [], 0
    for item in items:
        tokens = tokens_in(item.text) + 1
        if used + tokens <= room:
            section.kept.append(item)
            used += tokens
        else:
            passed_over.append(item)
    return passed_over, used


def rarity(texts: Sequence[str], most_alike: int = 2) -> list[bool]:
    """For each text, whether it is unlike most others. Routine must not push out what was said once."""
    skeletons = [skeleton(text) for text in texts]
    counts = Counter(skeletons)
    return [counts[each] <= most_alike for each in skeletons]
