"""Whole, current units of the files that the agent is working on."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from refold.window.activity.edits import Change
from refold.window.activity.files import normal, reaches, same_file
from refold.window.activity.names import declared_in, is_declaration
from refold.window.activity.steps import Step
from refold.window.checkpoint.status import Scene
from refold.wire.size import tokens_in

_HORIZON = 40  # replies
_JUST_READ = 12  # replies
_SMALL_FILE = 40  # lines
_LINE_NUMBER = re.compile(r"^ {0,9}\d{1,9}(?:→|\t|$)", re.MULTILINE)
_GAP = re.compile(
    r"^.{0,200}(?:\btruncated\b|\[Showing lines |more lines in file).*$", re.MULTILINE | re.IGNORECASE
)
_METHOD = re.compile(
    r"(?!(?:if|for|while|switch|catch|return|else|with)\b)[\w <>.,\[\]*:=@-]{1,120}\(.{0,300}\{$"
)
_HEADING = re.compile(r"#{1,6} \S")
_ABOVE = ("//", "#", "/*", "*", "@", "--")
_CLOSERS = ("}", ")", "]", "end")


@dataclass
class _Copy:
    """A run of a file's lines, as it is now."""

    path: str
    text: str
    seen: int
    whole: bool = False
    written: dict[str, int] = field(default_factory=dict)  # lines, each with the reply that wrote it


def current_code(scene: Scene) -> list[str]:
    """Those last written or spoken of come first, then those just read for the request in hand."""
    activity, rated = scene.activity, dict[tuple[str, str], tuple[tuple[int, int], str]]()
    recent = [each for each in activity.events[-60:] if not isinstance(each, Step)]
    spoken = {name: said.number for said in (*activity.words[-1:], *recent) for name in said.names}
    asked_at = activity.words[-1].number if activity.words else 0
    for copy in _copies([step for step in activity.steps if step.number > activity.replies - _HORIZON]):
        for lines in _units(copy, scene.room):
            text = "\n".join(lines)
            used = [copy.written.get(line.strip(), 0) for line in lines]
            used += [spoken.get(name, 0) for name in declared_in(text)[:1]]
            if max(used) or copy.seen > max(activity.replies - _JUST_READ, asked_at):
                header = next((line for line in lines if not line.lstrip().startswith(_ABOVE)), lines[0])
                rated[copy.path, header] = ((max(used), copy.seen), text)
    room, chosen = scene.room, dict[str, list[str]]()
    for (path, _), (_, text) in sorted(rated.items(), key=lambda pair: pair[1][0], reverse=True):
        if (size := tokens_in(text + path) + 8) <= room and not _is_shown(text, scene.in_view):
            chosen.setdefault(path, []).append(text)
            room -= size
    return [
        "\n".join([f"### {path}", "```", "\n⋮\n".join(units), "```"])
        for path, units in reversed(chosen.items())
    ]


def _is_shown(text: str, in_view: str) -> bool:
    return all(line.strip() in in_view for line in text.split("\n"))


def _copies(steps: Sequence[Step]) -> list[_Copy]:
    """The oldest first. Whatever may have changed a file unseen ends our copies of it."""
    copies: list[_Copy] = []
    for step in steps:
        intent = step.intent
        if (
            step.outcome.failed and not intent.is_command
        ):  # an edit that finds no match shows the copy to be wrong
            copies = [each for each in copies if not same_file(each.path, normal(intent.path))]
            continue
        seen = intent.changes if intent.kind == "edit" and not step.outcome.failed else ()
        for event in intent.events:
            if event.fate in ("moved", "deleted") or all(change.path != event.path for change in seen):
                targets = [normal(event.path), *filter(None, [normal(event.to)])]
                copies = [
                    each for each in copies if not any(reaches(target, each.path) for target in targets)
                ]
        moved = {event.path for event in intent.events if event.fate == "moved"}
        for change in (change for change in seen if change.path not in moved):
            copies = _edited(copies, change, step.number)
        if intent.kind == "read" and not (step.outcome.failed or step.outcome.running_as):
            copies = _read(copies, step)
    return copies


