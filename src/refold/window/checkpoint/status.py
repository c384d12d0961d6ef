"""Where things stand. Each function gives the lines of one section, the newest last."""

import posixpath
import re
from dataclasses import dataclass
from itertools import groupby

from refold.window.activity.calls import strings_in
from refold.window.activity.files import FileState
from refold.window.activity.prose import abridged, clip
from refold.window.activity.steps import Step
from refold.window.activity.tracker import Activity
from refold.window.checkpoint.call_lines import call_text, failure_text, place_of, result_text

_FINISHED = ("completed", "done", "deleted", "cancelled")
_LONG_NOTE = 500  # characters
_FATES = {
    "written": "written whole",
    "touched": "may have changed",
    "reverted": "reverted (latest edits undone)",
    "unstashed": "changed",
}


@dataclass(frozen=True)
class Scene:
    """What a section is written from. The activity takes in the recent turns, so that nothing is stale."""

    activity: Activity
    cut: int
    in_view: str  # the rest of the window
    room: int  # tokens that the section may take

    @property
    def steps(self) -> list[Step]:
        return [event for event in self.activity.events if isinstance(event, Step)]


def open_failures(scene: Scene) -> list[str]:
    lines = []
    for failure in scene.activity.failures.open.values():
        step, times = failure.step, f" (×{failure.times})" * (failure.times > 1)
        if failure.tests != step.outcome.failed_tests:  # its cause may be that of a test which has moved on
            names = clip(", ".join(sorted(failure.tests)), 600)
            lines.append(f"- [{step.ref}] {call_text(step, 160)} → failed, and not run again since: {names}")
            continue
        whole = failure_text(step, 6_000)
        is_told = step.position >= scene.cut or whole in scene.in_view
        lines.append(f"- [{step.ref}] {failure_text(step, 160) if is_told else whole}{times}")
    return lines


def latest_checks(scene: Scene) -> list[str]:
    files, lines = scene.activity.files, []
    runs = sorted(
        set(scene.activity.failures.latest_checks.values()), key=lambda step: (step.position, step.ref)
    )
    for step in runs[-4:]:
        if files.last_change and files.last_change.position > step.position:
            since = "files were changed after it"
        elif files.last_possible_change and files.last_possible_change.position > step.position:
            since = "a later command may have changed files"
        else:
            since = "no edit since"
        result = "failed" if step.outcome.failed else result_text(step)
        is_overtaken = step.outcome.failed and all(
            each.step is not step for each in scene.activity.failures.open.values()
        )
        since = "what failed in it was run again later" if is_overtaken else since
        lines.append(f"- [{step.ref}] {call_text(step, 100)} → {result} ({since})")
    return lines


def changed_files(scene: Scene) -> list[str]:
    states = scene.activity.files.states

    def place(pair: tuple[str, FileState]) -> tuple[str, str]:
        path, state = pair
        fate = f"moved to {_last_place(states, state.to)}" if state.to else _FATES.get(state.fate, state.fate)
        return fate, posixpath.dirname(path)

    groups = [(key, list(found)) for key, found in groupby(sorted(states.items(), key=place), place)]
    groups.sort(key=lambda group: max(state.step.position for _, state in group[1]))
    return [
        clip(f"- {fate}: {_listed(folder, [path for path, _ in found])}", 1_500)
        for (fate, folder), found in groups
    ]


def _last_place(states: dict[str, FileState], path: str) -> str:
    passed = set()  # files can swap places
    while path in states and states[path].to and path not in passed:
        passed.add(path)
        path = states[path].to
    return path


def _listed(folder: str, paths: list[str]) -> str:
    names = ", ".join(map(posixpath.basename, paths))
    return paths[0] if len(paths) == 1 else posixpath.join(folder, f"{{{names}}}")


def deeds(scene: Scene) -> list[str]:
    done = (
        step
        for step in scene.steps
        if step.intent.acts and not (step.outcome.failed or step.outcome.running_as)
    )
    standing: list[Step] = []
    for step in (step for step in done if step.intent.is_command or not step.intent.events):
        if any("--amend" in command.words for command in step.intent.commands):
            amended = next((each for each in reversed(standing) if _commits(each)), None)
            standing = [each for each in standing if each is not amended or len(each.outcome.receipts) > 1]
        standing.append(step)
    return [f"- [{step.ref}] {_deed(step)}" for step in standing[-200:]]


def _commits(step: Step) -> bool:
    return any(command.words[:2] == ("git", "commit") for command in step.intent.commands)


def _deed(step: Step) -> str:
    if step.outcome.receipts:
        return result_text(step) + place_of(step)
    is_bulky = step.intent.is_command and len(step.output) > _LONG_NOTE
    return call_text(step, 120) + ("" if is_bulky else f" → {clip(result_text(step), 100)}")


def plan(scene: Scene) -> list[str]:
    steps = [step for step in scene.steps if step.intent.kind in ("plan", "task") and not step.outcome.failed]
    lists = [step for step in steps if step.intent.kind == "plan"]
    entries = [
        (
            str(entry["status"]),
            next(strings_in([text for key, text in entry.items() if key not in ("status", "id")]), ""),
        )
        for step in lists[-1:]
        for value in step.call.input.values()
        if isinstance(value, list)
        for entry in value
        if isinstance(entry, dict) and "status" in entry
    ]
    entries += _tasks([step for step in steps if step.intent.kind == "task"])
    if all(status in _FINISHED for status, _ in entries):
        return []
    return [f"- ({status}) {clip(text, 80 if status in _FINISHED else 300)}" for status, text in entries]


def _tasks(steps: list[Step]) -> list[tuple[str, str]]:
    """For to-do lists that are kept one call at a time."""
    tasks: dict[str, dict[str, object]] = {}
    for step in steps:
        given = next((value for key, value in step.call.input.items() if key.lower().endswith("id")), None)
        made = re.search(r"\d+", step.output)
        key = str(given or (made[0] if made else step.ref))
        tasks[key] = {**(tasks.get(key, {}) if given else {}), **step.call.input}
    return [
        (status, f"#{key} {title}" + (f": {task['description']}" if task.get("description") else ""))
        for key, task in tasks.items()
        if (title := task.get("subject") or task.get("title"))
        and (status := str(task.get("status") or "open")) not in _FINISHED
    ]


def latest_writing(scene: Scene) -> list[str]:
    """An agent whose work is not in files keeps its notes in the input of a call."""
    if scene.activity.works_on_files:
        return []
    for step in reversed(scene.activity.steps):
        text = max(strings_in(step.call.input), key=len, default="")
        if len(text) > _LONG_NOTE and step.intent.kind in ("other", "deed") and not step.outcome.failed:
            return [f"[{step.ref}] {step.call.name}: {abridged(text, 2 * scene.room)}"] * (
                step.position < scene.cut
            )
    return []
