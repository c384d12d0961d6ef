"""What a tool call does, from the shape of its input. A verb in the tool's name only settles doubts."""

import re
from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from refold.window.activity import effects
from refold.window.activity.checks import Check, check_of
from refold.window.activity.edits import Change, changes_in, read_patch
from refold.window.activity.effects import ANY_FILE, FileEvent
from refold.window.activity.shell import Command, commands_in
from refold.wire.message import ToolCall, input_text

# A "task" is one entry of a to-do list, a "plan" a whole list, and a "proposal" a plan in prose.
Kind = Literal["read", "look", "edit", "plan", "task", "proposal", "question", "delegate", "deed", "other"]

_PATH_KEY = re.compile(r"(?:\w{0,30}file|notebook)?_?path|(?:target_?)?file(?:_?name)?", re.IGNORECASE)
_SOURCE_KEY = re.compile(r"source|src|from|old_?(?:path|name)", re.IGNORECASE)
_TARGET_KEY = re.compile(r"dest|dst|to|target|new_?(?:path|name)", re.IGNORECASE)
_SHELL_KEYS = ("command", "cmd", "commands", "patch", "diff")
_COMMAND_KEYS = (*_SHELL_KEYS, "script", "input", "code")
_TO_DO_KEYS = {
    "content",
    "step",
    "title",
    "text",
    "task",
    "description",
    "activeForm",
    "status",
    "id",
    "priority",
}
_RANGE_KEYS = {"offset", "limit", "view_range", "start_line", "end_line", "head", "tail", "lines", "pages"}
_WORDS = re.compile(r"[A-Z]?[a-z]+")
_LOOKING = frozenset(
    "get list search read fetch find query view look lookup check grep glob browse describe "  # noqa: SIM905
    "show calculate think "
    "wait recall stdin output screenshot ls inspect retrieve status count sleep skill cat open".split()
)
_ACTING = frozenset(
    "send create delete refund pay charge book cancel transfer post put patch submit publish "  # noqa: SIM905
    "update set remove "
    "issue place schedule approve close upload change notify reserve deploy push assign grant "
    "revoke invite buy "
    "move rename".split()
)
_ALSO_OF_FILES = frozenset({"create", "update", "set", "change", "patch", "put"})


class Intent(msgspec.Struct, frozen=True):
    kind: Kind
    headline: str  # the call in the fewest words that tell it from others
    path: str = ""
    reads_whole: bool = False
    changes: tuple[Change, ...] = ()
    events: tuple[FileEvent, ...] = ()
    commands: tuple[Command, ...] = ()
    checks: tuple[Check, ...] = ()
    is_command: bool = False
    acts: str = ""  # for a deed, the words that show it to be one; empty if it only might be
    is_of_files: bool = False  # what it returns can be had again from the disk


def intent_of(call: ToolCall) -> Intent:
    fields = call.input if isinstance(call.input, dict) else {"input": call.input}
    words = [word.lower() for word in _WORDS.findall(call.name.rpartition("__")[2])]
    verb = _verb(words, fields)
    path = "" if "method" in fields else _field(fields, _PATH_KEY)
    if (
        path
        and (verb not in _ACTING or verb in _ALSO_OF_FILES)
        and (edit := _edit(call.name, path, fields, words))
    ):
        return edit
    if not path and (
        script := _script(fields, _SHELL_KEYS if verb in _ACTING - {"patch"} else _COMMAND_KEYS)
    ):
        return _script_intent(call.name, script, str(fields.get("workdir") or fields.get("cwd") or ""))
    said = [*strings_in(fields), *(f"{key}={input_text(v)}" for key, v in fields.items() if _is_numeric(v))]
    headline = " ".join([call.name, *said])
    if kind := _kind_of_talk(words, fields):
        return Intent(kind, headline, events=(ANY_FILE,) * (kind == "delegate"))
    if verb in _LOOKING or call.by_server:
        reads = (
            bool(path)
            and fields.keys().isdisjoint(("pattern", "query", "regex"))
            and verb not in ("list", "ls")
        )
        whole = reads and not any(fields.get(key) for key in _RANGE_KEYS)
        return Intent(
            "read" if reads else "look", headline, path, whole, is_of_files=bool(path) or "pattern" in fields
        )
    # An unknown tool may have changed the world, and doing that twice is the worse mistake.
    return Intent("deed", headline, events=_events(verb, path, fields), acts=verb)


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def _verb(words: list[str], fields: dict[str, Any]) -> str:
    """The word of a tool's name that says what it does, or else its HTTP method or its sub-command."""
    if words[:2] in (["check", "in"], ["check", "out"]):
        return "submit"
    named = [str(fields.get(key, ""))[:20].lower() for key in ("method", "command", "action")]
    return next((word for word in (named[0], *words, *named[1:]) if word in _LOOKING or word in _ACTING), "")


