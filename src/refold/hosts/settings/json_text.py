"""Editing JSON in place: every character outside the changed member stays as it was."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

Key = str | int

_decode_at = json.JSONDecoder().raw_decode
_GAP = re.compile(r"[\s,:]*")
_STRING = r'("(?:[^"\\]++|\\.)*+"?)'
_COMMENT = re.compile(rf"{_STRING}|//[^\r\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*+[\]}}])", re.DOTALL)
_INDENT = re.compile(r"^[ \t]+(?=\S)", re.MULTILINE)


class _Member(NamedTuple):
    key: Key
    start: int
    value_start: int
    end: int


def added(text: str, container: Sequence[Key], name: str | None, value: object) -> str:
    """With `value` last in the object (under `name`) or the array (under None) at the path `container`."""
    opening, members, closing = _container(text, container)
    newline = "\r\n" if "\r\n" in text else "\n"
    step = found[0] if (found := _INDENT.search(text)) else "  "
    label = "" if name is None else f"{json.dumps(name)}: "
    outer = newline + _indent_at(text, opening)
    if members and "\n" not in text[opening:closing]:
        member = f" {label}{json.dumps(value, ensure_ascii=False)}"
    else:
        inner = newline + _indent_at(text, members[-1].start) if members else outer + step
        member = inner + label + json.dumps(value, ensure_ascii=False, indent=step).replace("\n", inner)
    if members:
        return f"{text[: members[-1].end]},{member}{text[members[-1].end :]}"
    return f"{text[:closing].rstrip()}{member}{outer}{text[closing:]}"


def replaced(text: str, path: Sequence[Key], value: object) -> str:
    _, members, _ = _container(text, path[:-1])
    member = members[_index(members, path[-1])]
    return text[: member.value_start] + json.dumps(value, ensure_ascii=False) + text[member.end :]


def removed(text: str, path: Sequence[Key]) -> str:
    opening, members, closing = _container(text, path[:-1])
    index = _index(members, path[-1])
    if len(members) == 1:
        return text[: opening + 1] + text[closing:]
    if index == 0:
        return text[: members[0].start] + text[members[1].start :]
    return text[: members[index - 1].end] + text[members[index].end :]


def plain(text: str) -> str:
    """With spaces in place of comments and of trailing commas, which some hosts allow."""
    for pattern in (_COMMENT, _TRAILING_COMMA):
        text = pattern.sub(lambda found: found[1] or " " * len(found[0]), text)
    return text


def _container(text: str, path: Sequence[Key]) -> tuple[int, list[_Member], int]:
    """Where it opens, its members, and where it closes."""
    text = plain(text)
    start = _skip(text, 0)
    for key in path:
        members, _ = _members(text, start)
        start = members[_index(members, key)].value_start
    return start, *_members(text, start)


def _members(text: str, opening: int) -> tuple[list[_Member], int]:
    """Those of the object or array that opens there, and where it closes. The text is valid JSON."""
    members: list[_Member] = []
    at = _skip(text, opening + 1)
    while text[at] not in "]}":
        key, after_key = _decode_at(text, at) if text[opening] == "{" else (len(members), at)
        value_start = _skip(text, after_key)
        members.append(_Member(key, at, value_start, _decode_at(text, value_start)[1]))
        at = _skip(text, members[-1].end)
    return members, at


def _index(members: list[_Member], key: Key) -> int:
    """Of repeated keys, parsers heed the last."""
    return max(index for index, member in enumerate(members) if member.key == key)


def _skip(text: str, at: int) -> int:
    gap = _GAP.match(text, at)
    return gap.end() if gap else at


def _indent_at(text: str, at: int) -> str:
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return line[: len(line) - len(line.lstrip())]
