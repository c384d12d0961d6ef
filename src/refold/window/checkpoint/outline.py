"""Names that the agent may need again and could not guess, grouped by where they came from."""

import re
from collections import defaultdict
from dataclasses import dataclass
from operator import itemgetter

from refold.window.activity.prose import clip
from refold.window.activity.steps import Remark, Step, words_in
from refold.window.activity.tracker import Activity
from refold.window.checkpoint.habits import borrows_names
from refold.wire.size import tokens_in

_DIGIT = re.compile(r"\d")
_MOST_CHARACTERS = 700_000


@dataclass(slots=True)
class _Name:
    origin: Step | Remark
    heat: float = 0.0
    used: bool = False  # the agent has typed it
    file_heat: float = 0.0
    in_file: bool = False  # its origin is a file, which says more than a command does


def outline(activity: Activity, cut: int, in_view: str, budget: int, least_worth: float) -> str:
    """`least_worth` is the chance of being needed soon that a name must have for each of its tokens."""
    in_view, least_worth = words_in(in_view), least_worth / borrows_names(activity.steps)
    worthy = [
        (worth, text, name)
        for text, name in _names(activity).items()
        if name.origin.position < cut and (worth := _worth(text, name)) >= least_worth
    ]
    groups: dict[str, list[str]] = defaultdict(list)
    origins: dict[str, Step | Remark] = {}
    labels: dict[int, str] = {}
    for _, text, name in sorted(worthy, key=itemgetter(0), reverse=True):
        if budget <= 0:
            break
        if text in in_view:
            continue
        label = labels.get(id(name.origin)) or labels.setdefault(id(name.origin), _label(name.origin))
        if label not in origins:
            budget -= tokens_in(label) + 5
        if label not in origins or origins[label].position < name.origin.position:
            origins[label] = name.origin
        groups[label].append(text)
        budget -= tokens_in(text)
    everything = " ".join(text for names in groups.values() for text in names)
    lines = []
    for label in sorted(groups, key=lambda label: (origins[label].position, label)):
        # A name that is part of a longer one needs no place of its own.
        names = [text for text in sorted(groups[label]) if text not in label and everything.count(text) == 1]
        if names or any(text in label for text in groups[label]):
            lines.append(f"- {label} [{origins[label].ref}]: {' '.join(names)}".removesuffix(": "))
    return "\n".join(lines)


def _names(activity: Activity) -> dict[str, _Name]:
    now, names = activity.replies, dict[str, _Name]()
    edited = {step.file_name: step.number for step in activity.steps if step.intent.kind == "edit"}
    characters = 0
    for step in reversed(activity.steps):
        characters += len(step.result)
        heat = 1 / (now - step.number + 4)
        file_heat = 1 / (now - edited.get(step.file_name, -1_000) + 4)
        in_file = bool(step.intent.path)
        shown = step.output_names if characters < _MOST_CHARACTERS else ()
        for used, found in ((True, step.input_names), (False, shown)):
            for text in found:
                name = names.get(text) or names.setdefault(text, _Name(step))
                name.heat += heat
                name.used |= used
                if file_heat > name.file_heat:
                    name.file_heat = file_heat
                if in_file and not name.in_file:
                    name.origin, name.in_file = step, True
    for remark in reversed(activity.remarks):
        for text in remark.names:
            names.setdefault(text, _Name(remark)).heat += 1 / (now - remark.number + 4)
    return names


def _worth(text: str, name: _Name) -> float:
    """The factors are rounded from a fit to recorded coding sessions."""
    chance: float = 0.2 * name.heat * (name.file_heat + 0.003) ** 0.2 * (2 if name.used else 1)
    return chance * (0.35 if _DIGIT.search(text) else 1) * 3 / (len(text) + 1)


def _label(origin: Step | Remark) -> str:
    if isinstance(origin, Remark):
        return "the conversation"
    if origin.intent.path:
        return "/".join(origin.intent.path.split("/")[-2:])
    if origin.intent.is_command or origin.call is None:
        command = re.sub(r"^(?:cd \S+ *(?:&&|;|\n) *|env |\w+=\S+ )+", "", origin.intent.headline[:300])
        return clip(" ".join(re.findall(r"^[\w./-]+(?: [a-z]+(?= |$))?", command)), 30) or "output"
    return origin.call.name
