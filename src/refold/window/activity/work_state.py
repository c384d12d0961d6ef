"""Where the agent is in its work, from its last few steps."""

from itertools import takewhile

from refold.window.activity.steps import Step
from refold.window.activity.tracker import Activity
from refold.window.policy import WorkState

_RUN_LENGTH = 4  # replies


def work_state_of(activity: Activity) -> WorkState:
    now = activity.replies
    since_user = activity.words[-1].number if activity.words else -1
    if since_user == now:
        return "closed"
    start = max(now - _RUN_LENGTH, since_user)
    recent = list(takewhile(lambda step: step.number > start, reversed(activity.steps)))
    latest = [step for step in recent if step.number == now]
    if not any(step.outcome.failed for step in latest) and any(map(_closes_a_step, latest)):
        return "closed"
    failed_at = {step.number for step in recent if step.outcome.failed}
    passed_at = max((step.number for step in recent if _tests_passed(step)), default=0)
    if sum(number > passed_at for number in failed_at) >= 2:
        return "stuck"
    return "editing" if any(step.intent.kind == "edit" or step.outcome.failed for step in latest) else "open"


def _tests_passed(step: Step) -> bool:
    return bool(step.outcome.tally) and not step.outcome.failed


def _closes_a_step(step: Step) -> bool:
    finishes_task = step.intent.kind == "task" and "completed" in step.intent.headline
    return _tests_passed(step) or bool(step.intent.acts) or finishes_task
