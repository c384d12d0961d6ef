"""Edits to a host's settings that can be taken back: to the byte, even after others have edited the file."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from refold.hosts.settings.documents import ABSENT, JsonSyntax, TomlSyntax, value_at
from refold.hosts.settings.file import SettingsFile

_OTHERS_RIGHTS = 0o077


class SettingEdit(msgspec.Struct, frozen=True):
    path: list[str]
    value: Any
    is_item: bool  # of the list at `path`
    found: int  # how much of `path` was there before
    before: list[Any]  # the value that it replaced, if any
    old_text: str
    new_text: str  # it occurred once in the file


class FileEdits(msgspec.Struct):
    file: str
    mode: int | None  # None if there was no such file
    new_folders: list[str]
    edits: list[SettingEdit] = []


class Editor:
    """Works in memory until `save`. Given a `record` of earlier edits, it carries that on."""

    def __init__(self, path: Path, record: FileEdits | None = None) -> None:
        self._file = file = SettingsFile(path)
        self._syntax = TomlSyntax() if path.suffix == ".toml" else JsonSyntax()
        self._saved_text = file.text
        missing = [str(parent) for parent in path.parents if not parent.exists()]
        self.record = FileEdits(str(path), file.mode, missing)
        if record:
            self.record = msgspec.structs.replace(record, edits=list(record.edits))
        try:
            data = self._data
        except (ValueError, RecursionError) as error:
            raise file.unusable(f"it is not valid {self._syntax.name} ({error})") from error
        if not isinstance(data, dict):
            raise file.unusable("it does not hold an object")

    @property
    def _data(self) -> Any:
        return self._syntax.parsed(self._file.text)

    def get(self, *path: str) -> Any:
        value = value_at(self._data, path)
        return None if value is ABSENT else value

    def table(self, *path: str) -> dict[str, Any]:
        return value if isinstance(value := self.get(*path), dict) else {}

    def put(self, path: Sequence[str], value: Any) -> None:
        if value_at(self._data, path) != value:
            self._edit(list(path), value, is_item=False)

    def put_table(self, path: Sequence[str], values: dict[str, Any]) -> None:
        """If the table is there, its other fields stay. They are the user's, and may hold secrets."""
        if self.get(*path) is None:
            self.put(path, values)
        for key, value in values.items():
            self.put([*path, key], value)

    def append(self, path: Sequence[str], item: Any) -> None:
        if not isinstance(items := self.get(*path) or [], list):
            raise self._file.unusable(f"{'.'.join(path)} is not a list")
        if item not in items:
            self._edit(list(path), item, is_item=True)

    def _edit(self, path: list[str], value: Any, *, is_item: bool) -> None:
        data, text = self._data, self._file.text
        found = max(length for length in range(len(path) + 1) if value_at(data, path[:length]) is not ABSENT)
        before = [value_at(data, path)] if found == len(path) and not is_item else []
        if found < len(path) and not isinstance(value_at(data, path[:found]), dict):
            raise self._file.unusable(f"{'.'.join(path[:found])} is not a table of settings")
        if is_item and isinstance(value_at(data, path), list):
            self._file.text = self._syntax.with_item(text, path, value)
        else:
            nested = [value] if is_item else value
            for key in reversed(path[found + 1 :]):
                nested = {key: nested}
            self._file.text = self._syntax.with_value(text, path[: found + 1], nested)
        splice = _splice(text, self._file.text)
        self.record.edits.append(SettingEdit(path, value, is_item, found, before, *splice))

    def holds(self, edit: SettingEdit) -> bool:
        present = value_at(self._data, edit.path)
        if edit.is_item:
            return isinstance(present, list) and edit.value in present
        if isinstance(edit.value, dict) and isinstance(present, dict):  # a host may fill in its defaults
            return all(present.get(key) == value for key, value in edit.value.items())
        return bool(present == edit.value)

    def undo(self) -> None:
        """What someone has since set to another value stays so."""
        while self.record.edits:
            edit, text = self.record.edits.pop(), self._file.text
            if self.holds(edit):
                self._undo_by_meaning(edit)
                exact = text.replace(edit.new_text, edit.old_text)
                with suppress(ValueError):
                    if text.count(edit.new_text) == 1 and self._syntax.parsed(exact) == self._data:
                        self._file.text = exact

    def _undo_by_meaning(self, edit: SettingEdit) -> None:
        file, syntax, path = self._file, self._syntax, edit.path
        if edit.before:
            file.text = syntax.with_value(file.text, path, edit.before[0])
            return
        file.text = syntax.without(
            file.text, [*path, self.get(*path).index(edit.value)] if edit.is_item else path
        )
        for length in range(len(path), edit.found, -1):
            if self.get(*path[:length]) in ({}, []):
                file.text = syntax.without(file.text, path[:length])

    def replace_text(self, old: str, new: str) -> None:
        self._file.text = self._file.text.replace(old, new)

    def check_writable(self) -> None:
        if self._file.text != self._saved_text:
            self._file.check_writable()

    def save(self, secret: str) -> None:
        """A file that holds `secret` is for its owner alone. It gets its old mode back afterwards."""
        file, record = self._file, self.record
        if record.mode is None and not record.edits and not self._data:
            file.path.resolve().unlink(missing_ok=True)
            for folder in record.new_folders:
                with suppress(OSError):
                    Path(folder).rmdir()
            return
        mode = file.mode or 0o600
        if secret in file.text:
            mode &= ~_OTHERS_RIGHTS
        elif record.mode and mode == record.mode & ~_OTHERS_RIGHTS:
            mode = record.mode
        if file.text != self._saved_text or mode != file.mode:
            file.save(mode)


def _splice(old: str, new: str) -> tuple[str, str]:
    """The part that differs, before and after, with as much around it as it takes to find it again."""
    head = _shared_length(old, new)
    tail = _shared_length(old[head:][::-1], new[head:][::-1])
    while (head or tail) and new.find(part := new[head : len(new) - tail]) != new.rfind(part):
        head, tail = max(head - 8, 0), max(tail - 8, 0)
    return old[head : len(old) - tail], new[head : len(new) - tail]


def _shared_length(one: str, other: str) -> int:
    differing = (index for index, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1])
    return next(differing, min(len(one), len(other)))