def _edit(tool: str, path: str, fields: dict[str, Any], words: list[str]) -> Intent | None:
    in_part = {"append", "insert"} & {*words, str(fields.get("mode")), str(fields.get("command"))}
    changes = tuple(changes_in(fields, path, appends=bool(in_part)))
    if not changes:
        return None
    event = FileEvent("written" if changes[0].old is None else "changed", path)
    return Intent("edit", f"{tool} {path}", path, changes=changes, events=(event,))


def _script(fields: dict[str, Any], keys: tuple[str, ...]) -> str:
    value = next((fields[key] for key in keys if fields.get(key)), None)
    if not isinstance(value, list):
        return value if isinstance(value, str) else ""
    words = list(strings_in(value))
    if words[1:2] in (["-c"], ["-lc"]):
        return words[-1]
    return ("\n" if "commands" in fields else " ").join(words)


def _script_intent(tool: str, script: str, folder: str) -> Intent:
    if "*** Begin Patch" in script or script.startswith(("--- ", "diff --git")):
        changes, events = read_patch(script)
        if events:
            path = events[0].path
            return Intent("edit", f"{tool} {path}", path, changes=tuple(changes), events=tuple(events))
    commands = tuple(map(effects.without_git_options, commands_in(script, folder)))
    checks, changes, events = [], [], []
    for command in commands:
        if check := check_of(command):
            checks.append(check)
        events += effects.file_events(command, is_check=check is not None and not check.rewrites)
        if command.words == ("cat",) and command.writes and command.document is not None:
            changes.append(Change(command.resolve(command.writes[0]), None, command.document))
    deeds = [" ".join(command.words) for command in commands if effects.is_deed(command)]
    path, whole = _file_shown(commands)
    looks = all(map(effects.only_looks, commands))
    kind: Kind = "deed" if deeds else "read" if path else "look" if looks else "other"
    if changes and len(commands) == 1:
        kind, path = "edit", changes[0].path
    return Intent(
        kind,
        script,
        path,
        whole,
        tuple(changes),
        tuple(events),
        commands,
        tuple(checks),
        is_command=True,
        acts="; ".join(deeds),
        is_of_files=looks and all(each.program != "gh" for each in commands),
    )


def _file_shown(commands: tuple[Command, ...]) -> tuple[str, bool]:
    """The file, if the script prints one run of its lines and nothing else; and whether that is all of it."""
    paths: list[str] = []
    for index, command in enumerate(commands):
        operands = [word for word in command.operands if not word.isdigit()]
        if command.program == "sed" and operands and re.fullmatch(r"\d{1,9},[\d$]{1,9}p", operands[0]):
            operands = operands[1:]
        elif command.program not in ("cat", "nl", "head", "tail"):
            return "", False
        if len(operands) != (index == 0) or command.piped != (index > 0) or not effects.only_looks(command):
            return "", False
        paths += map(command.resolve, operands)
    return "".join(paths), all(command.program in ("cat", "nl") for command in commands)


def _kind_of_talk(words: list[str], fields: dict[str, Any]) -> Kind | None:
    """For calls that speak to the user, to another agent or to the agent's own list."""
    plan, prompt = fields.get("plan"), fields.get("prompt")
    if isinstance(plan, str) and " " in plan and ("plan" in words or "\n" in plan):
        return "proposal"
    if any(map(_is_to_do_list, fields.values())) and _ACTING.intersection(words) <= _ALSO_OF_FILES:
        return "plan"
    if {"task", "todo"} & set(words) and {"subject", "status", "title"} & fields.keys():
        return "task"
    if "questions" in fields or ("question" in fields and _LOOKING.isdisjoint(words)):
        return "question"
    is_brief = isinstance(prompt, str) and "description" in fields
    return "delegate" if is_brief or {"agent", "subagent", "delegate"} & set(words) else None


def _is_to_do_list(value: Any) -> bool:
    items = value if isinstance(value, list) and value else [None]
    return all(
        isinstance(item, dict)
        and "status" in item
        and item.keys() <= _TO_DO_KEYS
        and item.keys() - {"id", "status"}
        for item in items
    )


def _events(verb: str, path: str, fields: dict[str, Any]) -> tuple[FileEvent, ...]:
    source, target = path or _field(fields, _SOURCE_KEY, start=True), _field(fields, _TARGET_KEY, start=True)
    if verb in ("move", "rename") and target and set("./\\") & set(source):
        return (FileEvent("moved", source, target),)
    if path:
        return (FileEvent("deleted" if verb in ("delete", "remove") else "touched", path),)
    return () if verb else (ANY_FILE,)


def _field(fields: dict[str, Any], key: re.Pattern[str], *, start: bool = False) -> str:
    matches = key.match if start else key.fullmatch
    return next((value for name, value in fields.items() if isinstance(value, str) and matches(name)), "")


def _is_numeric(value: Any) -> bool:
    return (
        all(map(_is_numeric, value or [None])) if isinstance(value, list) else isinstance(value, int | float)
    )
