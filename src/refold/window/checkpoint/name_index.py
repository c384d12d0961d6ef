"""Names that the agent may need again and could not guess, by where it met them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

from refold.window.activity.files import normal, same_file
from refold.window.activity.names import names_in
from refold.window.activity.prose import clip
from refold.window.activity.steps import Step
from refold.window.checkpoint.call_lines import short_path
from refold.window.checkpoint.status import Scene
from refold.wire.size import tokens_in

_MOST_CHARACTERS = 700_000
_WORD = re.compile(r"[\w.-]{5,}", re.ASCII)
_TYPED = 4  # a name that the agent has typed is worth this many that it has only seen
_CALLS_PER_BORROWING = 20  # an agent that borrows less often gets less room
_SOON = 8  # replies; a meeting this long ago counts half


@dataclass(slots=True)
class _Name:
    origin: Step
    weight: float = 0.0
    typed: bool = False


def names_to_keep(scene: Scene) -> list[str]:
    """The more often and the more lately a name was met, and the shorter it is, the sooner it is kept."""
    names = _names(scene)
    shown = " ".join(set(_WORD.findall(scene.in_view)))
    groups: dict[str, list[str]] = defaultdict(list)
    room = scene.room * _borrowing(scene.activity.steps)
    for text in sorted(names, key=lambda text: -_worth(text, names[text])):
        if room <= 0:
            break
        if text not in shown:
            label = _label(names[text].origin)
            room -= (len(text) + 1) / 3 + (0 if label in groups else tokens_in(label) + 3)
            groups[label].append(text)
    lines = []
    for label, found in reversed(groups.items()):
        joined = " ".join(found)  # a name that is part of a longer one needs no place of its own
        lines.append(f"- {label}: {' '.join(sorted(text for text in found if joined.count(text) == 1))}")
    return lines


def _borrowing(steps: Sequence[Step]) -> float:
    """From 0 to 1: whether the agent is seen to type names that it met a while ago. It starts at 1."""
    last_met: dict[str, int] = {}
    borrowed = 0
    for step in steps:
        borrowed += any(step.number - last_met.get(name, step.number) > _SOON for name in step.input_names)
        last_met.update(dict.fromkeys(step.input_names + step.output_names, step.number))
    return min((borrowed + 1) * _CALLS_PER_BORROWING / (len(steps) + 1), 1)


def _worth(text: str, name: _Name) -> float:
    is_id = any(map(str.isdigit, text))  # most are never used, where most other names are
    return sqrt(name.weight) * (_TYPED if name.typed else 1) / (1 + is_id) / (len(text) + 1)


def _names(scene: Scene) -> dict[str, _Name]:
    activity, names = scene.activity, dict[str, _Name]()
    states = activity.files.states
    touched = {step.intent.path: step.number for step in activity.steps if step.intent.path}
    gone = [path for path, state in states.items() if state.fate in ("deleted", "moved")]
    removed: set[str] = set()
    characters = 0
    for step in reversed(activity.steps):
        path = normal(step.intent.path)
        characters += len(step.output)
        if characters > _MOST_CHARACTERS or (path and any(same_file(path, each) for each in gone)):
            continue
        if step.intent.changes and not step.outcome.failed:
            before = names_in("\n".join(change.old or "" for change in step.intent.changes))
            after = "\n".join(change.new for change in step.intent.changes)
            removed.update(text for text in before if text not in names and text not in after)
        # What it met in a file stays fresh while it goes on using that file.
        weight = (
            1
            / (activity.replies - step.number + _SOON)
            / (activity.replies - touched.get(step.intent.path, step.number) + _SOON)
        )
        for found, typed in ((step.input_names, True), (step.output_names, False)):
            for text in found:
                if name := names.get(text):
                    name.weight += weight
                    name.typed |= typed
                    if path and not name.origin.intent.path:  # a file says more than a command does
                        name.origin = step
                elif text not in removed:
                    names[text] = _Name(step, weight, typed)
    return names


def _label(step: Step) -> str:
    intent = step.intent
    if intent.path:
        return short_path(intent.path)
    if not intent.commands:
        return step.call.name
    first = intent.commands[0]
    return clip(" ".join([first.program, *(word for word in first.words[1:2] if word.isalpha())]), 30)
