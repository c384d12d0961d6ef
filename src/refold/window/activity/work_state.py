"""Where the agent is in its work, from its last few steps."""

from refold.window.activity.tracker import Activity
from refold.window.policy import WorkState

_RUN_LENGTH = 4  # replies


def work_state_of(activity: Activity) -> WorkState:
    now = activity.replies
    if activity.words and activity.words[-1].number == now:
        return "closed"
    since_user = activity.words[-1].number if activity.words else 0
    recent = []
    for step in reversed(activity.steps):
        if step.number <= max(now - _RUN_LENGTH, since_user):
            break
        recent.append(step)
    latest = [step for step in recent if step.number == now]
    if not any(step.outcome.failed for step in latest) and any(
        step.outcome.tests_passed
        or step.intent.acts
        or _finishes_task(step.intent.kind, step.intent.headline)
        for step in latest
    ):
        return "closed"
    failed_at = {step.number for step in recent if step.outcome.failed}
    passed_at = max((step.number for step in recent if step.outcome.tests_passed), default=0)
    if sum(number > passed_at for number in failed_at) >= 2:
        return "stuck"
    mid_edit = any(step.intent.kind == "edit" or step.outcome.failed for step in latest)
    return "editing" if mid_edit else "open"


def _finishes_task(kind: str, headline: str) -> bool:
    return kind == "task" and "completed" in headline
