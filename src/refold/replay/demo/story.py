"""The demo's script: an agent surveys Python's standard library. No model is involved."""

import re
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from refold.errors import RefoldError
from refold.wire.message import Json

TASK = "Survey the standard library and list, in SURVEY.md, the exceptions that each module raises."
DECISION = "I decided to list each exception once for each module, because callers handle types, not lines."
RULE = "From now on, never count NotImplementedError: it only marks abstract methods."
FAILED_COMMAND = "python -m raises_report --strict SURVEY.md"
FAILURE = "python: No module named raises_report"

SYSTEM = "You are a careful engineer who surveys Python code. Work one step at a time."
TOOLS = {
    "read_file": ["path", "offset"],
    "edit_file": ["path", "old_string", "new_string"],
    "run": ["command"],
}

_CALLS = 300
_LINES_PER_READ = 90
_READS_PER_MODULE = 5
_END = "<!-- more -->"
_RAISE = re.compile(r"raise (\w+)\(")
# A function with a name of two words that raises, with a message, within its first lines.
_RAISE_WITH_TEXT = re.compile(r"""def (\w+_\w+)\(.*\n(?:.+\n){0,2}? +(raise \w+\(['"][^'"\n]{15,}['"].*)""")


@dataclass(frozen=True)
class Beat:
    """One reply of the agent, and what comes back: a tool's result, or else the user's next words."""

    says: str
    tool: str = ""
    input: Json | None = None
    answer: str = ""
    failed: bool = False
    pause: float = 8.0  # seconds until the next call


@dataclass(frozen=True)
class Story:
    beats: list[Beat]
    question: str
    query: str  # what the agent looks up, to answer it
    detail: str  # the line that it needs, which it read in its first calls


def write_story() -> Story:
    modules = _modules()
    beats = [Beat(f"{DECISION} I'll start the file.", "run", {"command": f"echo '{_END}' > SURVEY.md"})]
    ruled = False
    for number, (name, lines) in enumerate(modules):
        if len(beats) >= _CALLS:
            break
        beats += _survey(name, lines, skip="NotImplementedError" if ruled else "")
        if number == 11:
            beats.append(
                Beat("Checking the format.", "run", {"command": FAILED_COMMAND}, FAILURE, failed=True)
            )
        if number % 10 == 9:
            message = f"Survey modules up to {name}"
            beats.append(Beat("", "run", {"command": f'git commit -am "{message}"'}, f"[main] {message}"))
        if not ruled and len(beats) >= _CALLS // 2:
            ruled = True
            beats.append(Beat(f"{number + 1} modules are in SURVEY.md so far.", answer=RULE, pause=600))
    name, found = next(
        (name, m) for name, lines in modules if (m := _RAISE_WITH_TEXT.search("\n".join(lines)))
    )
    question = f"Remind me: what exactly does {found[1]} in {name} raise?"
    beats.append(Beat("The survey is finished.", answer=question, pause=30))
    return Story(beats, question, f"{name} {found[1]} raise", found[2])


def _modules() -> list[tuple[str, list[str]]]:
    modules = []
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py")):
        lines = path.read_text("utf-8", errors="replace").split("\n")[: _LINES_PER_READ * _READS_PER_MODULE]
        if _RAISE.search("\n".join(lines)):
            modules.append((path.name, lines))
    if len(modules) < 20:
        raise RefoldError("the demo reads the standard library's source files, and this Python has none")
    return modules


def _survey(name: str, lines: list[str], skip: str) -> Iterator[Beat]:
    for start in range(0, len(lines), _LINES_PER_READ):
        page = "\n".join(
            f"{n}\t{line}" for n, line in enumerate(lines[start : start + _LINES_PER_READ], start + 1)
        )
        yield Beat(
            "" if start else f"Next is {name}.",
            "read_file",
            {"path": f"lib/{name}", "offset": start + 1},
            page,
        )
    raised = sorted(set(_RAISE.findall("\n".join(lines))) - {skip})
    entry = f"- {name}: {', '.join(raised) or 'none'}\n{_END}"
    yield Beat("", "edit_file", {"path": "SURVEY.md", "old_string": _END, "new_string": entry}, "Edited.")
