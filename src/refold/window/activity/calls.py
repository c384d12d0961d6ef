"""What a tool call does: read, edit, plan, or something that must not be done twice."""

import re
from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from refold.wire.message import ToolCall, input_text

Kind = Literal["read", "edit", "plan", "task", "deed", "other"]

_PATH_KEY = re.compile(r"(?:\w*file|notebook)?_?path|(?:target_?)?file(?:_?name)?", re.IGNORECASE)
_OLD_KEY = re.compile(r"old_?(?:str|string|text|content|code)?|search|find", re.IGNORECASE)
_NEW_KEY = re.compile(r"new_?(?:str|string|text|content|code|source)?|replace(?:ment)?", re.IGNORECASE)
_CONTENT_KEY = re.compile(r"contents?|file_?text|text|code", re.IGNORECASE)
_SHELL_KEYS = ("command", "cmd", "commands", "patch", "diff")
_COMMAND_KEYS = ("command", "cmd", "script", "commands", "input", "code", "patch", "diff")
_PATCH_FILE = re.compile(r"^(?:\*\*\* (?:Update|Add) File: |\+\+\+ (?:b/)?)(\S.*)$", re.MULTILINE)
_HEREDOC_WRITE = re.compile(
    r"\bcat\b(?=[^\n]*?> ?([\w./~-]+))[^\n]*<<-? ?['\"]?(\w+)[^\n]*\n(.*?)\n\2$", re.S | re.M
)
_SHELL_READ = re.compile(
    r"(?:^|[;&|]\s*)(?:cat|nl|head|tail|bat|sed -n|git show \S+?:)[^|;&<>\n]*?"
    r"([\w./~@+-]*[\w-]\.[A-Za-z]\w{0,7})['\"]?(?=\s|$|;)"
)
_SHELL_DEED = re.compile(
    r"\bgit (?:-\S+ \S+ )*(?:push|commit|tag \w|merge |rebase|cherry-pick|revert|reset --hard)"
    r"|\bgh \w+ (?:create|merge|comment|close|edit|delete|review|run)\b"
    r"|\b(?:npm|cargo|poetry|uv|pnpm|yarn) publish|\btwine upload|\bdocker push|\b(?:sendmail|deploy)\s"
    r"|\b(?:kubectl|terraform|helm) (?:apply|delete|destroy|install|upgrade)"
    r"|\b(?:curl|gh api)\b[^\n]*(?:-X ?|--method |--request )(?:POST|PUT|PATCH|DELETE)"
    r"|\b(?:INSERT INTO|DELETE FROM|DROP TABLE|ALTER TABLE)\b"
)
_WORDS = re.compile(r"[A-Z]?[a-z]+")
_LOOKING = frozenset(
    {"get", "list", "search", "read", "fetch", "find", "query", "view", "look", "lookup", "check", "grep"}
    | {"glob", "browse", "describe", "show", "calculate", "think", "wait", "recall", "stdin", "output"}
    | {"screenshot", "ls", "inspect", "retrieve", "status", "count", "sleep", "agent", "task", "skill"}
)
_ACTING = frozenset(
    {"send", "create", "delete", "refund", "pay", "charge", "book", "cancel", "transfer", "post", "submit"}
    | {"publish", "update", "set", "remove", "issue", "place", "schedule", "approve", "close"}
    | {
        "upload",
        "change",
        "notify",
        "reserve",
        "deploy",
        "push",
        "assign",
        "grant",
        "revoke",
        "invite",
        "buy",
    }
)
_ALSO_OF_FILES = frozenset({"create", "update", "set", "change"})
_WRITING_METHODS = frozenset({"post", "put", "patch", "delete"})


class Change(msgspec.Struct, frozen=True):
    """`old` is None where the whole file is written."""

    path: str
    old: str | None
    new: str
    everywhere: bool = False


class Intent(msgspec.Struct, frozen=True):
    kind: Kind
    headline: str  # the call in the fewest words that tell it from others
    path: str = ""
    changes: tuple[Change, ...] = ()
    is_command: bool = False
    acts: str = ""  # for a deed, the words that show it to be one; empty if it only might be


