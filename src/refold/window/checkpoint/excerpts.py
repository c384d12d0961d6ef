"""The parts of files that the agent has seen, with its later edits applied."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from refold.window.activity.calls import Change
from refold.window.activity.steps import Step

NEVER = -1_000
_PASSAGE_LINES = 10
_LONGEST_LINE = 400
_LINE_NUMBER = re.compile(r"^ *\d+(?:→|\t|\| ?|: ?|-|$)", re.MULTILINE)
_SEARCH_HIT = re.compile(r"^(?:([\w./~@+-]+\.\w{1,8})[:-])?\d+[:-](.*)$", re.MULTILINE)
_TRAILING_NOTE = re.compile(r"\s*<system-reminder>.*", re.DOTALL)


@dataclass
class Excerpt:
    step: Step
    text: str
    from_search: bool = False
    outdated: set[str] = field(default_factory=set)  # lines removed by an edit that it holds only part of


@dataclass
class File:
    path: str
    excerpts: list[Excerpt] = field(default_factory=list)
    edited: int = NEVER
    touched: int = NEVER
    written_lines: dict[str, int] = field(default_factory=dict)  # each with the step that wrote it


@dataclass
class Passage:
    file: File
    excerpt: Excerpt
    place: tuple[int, int]  # which excerpt of the file, and which passage of that
    lines: list[str]
    written: int  # the last step that wrote in it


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
    new_lines = _telling_lines(change.new.split("\n"))
    removed = set(_telling_lines((change.old or "").split("\n"))).difference(new_lines)
    applied = False
    for excerpt in file.excerpts:
        if change.old and change.old in excerpt.text:
            excerpt.text = excerpt.text.replace(change.old, change.new, -1 if change.everywhere else 1)
            applied = True
        else:
            excerpt.outdated |= {line for line in removed if len(line) >= 30}
    if not applied:
        file.excerpts.append(Excerpt(step, change.new))
    file.written_lines.update(dict.fromkeys(new_lines, step.number))
    file.edited = step.number


def _telling_lines(lines: Iterable[str]) -> list[str]:
    """Lines long enough to tell one place in a file from another."""
    return [line for line in map(str.strip, lines) if len(line) >= 16]


def passages(file: File) -> Iterator[Passage]:
    """Newest first. What a later reading shows again is left out of an earlier one."""
    shown: set[str] = set()
    for order, excerpt in reversed(list(enumerate(file.excerpts))):
        found = []
        for index, lines in enumerate(_paragraphs(excerpt.text)):
            telling = _telling_lines(lines)
            if shown.issuperset(telling) or not excerpt.outdated.isdisjoint(telling):
                continue
            written = max((file.written_lines.get(line, NEVER) for line in telling), default=NEVER)
            found.append((Passage(file, excerpt, (order, index), lines, written), telling))
        for passage, telling in found:
            shown.update(telling)
            yield passage


def _paragraphs(text: str) -> list[list[str]]:
    """Runs of lines that end at a blank line where they can. A short end joins the run before it."""
    runs: list[list[str]] = [[]]
    for line in text.strip("\n").split("\n"):
        if len(runs[-1]) >= _PASSAGE_LINES or (len(runs[-1]) > 4 and not runs[-1][-1].strip()):
            runs.append([])
        runs[-1].append(line if len(line) <= 4 * _LONGEST_LINE else line[:_LONGEST_LINE] + "…")
    if len(runs) > 1 and len(runs[-1]) < 4:
        runs[-2:] = [runs[-2] + runs[-1]]
    return runs
