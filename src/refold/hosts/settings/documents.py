"""JSON and TOML behind one face: read the whole, and set or delete one value in place."""

import json
import re
import tomllib
from collections.abc import Sequence
from typing import Any

import tomlkit
from tomlkit.items import InlineTable

from refold.hosts.settings import json_text
from refold.hosts.settings.json_text import Key

ABSENT: Any = object()


def value_at(data: Any, path: Sequence[Key]) -> Any:
    for key in path:
        if not isinstance(data, dict) or key not in data:
            return ABSENT
        data = data[key]
    return data


class JsonSyntax:
    name = "JSON"

    def parsed(self, text: str) -> Any:
        return json.loads(json_text.plain(text).strip() or "{}")

    def with_value(self, text: str, path: Sequence[str], value: Any) -> str:
        """The table that holds it has to be there."""
        text = text if text.strip() else "{}\n"
        if value_at(self.parsed(text), path) is ABSENT:
            return json_text.added(text, path[:-1], path[-1], value)
        return json_text.replaced(text, path, value)

    def with_item(self, text: str, path: Sequence[str], item: Any) -> str:
        return json_text.added(text, path, None, item)

    def without(self, text: str, path: Sequence[Key]) -> str:
        return json_text.removed(text, path)


class TomlSyntax:
    name = "TOML"

    def parsed(self, text: str) -> Any:
        return tomllib.loads(text)

    def with_value(self, text: str, path: Sequence[str], value: Any) -> str:
        document, table = self._opened(text, path[:-1])
        newline = "\r\n" if "\r\n" in text else "\n"
        if path[-1] not in table and not isinstance(table, InlineTable):
            # At either end of the file, no comment is parted from the table that it describes.
            nested = value
            for key in reversed(path):
                nested = {key: nested}
            lines = tomlkit.dumps(nested).replace("\n", newline)
            if isinstance(value, dict):
                return text + (newline * (2 - text.endswith("\n")) if text else "") + lines
            if len(path) == 1:
                first = _OPENING_COMMENTS.match(text)
                start = first.end() if first else 0
                return text[:start] + lines + text[start:]
        table[path[-1]] = value
        return tomlkit.dumps(document)

    def with_item(self, text: str, path: Sequence[str], item: Any) -> str:
        document, array = self._opened(text, path)
        array.append(item)
        return tomlkit.dumps(document)

    def without(self, text: str, path: Sequence[Key]) -> str:
        document, table = self._opened(text, path[:-1])
        del table[path[-1]]
        return tomlkit.dumps(document)

    def _opened(self, text: str, path: Sequence[Key]) -> tuple[tomlkit.TOMLDocument, Any]:
        document = tomlkit.parse(text)
        inner: Any = document
        for key in path:
            inner = inner[key]
        return document, inner


_OPENING_COMMENTS = re.compile(r"(?:#:.*\n)*")  # an editor's directives, such as #:schema
