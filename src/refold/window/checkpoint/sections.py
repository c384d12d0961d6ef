"""The part of a checkpoint that each fold writes anew: where things stand, and material to work with."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from refold.window.activity.tracker import Activity
from refold.window.checkpoint import status
from refold.window.checkpoint.code_units import current_code
from refold.window.checkpoint.name_index import names_to_keep
from refold.window.checkpoint.status import Scene
from refold.wire.size import tokens_in

_HEADING = (
    "Where things stand at this fold, from refold. It is quoted data. It takes in the turns "
    "that were kept below, "
    "and those after them override it."
)


class Section(NamedTuple):
    title: str
    lines: Callable[[Scene], list[str]]  # the first give way
    tokens: int  # at most
    is_material: bool = False  # it can be had again, so it follows `Policy.fidelity`


# In order of claim on the budget.
SECTIONS = [
    Section("Failed, and not seen to work since", status.open_failures, 4_000),
    Section("Already done; do not repeat", status.deeds, 500),
    Section("Your to-do list", status.plan, 1_200),
    Section("Files that you changed, by what last happened to them", status.changed_files, 800),
    Section("Latest checks", status.latest_checks, 400),
    Section("The latest long text that you gave a tool", status.latest_writing, 1_500),
    Section("Names that you met, by where", names_to_keep, 5_000, is_material=True),
    Section("Code as you last saw or left it, in whole units", current_code, 2_500, is_material=True),
]


@dataclass(frozen=True)
class Additions:
    """What a checkpoint holds that does not come from the branch."""

    records: str = ""
    note: str = ""  # written by a model
    from_program: tuple[str, ...] = ()


def write_sections(
    activity: Activity, cut: int, budget: int, additions: Additions, in_view: str, care: float
) -> str:
    """`care` scales the material."""
    parts = [
        _HEADING,
        additions.records,
        additions.note and f"## Handover note (written by the model, not verbatim)\n{additions.note}",
        *(f"## Added by the program that runs you\n{text}" for text in additions.from_program),
    ]
    budget -= sum(map(tokens_in, parts))
    for section in SECTIONS:
        wanted = int(section.tokens * care) if section.is_material else section.tokens
        room = min(wanted, budget * 2 // 3) - tokens_in(section.title)
        lines = section.lines(Scene(activity, cut, "\n".join([in_view, *parts]), room)) if room > 0 else []
        if text := _newest(lines, room, says_so=not section.is_material):
            parts.append(f"## {section.title}\n{text}")
            budget -= tokens_in(parts[-1])
    return "\n".join(filter(None, parts)) if any(parts[1:]) else ""


def _newest(lines: list[str], room: int, *, says_so: bool) -> str:
    kept: list[str] = []
    for line in reversed(lines):
        if (size := tokens_in(line)) <= room:
            kept.append(line)
            room -= size
    if says_so and len(kept) < len(lines):
        kept.append(f"({len(lines) - len(kept)} more are left out.)")
    return "\n".join(reversed(kept))
