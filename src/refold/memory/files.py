"""The folder that Anthropic's memory tool edits. Each file is a record, and each edit a version of it."""

from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any
from urllib.parse import unquote

from refold.errors import InvalidInput, NotFound
from refold.memory import inputs, versions
from refold.memory.service import Memory
from refold.memory.sources import Citation, message_of
from refold.memory.versions import RecordContent, Writer
from refold.store import log, records
from refold.store.database import Connection
from refold.store.records import Record
from refold.wire.message import ToolCall

ROOT = "/memories"
MAX_FILE_CHARACTERS = 100_000
MAX_PATH_CHARACTERS = 500

_VIEW_CHARACTERS = 16_000
_SNIPPET_LINES = 3
_RECENT_REPLIES = 50


def check_path(path: object) -> str:
    text = inputs.check_storable(path, "the path", MAX_PATH_CHARACTERS)
    names = [name for name in text.split("/") if name not in ("", ".")]
    climbs = ".." in unquote(text).replace("\\", "/").split("/")
    if not text.startswith("/") or names[:1] != [ROOT[1:]] or climbs or not text.isprintable():
        raise InvalidInput(f"the path {text!a} is not inside {ROOT}")
    return "/" + "/".join(names)


def run(memory: Memory, scope: str, command: Mapping[str, Any]) -> str:
    """Carry out one of the tool's six commands, wholly or not at all."""
    name = command.get("command")
    if name == "view":
        with memory.database.read() as connection:
            return _view(connection, scope, check_path(command.get("path")), command.get("view_range"))
    if not isinstance(name, str) or name not in _EDITS:
        raise InvalidInput(f"the command must be one of view, {', '.join(_EDITS)}")
    with memory.database.write(durable=True) as connection:
        writer = Writer(scope, "agent", _calling_entry(connection, scope, command), memory.clock())
        return _EDITS[name](_Editor(memory, connection, writer), command)


class _Editor:
    def __init__(self, memory: Memory, connection: Connection, writer: Writer) -> None:
        self._memory, self._connection, self._writer = memory, connection, writer

    def create(self, command: Mapping[str, Any]) -> str:
        path, text = check_path(command.get("path")), _text(command, "file_text")
        existing = self._at(path)
        if [file.path for file in existing] == [path]:
            self._revise(existing[0], "overwritten", text)
            return f"Overwrote {path}."
        self._check_free(path)
        versions.add_version(self._memory, self._connection, self._writer, None, _content(path, text))
        return f"Created {path}."

    def str_replace(self, command: Mapping[str, Any]) -> str:
        file, old = self._file(command), _text(command, "old_str")
        new = "" if command.get("new_str") is None else _text(command, "new_str")
        before, *after = file.text.split(old) if old else [file.text]
        if not after:
            raise InvalidInput(f"old_str is not in {file.path}; nothing was replaced")
        if len(after) > 1:
            first = before.count("\n") + 1
            lines = [first]
            for between in after[:-1][:20]:
                lines.append(lines[-1] + (old + between).count("\n"))
            places = f"{len(after)} times, at lines {', '.join(map(str, lines))}"
            raise InvalidInput(f"old_str is in {file.path} {places}; make it unique")
        text = before + new + after[0]
        self._revise(file, "edited", text)
        line = before.count("\n") + 1
        snippet = _numbered(text, max(line - _SNIPPET_LINES, 1), line + new.count("\n") + _SNIPPET_LINES)
        return f"Edited {file.path}:\n{snippet}"

    def insert(self, command: Mapping[str, Any]) -> str:
        file, line = self._file(command), command.get("insert_line")
        lines = _lines(file.text)
        if type(line) is not int or not 0 <= line <= len(lines):
            raise InvalidInput(f"insert_line must be from 0 to {len(lines)}")
        lines.insert(line, _text(command, "insert_text").removesuffix("\n"))
        self._revise(file, "edited", "\n".join(lines) + "\n")
        return f"Inserted after line {line} of {file.path}."

    def delete(self, command: Mapping[str, Any]) -> str:
        path = check_path(command.get("path"))
        for file in self._existing(path):
            last = self._revise(file, "deleted", "")
            records.supersede(self._connection, last, last.at)
        return f"Deleted {path}."

    def rename(self, command: Mapping[str, Any]) -> str:
        old, new = check_path(command.get("old_path")), check_path(command.get("new_path"))
        files = self._existing(old)
        if new.startswith(old + "/"):
            raise InvalidInput(f"{old} cannot be moved into itself")
        self._check_free(new)
        for file in files:
            self._revise(
                file, f"renamed from {file.path}", file.text, check_path(new + str(file.path)[len(old) :])
            )
        return f"Renamed {old} to {new}."

    def _at(self, path: str) -> list[Record]:
        return _files_at(self._connection, self._writer.scope, path)

    def _existing(self, path: str) -> list[Record]:
        if path == ROOT:
            raise InvalidInput(f"{ROOT} itself cannot be deleted or renamed")
        if files := self._at(path):
            return files
        raise NotFound(f"{path} does not exist")

    def _file(self, command: Mapping[str, Any]) -> Record:
        path = check_path(command.get("path"))
        if path == ROOT or (file := self._existing(path)[0]).path != path:
            raise InvalidInput(f"{path} is a directory")
        return file

    def _check_free(self, path: str) -> None:
        if path == ROOT or self._at(path):
            raise InvalidInput(f"{path} already exists")
        while (path := path.rpartition("/")[0]) != ROOT:
            if versions.holder(self._connection, self._writer.scope, _content(path)):
                raise InvalidInput(f"{path} is a file, not a directory")

    def _revise(self, file: Record, reason: str, text: str, path: str | None = None) -> Record:
        path = path or str(file.path)
        inputs.check_storable(text, "the file", MAX_FILE_CHARACTERS)
        return versions.revise(
            self._memory, self._connection, self._writer, file, _content(path, text), reason
        )


