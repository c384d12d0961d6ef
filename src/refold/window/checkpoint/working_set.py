"""The passages of files that the agent is most likely to edit next."""

import re
from collections import defaultdict
from itertools import groupby

from refold.window.activity.steps import names_in
from refold.window.activity.tracker import Activity
from refold.window.checkpoint.excerpts import NEVER, Passage, files_seen, passages
from refold.window.checkpoint.habits import edits_what_it_reads
from refold.wire.size import tokens_in

_MOST_CHARACTERS = 600_000
_TALK_HORIZON = 20  # replies
_PLAN_HORIZON = 100
_ASKED = 0.1  # the weight of a mention eight replies ago
_WORD = re.compile(r"\w{6,}")


def working_set(activity: Activity, cut: int, budget: int, least_worth: float) -> str:
    """`least_worth` is the chance of being edited soon that a passage must have for each of its tokens."""
    steps, characters = [], 0
    for step in reversed(activity.steps):
        characters += len(step.result)
        if characters < _MOST_CHARACTERS or step.intent.changes:
            steps.append(step)
    talked_of, of_unedited = _talked_of(activity), edits_what_it_reads(activity.steps)
    rated = [
        (_worth(passage, activity.replies, talked_of) * (of_unedited if file.edited == NEVER else 1), passage)
        for file in files_seen(reversed(steps))
        for passage in passages(file)
        if passage.excerpt.step.position < cut
    ]
    chosen = []
    for worth, passage in sorted(rated, key=lambda pair: -pair[0]):
        budget -= tokens_in("\n".join(passage.lines)) + 4
        if worth < least_worth or budget < 0:
            break
        chosen.append(passage)
    return _render(chosen)


def _talked_of(activity: Activity) -> dict[str, float]:
    """The names in the request in hand and its plan, and in the latest remarks, searches and errors."""
    now = activity.replies
    mentions = [(_ASKED, said.names) for said in activity.words[-2:]]
    mentions += [
        (_ASKED, plan.input_names) for plan in list(activity.plans)[-1:] if now - plan.number < _PLAN_HORIZON
    ]
    recent = [
        (remark.number, remark.names) for remark in activity.remarks if now - remark.number < _TALK_HORIZON
    ]
    for step in activity.steps:
        if now - step.number < _TALK_HORIZON:
            recent.append((step.number, step.input_names + names_in("\n".join(step.outcome.why))))
    mentions += [(1 / (now - number + 2) / max(1, len(names) / 6), names) for number, names in recent]
    weights: dict[str, float] = defaultdict(float)
    for weight, names in mentions:
        for name in names:
            for part in {name, *names_in(name.replace(".", " "))} if "." in name else (name,):
                weights[part] += weight
    return dict(weights)


def _worth(passage: Passage, now: int, talked_of: dict[str, float]) -> float:
    """Recency does most of the work. The factors are rounded from a fit to recorded coding sessions."""
    text = "\n".join(passage.lines)
    seen = max(passage.excerpt.step.number, passage.written)
    talk = sum(talked_of[name] for name in sorted(talked_of.keys() & _WORD.findall(text)))
    chance: float = (
        0.0026
        * (now - seen + 3) ** -0.55
        * (now - passage.file.touched + 3) ** -0.1
        * (talk + 0.03) ** 0.4
        * (talked_of.get(passage.file.path.rpartition("/")[2], 0) / 0.05 + 1) ** 0.2
        * (len(text) + 20) ** 0.5
        * (1 if passage.written == NEVER else 2)
        * (0.5 if passage.excerpt.from_search else 1)
    )
    return chance / (tokens_in(text) + 3)


def _render(chosen: list[Passage]) -> str:
    chosen.sort(key=lambda each: (each.file.touched, each.file.path, each.place))
    lines = []
    for _, of_file in groupby(chosen, key=lambda each: id(each.file)):
        found = list(of_file)
        refs = " ".join(dict.fromkeys(each.excerpt.step.ref for each in found))
        lines.append(f"### {found[0].file.path} [{refs}]")
        for before, passage in zip([None, *found], found, strict=False):
            if before and passage.place != (before.place[0], before.place[1] + 1):
                lines.append("⋮")
            lines += passage.lines
    return "\n".join(lines)
