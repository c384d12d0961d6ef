"""A call's line in the conversation, which says what came of it. It speaks only of that moment."""

import re

from refold.window.activity.calls import strings_in
from refold.window.activity.edits import Change
from refold.window.activity.effects import is_deed
from refold.window.activity.names import declared_in
from refold.window.activity.prose import abridged, clip
from refold.window.activity.shell import Command
from refold.window.activity.steps import Step
from refold.window.checkpoint.ageing import Form, Item
from refold.wire.message import input_text

_SHORT_OUTPUT = 160  # characters; so short a result is its own best account
_WHOLE_INPUT = 1_500
_REPORT = 4_000
_PROPOSAL = 6_000
_LONG_PATH = re.compile(
    r"(?<![\w./:~$)-])/(?:[\w.@-]{1,80}/){2,20}?([\w.@-]{1,80}/[\w.@*-]{0,80})(?![\w.@*/-])"
)
_COMMENT = re.compile(r"^[ \t]{0,40}(?://|#|/\*\*|\"\"\") ?(\w.{19,})", re.MULTILINE)
_PROSE_LINE = re.compile(r"^(?![#|`])(\S.{29,})", re.MULTILINE)
_TITLE = re.compile(r"(#{1,3} .{1,120})\n(?=(?s:.){2000})")  # of a long page
_TELLING_OPTIONS = ("--amend", "--force", "-f", "--force-with-lease", "--delete", "--draft")
_PLUMBING = ("head", "tail", "echo")


def item_for(step: Step, age: int) -> Item | None:
    intent, outcome, lead = step.intent, step.outcome, f"- [{step.ref}] "
    if outcome.rejected or intent.kind == "question":
        return Item("answers of the user", age, [Form(lead + _put_to_user(step), 1_000)])
    if outcome.failed:
        whole, brief = (lead + failure_text(step, limit) for limit in (_WHOLE_INPUT, 160))
        return Item("failures", age, [Form(whole, 16), Form(brief, 32)])
    if intent.kind == "proposal":
        plan, answer = str(step.call.input["plan"]), clip(step.output.partition("\n")[0], 100)
        forms = [
            Form(f"{lead}You proposed:\n{abridged(plan, n)}\n→ {answer}", p)
            for n, p in ((_PROPOSAL, 4), (600, 16))
        ]
        return Item("plans", age, forms)
    if intent.kind == "delegate":
        return report_item(f"{lead}{step.call.name} {_subject(step)} reported", step.output, age)
    if intent.kind in ("plan", "task") or outcome.running_as:
        return None
    if intent.kind == "read" and (step.lines > 1 or len(step.output) > _SHORT_OUTPUT):
        return Item("calls", age, [Form(short_path(intent.path), 1)], verb="read")
    if intent.kind == "edit":
        return Item(
            "calls",
            age,
            [Form(_edited(step, explains=True), 1), Form(_edited(step, explains=False), 2)],
            verb="edited",
        )
    if intent.kind == "look" and intent.is_of_files and len(step.output) > _SHORT_OUTPUT:
        return Item("calls", age, [Form(f"{call_text(step, 60)} ({step.lines} lines)", 1)], verb="looked at")
    full = f"{lead}{call_text(step, 200)} → {result_text(step)}"
    return Item(
        "calls",
        age,
        [Form(full, 16 if intent.acts else 4 if intent.kind == "deed" else 2 - (intent.kind == "look"))],
    )


def report_item(label: str, text: str, age: int) -> Item:
    forms = [
        Form(f"{label}:\n{quoted(abridged(text.strip(), n))}", p)
        for n, p in ((_REPORT, 1), (1_500, 4), (500, 8))
    ]
    return Item("reports", age, forms)


def quoted(text: str) -> str:
    """So that no line of someone else's can pass for a turn."""
    return "\n".join(f"> {line}" for line in text.splitlines() if line.strip())


def short_path(path: str) -> str:
    return clip("/".join(path.split("/")[-2:]), 100)


def call_text(step: Step, limit: int) -> str:
    intent = step.intent
    if intent.is_command:
        return f"$ {clip(_script_text(step), limit)}"
    if intent.is_of_files:
        fields = step.call.input
        return clip(f"{step.call.name} {fields.get('pattern', '')} {short_path(intent.path)}", limit)
    return f"{step.call.name} {clip(input_text(step.call.input), 2 * limit)}".rstrip()


def _script_text(step: Step) -> str:
    """Without its settings and what only trims its output, and with the ends of long paths."""
    commands = step.intent.commands
    if step.intent.acts and step.outcome.receipts:  # which say the rest
        told = (each for each in commands if is_deed(each) or each.words[:2] == ("git", "add"))
        return "; ".join(map(_verb_of, told)) + place_of(step)
    if "<<" in step.intent.headline or len(step.intent.headline) > 500:
        return _LONG_PATH.sub(r"…/\1", step.intent.headline[:2_000])
    parts = [
        ("| " if command.piped else "; ")
        + " ".join(
            [
                *(f'"{word}"' if " " in word else word for word in command.words),
                *(f"> {path}" for path in (*command.writes, *command.appends)),
            ]
        )
        for command in commands
        if command.program not in _PLUMBING or command.writes or command.appends or command is commands[0]
    ]
    stops_early = step.outcome.failed and not re.search(r"[;\n]|\|\|", step.intent.headline)
    return _LONG_PATH.sub(r"…/\1", " ".join(parts)[2:].replace(" ; ", " && " if stops_early else "; "))


