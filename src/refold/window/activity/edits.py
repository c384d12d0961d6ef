"""The changes that a call makes to files, in any agent's form: replacements, whole texts and patches."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from refold.window.activity.effects import FileEvent

_OLD_KEY = re.compile(r"old_?(?:str|string|text|content|code)?|search|find", re.IGNORECASE)
_NEW_KEY = re.compile(r"new_?(?:str|string|text|content|code|source)?|replace(?:ment)?", re.IGNORECASE)
_CONTENT_KEY = re.compile(r"contents?|file_?text|text|code", re.IGNORECASE)
_PATCH_FILE = re.compile(r"^(?:\*\*\* (Update|Add|Delete) File: |--- (\S++).*\n\+\+\+ )(\S[^\t\n]*+).*", re.M)
_MOVED = re.compile(r"\n\*\*\* Move to: (.+)")


class Change(NamedTuple):
    """`old` is None where the whole file is written, and empty where the place of `new` is not known."""

    path: str
    old: str | None
    new: str
    everywhere: bool = False


def changes_in(fields: dict[str, Any], path: str, *, appends: bool) -> Iterator[Change]:
    nested = [item for value in fields.values() if isinstance(value, list) for item in value]
    for edit in (fields, *(item for item in nested if isinstance(item, dict))):
        if (new := _value(edit, _NEW_KEY)) is not None:
            everywhere = bool(edit.get("replace_all") or edit.get("replaceAll"))
            yield Change(path, _value(edit, _OLD_KEY) or "", new, everywhere)
    if (content := _value(fields, _CONTENT_KEY)) is not None:
        yield Change(path, "" if appends else None, content)


def read_patch(patch: str) -> tuple[list[Change], list[FileEvent]]:
    changes, events = [], []
    _, *files = _PATCH_FILE.split(patch)
    for verb, before, path, body in zip(files[::4], files[1::4], files[2::4], files[3::4], strict=True):
        path = path.strip() if verb else path.removeprefix("b/")
        if verb == "Delete" or path == "/dev/null":
            events.append(FileEvent("deleted", path if verb else before.removeprefix("a/")))
            continue
        is_new = verb == "Add" or before == "/dev/null"
        events.append(FileEvent("created" if is_new else "changed", path))
        for hunk in re.split(r"^@@.*$", body, flags=re.MULTILINE):
            lines = [line or " " for line in hunk.strip("\n").split("\n") if line[:1] in ("", " ", "+", "-")]
            if hunk.strip() and lines:
                old = None if is_new else "\n".join(line[1:] for line in lines if line[0] != "+")
                changes.append(Change(path, old, "\n".join(line[1:] for line in lines if line[0] != "-")))
        if moved := _MOVED.match(body):
            events.append(FileEvent("moved", path, moved[1]))
    return changes, events


def _value(fields: dict[str, Any], key: re.Pattern[str]) -> str | None:
    return next((v for k, v in fields.items() if isinstance(v, str) and key.fullmatch(k)), None)