def _read(copies: list[_Copy], step: Step) -> list[_Copy]:
    path, text = normal(step.intent.path), step.output.partition("<system-reminder>")[0].rstrip()
    if step.lines == 1:  # a host's remark, such as that the file is unchanged
        return copies
    runs = _GAP.split(_LINE_NUMBER.sub("", text) if _LINE_NUMBER.match(text) else text)
    whole = step.intent.reads_whole and len(runs) == 1 and step.lines < 2_000
    own = [each for each in copies if same_file(each.path, path)]
    written = {line: number for each in own for line, number in each.written.items()}
    others = [each for each in copies if not (whole and each in own)]
    return [*others, *(_Copy(path, run, step.number, whole, dict(written)) for run in runs)]


def _edited(copies: list[_Copy], change: Change, number: int) -> list[_Copy]:
    path, old = normal(change.path), change.old
    old_lines = {line.strip() for line in (old or "").split("\n")} - {""}
    kept, applied = [], False
    for copy in copies:
        if not same_file(copy.path, path):
            kept.append(copy)
        elif old and (count := copy.text.count(old)) and (count == 1 or change.everywhere):
            if copy.path == path or len({each.path for each in copies if same_file(each.path, path)}) == 1:
                text = copy.text.replace(old, change.new)
                written = copy.written | _written(text, copy.text, number)
                kept.append(_Copy(copy.path, text, number, copy.whole, written))
                applied = True
        elif old and not copy.whole and not _may_overlap(copy.text, old, old_lines):
            kept.append(copy)
    return (
        kept
        if applied
        else [*kept, _Copy(path, change.new, number, old is None, _written(change.new, old or "", number))]
    )


def _written(after: str, before: str, number: int) -> dict[str, int]:
    """The new lines that are long enough to tell one place from another."""
    added = set(after.split("\n")).difference(before.split("\n"))
    return dict.fromkeys((line for line in map(str.strip, added) if len(line) > 12), number)


def _may_overlap(text: str, old: str, old_lines: set[str]) -> bool:
    lines = [line.strip() for line in text.strip().split("\n")]
    at_an_edge = any(
        edge in lines[0] or edge in lines[-1] or lines[0] in edge or lines[-1] in edge for edge in old_lines
    )
    return old in text or at_an_edge or any(len(line) > 30 and line in old_lines for line in lines)


def _units(copy: _Copy, room: int) -> Iterator[list[str]]:
    """Definitions or sections that start and end in the copy; of one that is too large, those inside it."""
    lines = copy.text.strip("\n").split("\n")
    if copy.whole and len(lines) <= _SMALL_FILE:
        yield lines
        return
    is_prose, at = copy.path.endswith((".md", ".markdown")), 0
    while at < len(lines):
        line, end = lines[at], None
        if is_prose and _HEADING.match(line):
            end = next(
                (n for n in range(at + 1, len(lines)) if _HEADING.match(lines[n])),
                len(lines) if copy.whole else None,
            )
        elif not is_prose and (is_declaration(line) or _METHOD.match(line.strip())):
            end = _end_of_block(lines, at, copy.whole)
        start = at
        while (
            not is_prose
            and end
            and start
            and at - start < 30
            and lines[start - 1].lstrip().startswith(_ABOVE)
        ):
            start -= 1
        if end and tokens_in("\n".join(lines[start:end])) <= room * 2 // 3:
            yield "\n".join(lines[start:end]).rstrip().split("\n")
            at = end
        else:
            at += 1


def _end_of_block(lines: list[str], start: int, ends_file: bool) -> int | None:
    depth, opens = _indent(lines[start]), lines[start].rstrip().endswith(("{", "(", "["))
    for at in range(start + 1, min(start + 400, len(lines))):
        line = lines[at].strip()
        if not line or _indent(lines[at]) > depth:
            continue
        if _indent(lines[at]) < depth or not line.startswith((*_CLOSERS, "{")):
            # Inside braces this is a label or the text of a string. After it, one cannot tell.
            return None if opens or '"""' in line or "\n".join(lines[start:at]).count('"""') % 2 else at
        opens = line.endswith(("{", "(", "["))
        if not (opens or line.endswith(":")):
            return at + 1
    return len(lines) if ends_file and not opens and len(lines) <= start + 400 else None


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