_EDITS: dict[str, Callable[[_Editor, Mapping[str, Any]], str]] = {
    edit.__name__: edit
    for edit in (_Editor.create, _Editor.str_replace, _Editor.insert, _Editor.delete, _Editor.rename)
}


def _view(connection: Connection, scope: str, path: str, view_range: Any) -> str:
    files = _files_at(connection, scope, path)
    if not files and path != ROOT:
        raise NotFound(f"{path} does not exist")
    if not files or files[0].path != path:
        return _listing(path, files)
    total = len(_lines(files[0].text))
    match view_range:
        case None:
            first, last = 1, total
        case [int(first), int(last)] if 1 <= first <= max(total, 1) and (last == -1 or last >= first):
            last = total if last == -1 else last
        case _:
            raise InvalidInput(f"view_range must be [first, last] within the {total} lines of {path}")
    return f"{path} (record {files[0].id}):\n{_numbered(files[0].text, first, last)}"


def _listing(folder: str, files: list[Record]) -> str:
    sizes = {folder: 0}
    for file in files:
        names = str(file.path)[len(folder) + 1 :].split("/")
        for depth in range(min(len(names), 2) + 1):
            if not any(name.startswith(".") for name in names[:depth]):
                path = "/".join([folder, *names[:depth]]) + ("/" if 0 < depth < len(names) else "")
                sizes[path] = sizes.get(path, 0) + len(file.text.encode())
    lines = "\n".join(f"{size}B\t{path}" for path, size in sorted(sizes.items()))
    return f"{folder}, two levels deep:\n{_truncated(lines, 'view a directory inside it')}"


def _numbered(text: str, first: int, last: int) -> str:
    lines = _lines(text)[first - 1 : last]
    numbered = "\n".join(f"{number:6}\t{line}" for number, line in enumerate(lines, first))
    return _truncated(numbered, "use view_range")


def _truncated(text: str, advice: str) -> str:
    """At a line's end, and never within the first line, so that all of a file can be reached."""
    end = text.find("\n", _VIEW_CHARACTERS)
    return text if end < 0 else f"{text[:end]}\n[truncated; {advice} for the rest]"


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _text(command: Mapping[str, Any], name: str) -> str:
    return inputs.check_storable(command.get(name), name, MAX_FILE_CHARACTERS)


def _content(path: str, text: str = "") -> RecordContent:
    return RecordContent(inputs.FILE, text, path=path)


def _files_at(connection: Connection, scope: str, path: str) -> list[Record]:
    """The file, or those in the directory."""
    if file := versions.holder(connection, scope, _content(path)):
        return [file]
    return records.files_under(connection, scope, path)


def _calling_entry(connection: Connection, scope: str, command: Mapping[str, Any]) -> Citation:
    """The reply that holds this call, which is in the log if the client is wrapped."""
    with closing(log.latest_replies(connection, scope, _RECENT_REPLIES)) as replies:
        for entry in replies:
            message = message_of(entry)
            if message and any(call.input == command for call in message.of(ToolCall)):
                return Citation("agent", entry.id, entry.session)
    return Citation("agent")
