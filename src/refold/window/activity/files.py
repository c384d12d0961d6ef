"""What last happened to each file that the agent has changed."""

import posixpath
from fnmatch import fnmatchcase
from typing import NamedTuple

from refold.window.activity.edits import Change
from refold.window.activity.effects import Fate, FileEvent
from refold.window.activity.steps import Step

_MOST_FILES = 500
_MOST_UNDOABLE = 20


def normal(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/")) if path else ""


def same_file(one: str, other: str) -> bool:
    """One tool gives a path from the root, and another from the working folder."""
    return one == other or one.endswith(f"/{other}") or other.endswith(f"/{one}")


def reaches(target: str, path: str) -> bool:
    """Whether what is done to `target`, a file, a folder or a pattern, may be done to the file at `path`."""
    if target in ("", ".") or same_file(target, path) or f"/{target.strip('/')}/" in f"/{path}":
        return True
    if set("*?[") & set(target) and target.count("*") <= 3:
        return fnmatchcase(path, target) or fnmatchcase(path, f"*/{target}")
    # A folder given from the root can hold a file that is known only from the working folder.
    return (
        target[0] == "/" and path[0] != "/" and "/" in path and target.endswith("/" + posixpath.dirname(path))
    )


class FileState(NamedTuple):
    fate: Fate
    step: Step
    to: str = ""  # where it was moved
    edits: tuple[int | None, ...] = ()  # a hash of what would undo each, or None where nothing is known to
    before_stash: "FileState | None" = None
    may_be_new: bool = False


class FileHistory:
    def __init__(self) -> None:
        self.states: dict[str, FileState] = {}  # the latest last
        self.last_change: Step | None = None
        self.last_possible_change: Step | None = None

    def read(self, step: Step) -> None:
        # A tool that fails has changed nothing, but a script may have got part of the way.
        if step.outcome.rejected or (step.outcome.failed and not step.intent.is_command):
            return
        for event in step.intent.events:
            event = FileEvent(event.fate, normal(event.path), normal(event.to))
            self.last_possible_change = step
            if event.fate == "touched":
                continue
            if step.outcome.failed and step.intent.commands[-1:] and not step.intent.checks:
                self._mark(FileEvent("touched", event.path), step)
                continue
            self.last_change = step
            if event.fate in ("created", "written", "changed") and "*" not in event.path:
                self._write(event, step)
            else:
                self._mark(event, step)

    def _write(self, event: FileEvent, step: Step) -> None:
        path = self._known_as(event.path)
        before = self.states.get(path)
        is_new = event.fate == "written" and "creat" in step.output[:60].lower()
        fate: Fate = "created" if is_new else event.fate
        edits = list(before.edits) if before else []
        own = [change for change in step.intent.changes if normal(change.path) == event.path]
        for change in own or [Change(path, None, "")]:
            if edits and change.old and edits[-1] == hash((change.old, change.new)):
                edits.pop()
            else:
                edits.append(hash((change.new, change.old)) if change.old else None)
        may_be_new = fate != "changed" or bool(before and before.may_be_new)
        if before and before.fate == "created" and fate == "changed":
            fate = "created"
        undoable = tuple(edits) if len(edits) <= _MOST_UNDOABLE else (None,)
        self._set(path, FileState(fate if edits else "reverted", step, edits=undoable, may_be_new=may_be_new))

    def _mark(self, event: FileEvent, step: Step) -> None:
        reached = [path for path in self.states if reaches(event.path, path)]
        names_a_file = "." in posixpath.basename(event.path)[1:] and "*" not in event.path
        if not reached and names_a_file and event.fate != "touched":
            reached = [event.path]
        # A bare name that fits several files was meant for one of them.
        is_ambiguous = sum(same_file(event.path, path) for path in reached) > 1 and event.path not in reached
        for path in [event.path] if names_a_file and event.path in reached else reached:
            before = self.states.get(path)
            if after := _after(event._replace(fate="touched") if is_ambiguous else event, path, before, step):
                self._set(path, after)
                if after.fate == "moved":
                    self._set(after.to, FileState("written", step, edits=(None,), may_be_new=True))

    def _known_as(self, path: str) -> str:
        alike = [] if path in self.states else [known for known in self.states if same_file(known, path)]
        return alike[0] if len(alike) == 1 and "/" in (alike[0][0], path[0]) else path

    def _set(self, path: str, state: FileState) -> None:
        self.states.pop(path, None)
        self.states[path] = state
        if len(self.states) > _MOST_FILES:
            del self.states[next(iter(self.states))]


def _after(event: FileEvent, path: str, before: FileState | None, step: Step) -> FileState | None:
    """None if the event leaves the file as it was."""
    is_named = same_file(event.path, path)
    if event.fate == "unstashed":
        return before.before_stash if before else None
    if before and not is_named:
        if event.fate in ("deleted", "moved") and before.fate in ("deleted", "moved"):
            return None
        # Git leaves a file alone that it does not track, and whether it does is not known.
        if event.fate in ("reverted", "stashed") and (before.may_be_new or before.fate == "moved"):
            return FileState(
                "touched", step, before_stash=before if event.fate == "stashed" else None, may_be_new=True
            )
    if event.fate == "moved":
        into_folder = "." not in posixpath.basename(event.to)
        rest = posixpath.basename(path) if is_named else path.rpartition(event.path + "/")[2]
        return FileState("moved", step, f"{event.to}/{rest}" if into_folder else event.to)
    return FileState(event.fate, step, before_stash=before if event.fate == "stashed" else None)