def intent_of(call: ToolCall) -> Intent:
    fields = call.input if isinstance(call.input, dict) else {"input": call.input}
    path = next((v for k, v in fields.items() if isinstance(v, str) and _PATH_KEY.fullmatch(k)), "")
    words = [word.lower() for word in _WORDS.findall(call.name.rpartition("__")[2])]
    verb = _verb(words, fields)
    acts = verb in _ACTING or verb in _WRITING_METHODS
    command = "" if path else _command(fields, _SHELL_KEYS if acts else _COMMAND_KEYS)
    if (not acts or verb in _ALSO_OF_FILES) and (changes := tuple(_changes(fields, path, command))):
        return Intent("edit", f"{call.name} {changes[0].path}", changes[0].path, changes)
    if command:
        if deed := _SHELL_DEED.search(command, 0, 2_000):
            return Intent("deed", command, is_command=True, acts=command[deed.start() :].partition("\n")[0])
        read = _SHELL_READ.search(command, 0, 400)
        return Intent("read" if read else "other", command, read[1] if read else "", is_command=True)
    if _is_plan(words, fields):
        return Intent("plan", call.name)
    said = [*strings_in(fields), *(f"{key}={input_text(v)}" for key, v in fields.items() if _is_numeric(v))]
    headline = " ".join([call.name, *said])
    if {"task", "todo"} & set(words) and {"subject", "status", "title"} & fields.keys():
        return Intent("task", headline)
    if path and not acts and not {"pattern", "query", "regex"} & fields.keys():
        return Intent("read", headline, path)
    if verb in _LOOKING or call.by_server:
        return Intent("other", headline)
    # An unknown tool may have changed the world, and doing that twice is the worse mistake.
    return Intent("deed", headline, acts=verb)


def _verb(words: list[str], fields: dict[str, Any]) -> str:
    """The word of a tool's name that says what it does, or else its HTTP method."""
    method = str(fields.get("method", "")).lower()
    if method in _WRITING_METHODS or method == "get":
        return method
    if words[:2] in (["check", "in"], ["check", "out"]):
        return "submit"
    return next((word for word in words if word in _LOOKING or word in _ACTING), "")


def _is_numeric(value: Any) -> bool:
    return (
        all(map(_is_numeric, value or [None])) if isinstance(value, list) else isinstance(value, int | float)
    )


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def _command(fields: dict[str, Any], keys: tuple[str, ...]) -> str:
    value = next((fields[key] for key in keys if fields.get(key)), None)
    if isinstance(value, list):
        return " ".join(strings_in(value))
    return value if isinstance(value, str) else ""


def _is_plan(words: list[str], fields: dict[str, Any]) -> bool:
    plan = fields.get("plan")
    written_out = isinstance(plan, str) and " " in plan and ("plan" in words or "\n" in plan)
    return (
        written_out
        or isinstance(plan, list)
        or any(
            isinstance(value, list) and value and isinstance(value[0], dict) and "status" in value[0]
            for value in fields.values()
        )
    )


def _changes(fields: dict[str, Any], path: str, command: str) -> Iterator[Change]:
    if path:
        nested = [item for value in fields.values() if isinstance(value, list) for item in value]
        for edit in (fields, *(item for item in nested if isinstance(item, dict))):
            old, new = _value(edit, _OLD_KEY), _value(edit, _NEW_KEY)
            if new is not None:
                yield Change(path, old or "", new, bool(edit.get("replace_all") or edit.get("replaceAll")))
        if (content := _value(fields, _CONTENT_KEY)) is not None:
            yield Change(path, None, content)
    elif "\n" in command:
        yield from _patch_changes(command)
        if written := "<<" in command[:300] and _HEREDOC_WRITE.search(command):
            yield Change(written[1], None, written[3])


def _value(fields: dict[str, Any], key: re.Pattern[str]) -> str | None:
    return next((v for k, v in fields.items() if isinstance(v, str) and key.fullmatch(k)), None)


def _patch_changes(patch: str) -> Iterator[Change]:
    _, *files = _PATCH_FILE.split(patch)
    for path, body in zip(files[::2], files[1::2], strict=True):
        for hunk in re.split(r"^@@.*$", body, flags=re.MULTILINE):
            lines = [line for line in hunk.split("\n") if line[:1] in (" ", "+", "-") and line[:4] != "--- "]
            if lines:
                old = "\n".join(line[1:] for line in lines if line[0] != "+")
                yield Change(path, old, "\n".join(line[1:] for line in lines if line[0] != "-"))
