"""The parts of files that the agent has seen, with its later edits applied."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from refold.window.reading.calls import Change
from refold.window.steps import Step

NEVER = -1_000
_PASSAGE_LINES = 8
_LONGEST_LINE = 400
_LINE_NUMBER = re.compile(r"^ *\d+(?:→|\t|\| ?|: ?|-|$)", re.MULTILINE)
_SEARCH_HIT = re.compile(r"^(?:([\w./~@+-]+\.\w{1,8})[:-])?\d+[:-](.*)$", re.MULTILINE)
_TRAILING_NOTE = re.compile(r"\s*<system-reminder>.*", re.DOTALL)


@dataclass
class Excerpt:
    step: Step
    text: str
    from_search: bool = False


@dataclass
class File:
    path: str
    excerpts: list[Excerpt] = field(default_factory=list)
    edited: int = NEVER
    touched: int = NEVER
    edits: int = 0
    written_lines: dict[str, int] = field(default_factory=dict)  # each with the step that wrote it
    removed_lines: set[str] = field(default_factory=set)


@dataclass
class Passage:
    file: File
    excerpt: Excerpt
    place: tuple[int, int]  # which excerpt of the file, and which passage of that
    lines: list[str]
    written: int  # the last step that wrote in it
    readings: int = 1


def files_seen(steps: Iterable[Step]) -> list[File]:
    files: dict[str, File] = {}

    def file_at(path: str, step: Step) -> File:
        # One tool gives a path from the root and another from the working folder.
        file = files.setdefault("/".join(path.split("/")[-2:]), File(path))
        file.touched = step.number
        return file

    for step in steps:
        if step.outcome.failed:
            continue
        for change in step.intent.changes:
            _apply(file_at(change.path, step), change, step)
        if step.intent.kind == "read":
            file_at(step.intent.path, step).excerpts.append(Excerpt(step, _file_text(step.output)))
        elif step.intent.kind == "other":
            for path, lines in _search_hits(step).items():
                file_at(path, step).excerpts.append(Excerpt(step, "\n".join(lines), from_search=True))
    return list(files.values())


def _file_text(output: str) -> str:
    text = _TRAILING_NOTE.sub("", output) if "<system-reminder>" in output else output
    return _LINE_NUMBER.sub("", text) if _LINE_NUMBER.match(text) else text


def _search_hits(step: Step) -> dict[str, list[str]]:
    hits: dict[str, list[str]] = defaultdict(list)
    named = step.intent.path or next((name for name in reversed(step.input_names) if "." in name), "")
    for path, line in _SEARCH_HIT.findall(step.output, 0, 20_000):
        if path or named:
            hits[path or named].append(line)
    return hits


def _apply(file: File, change: Change, step: Step) -> None:
    if change.old is None:
        file.excerpts.clear()
    applied = False
    for excerpt in file.excerpts if change.old else ():
        if change.old and change.old in excerpt.text:
            excerpt.text = excerpt.text.replace(change.old, change.new, 1)
            applied = True
    if not applied:
        file.excerpts.append(Excerpt(step, change.new))
    new_lines = _telling_lines(change.new.split("\n"))
    file.removed_lines = (file.removed_lines | set(_telling_lines((change.old or "").split("\n")))) - set(
        new_lines
    )
    file.written_lines.update(dict.fromkeys(new_lines, step.number))
    file.edited = step.number
    file.edits += 1


def _telling_lines(lines: Iterable[str]) -> list[str]:
    """Lines long enough to tell one place in a file from another."""
    return [line for line in map(str.strip, lines) if len(line) >= 16]


def passages(file: File) -> Iterator[Passage]:
    """Newest first. What a later reading shows again is left out of an earlier one."""
    shown: dict[str, Passage] = {}
    for order, excerpt in reversed(list(enumerate(file.excerpts))):
        found = []
        for index, lines in enumerate(_paragraphs(excerpt.text)):
            telling = _telling_lines(lines)
            if telling and all(line in shown for line in telling):
                shown[telling[0]].readings += 1
                continue
            written = max((file.written_lines.get(line, NEVER) for line in telling), default=NEVER)
            found.append((Passage(file, excerpt, (order, index), lines, written), telling))
        for passage, telling in found:
            shown.update(dict.fromkeys(telling, passage))
            yield passage


def _paragraphs(text: str) -> Iterator[list[str]]:
    lines: list[str] = []
    for line in text.split("\n"):
        lines.append(line if len(line) <= 4 * _LONGEST_LINE else line[:_LONGEST_LINE] + "…")
        if len(lines) >= _PASSAGE_LINES or (len(lines) > 3 and not line.strip()):
            yield lines
            lines = []
    if lines:
        yield lines