def _verb_of(command: Command) -> str:
    options = [word for word in command.words if word in _TELLING_OPTIONS]
    return " ".join([*command.words[: 2 + (command.program == "gh")], *options])


def place_of(step: Step) -> str:
    """For a script that first goes to another folder."""
    commands = step.intent.commands
    return (
        f" (in {short_path(commands[-1].folder)})"
        if commands and "cd " in step.intent.headline and commands[-1].folder
        else ""
    )


def result_text(step: Step) -> str:
    outcome, output = step.outcome, step.output.strip()
    if outcome.failed:
        return f"failed: {clip(outcome.why[0], 200)}"
    if outcome.receipts and step.intent.acts:
        return clip("; ".join(outcome.receipts), 240)
    if outcome.tally:
        return outcome.tally
    if len(output) <= _SHORT_OUTPUT:
        return clip(output, _SHORT_OUTPUT) or "no output"
    if step.intent.checks:
        return "no failure shown"
    if not step.intent.is_command and (title := _TITLE.match(output)):  # what follows is mostly a site's menu
        return title[1]
    return f"{clip(output, _SHORT_OUTPUT)}" + f" ({step.lines} lines)" * (step.lines > 5)


def failure_text(step: Step, limit: int) -> str:
    """The call as it was made, if it is no longer than `limit`, and the lines that say why it failed."""
    whole = _whole_call(step)
    if len(whole) > limit:
        whole = (
            f"{step.call.name} {short_path(step.intent.path)}"
            if step.intent.changes
            else clip(f"$ {step.intent.headline}", 160)
            if step.intent.is_command
            else call_text(step, 160)
        )
    causes = [
        line if len(line) <= 400 else line[:240] + "…" for line in step.outcome.why[: 1 + (limit > 160)]
    ]
    # That is also how a search says that it found nothing, and a diff that it found something.
    verdict = "non-zero exit" if step.intent.is_command and step.intent.kind == "look" else "failed"
    return f"{whole} → {verdict}: {' | '.join(causes)}"


def _whole_call(step: Step) -> str:
    fields, script = step.call.input, step.intent.headline
    if not step.intent.is_command or not isinstance(fields, dict):
        return f"{step.call.name} {input_text(fields)}"
    others = [
        text for value in fields.values() if (text := " ".join(strings_in(value))) and script not in text
    ]
    return f"$ {script}" + (f"  ({', '.join(others)})" if others else "")


def _put_to_user(step: Step) -> str:
    fields = step.call.input if isinstance(step.call.input, dict) else {}
    if step.intent.kind != "question":
        call = f"You proposed:\n{abridged(fields['plan'], 600)}\n" if step.intent.kind == "proposal" else ""
        call = call or (_whole_call(step) if len(_whole_call(step)) < 400 else call_text(step, 160))
        return f"{call} → not run. The host said:\n{quoted(abridged(step.output, 4_000))}"
    asked = input_text(fields.get("questions") or fields)
    answer = quoted(abridged(step.output, 8_000))
    return f"You asked through {step.call.name}: {clip(asked, 1_500)}\nIts answer:\n{answer}"


def _subject(step: Step) -> str:
    fields = step.call.input if isinstance(step.call.input, dict) else {}
    return f'"{clip(str(fields.get("description") or input_text(step.call.input)), 120)}"'


def _edited(step: Step, *, explains: bool) -> str:
    said = []
    for event in step.intent.events[:12]:
        changes = [change for change in step.intent.changes if change.path == event.path]
        before = declared_in("\n".join(change.old or "" for change in changes))
        after = declared_in("\n".join(change.new for change in changes))
        added, gone = (
            [name for name in after if name not in before],
            [name for name in before if name not in after],
        )
        notes: list[str] = [event.fate.replace("written", "written whole")] * (event.fate != "changed")
        notes += [
            f"{sign} {' '.join(names[:8])}" for sign, names in (("added", added), ("removed", gone)) if names
        ]
        within = [name for name in after if name in before]
        notes += [f"in {' '.join(within[:3])}"] * bool(within)
        if explains and (sentence := _explanation(changes, event.path)):
            notes.append(f'wrote "{sentence}"')
        said.append(short_path(event.path) + (f" ({'; '.join(notes)})" if notes else ""))
    return ", ".join(said)


def _explanation(changes: list[Change], path: str) -> str:
    """The first comment or prose that an edit adds, which is the agent's own account of it."""
    pattern = _PROSE_LINE if path.endswith((".md", ".rst", ".txt")) else _COMMENT
    added = (
        found
        for each in changes
        for found in pattern.findall(each.new, 0, 5_000)
        if found not in (each.old or "")
    )
    return clip(next(added, ""), 120)
