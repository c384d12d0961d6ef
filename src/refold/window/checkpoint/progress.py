"""Where the work stands: the plan, the to-do list and the latest steps."""

import re

from refold.window.activity.calls import strings_in
from refold.window.activity.prose import clip
from refold.window.activity.steps import Step
from refold.window.activity.tracker import Activity
from refold.window.checkpoint.budget import Item

_STEPS_SHOWN = 6
_PLAN_STAYS_WHOLE = 60  # replies
_FINISHED = ("completed", "done", "deleted", "cancelled")


def plan_items(activity: Activity, cut: int) -> list[Item]:
    latest = {step.intent.headline: step for step in activity.plans}
    items = []
    for step in (step for step in latest.values() if step.position < cut and step.call):
        assert step.call is not None
        text = f"[{step.call_ref}] " + "\n".join(_plan_lines(step.call.input))
        if "- (completed) " in text and not re.search(r"^- \((?!completed)", text, re.MULTILINE):
            continue
        whole = activity.replies - step.number < _PLAN_STAYS_WHOLE and len(text) > 600
        items.append(Item(step.position, text if len(text) <= 600 else text[:600] + "…", fuller=text * whole))
    return items + _open_tasks(activity, cut)


def _plan_lines(fields: dict[str, object]) -> list[str]:
    lines = []
    for value in fields.values():
        for entry in value if isinstance(value, list) else [value]:
            if isinstance(entry, dict):
                title = next(
                    strings_in({key: text for key, text in entry.items() if key not in ("status", "id")}), ""
                )
                lines.append(f"- ({entry.get('status', 'open')}) {title}")
            elif isinstance(entry, str):
                lines.append(entry)
    return lines


def _open_tasks(activity: Activity, cut: int) -> list[Item]:
    """For to-do lists that are kept one call at a time."""
    tasks: dict[str, tuple[Step, str, str]] = {}
    for step in activity.tasks:
        fields = step.call.input if step.call else {}
        given = next((value for key, value in fields.items() if key.lower().endswith("id")), None)
        made = re.search(r"\d+", step.output)
        key = str(given or (made[0] if made else step.ref))
        first, title, status = tasks.get(key, (step, "", "open"))
        tasks[key] = (
            first,
            fields.get("subject") or fields.get("title") or title,
            fields.get("status") or status,
        )
    return [
        Item(step.position, f"- [{step.call_ref}] #{key} ({status}) {clip(str(title), 160)}")
        for key, (step, title, status) in tasks.items()
        if title and status not in _FINISHED and step.position < cut
    ]


def latest_items(activity: Activity, cut: int) -> list[Item]:
    steps = [step for step in activity.steps if step.position < cut][-_STEPS_SHOWN:]
    remarks = [remark for remark in activity.remarks if remark.position < cut and not remark.by_user]
    items = [Item(step.position, f"- [{step.ref}] {_step_line(step)}") for step in steps]
    # The user's latest turn often refers to the answer before it: "do the second one".
    answer = next((remark for remark in reversed(activity.remarks) if remark.closes_turn), None)
    for remark in remarks[-2:]:
        if remark is not answer and (not steps or remark.number >= steps[0].number):
            items.append(Item(remark.position, f"- [{remark.ref}] You said: {clip(remark.text, 400)}", (1,)))
    if answer and answer.position < cut and activity.replies - answer.number < 25:
        label = f"- [{answer.ref}] Your last answer to the user: "
        items.append(Item(answer.position, label + clip(answer.text, 500), (2,), label + answer.text[:2_500]))
    return items


def _step_line(step: Step) -> str:
    headline = clip(step.intent.headline, 130)
    if step.outcome.failed:
        return f"{headline} → failed"
    if step.intent.kind in ("read", "edit", "plan", "task"):
        return headline
    lines = step.output.count("\n") + 1
    return f"{headline} → {clip(step.output, 100) or 'no output'}" + (
        f" ({lines} lines)" if lines > 3 else ""
    )
