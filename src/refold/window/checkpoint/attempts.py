"""What failed, what was done and what was decided, for a checkpoint."""

from refold.window.activity.calls import strings_in
from refold.window.activity.prose import clip
from refold.window.activity.steps import Step
from refold.window.activity.tracker import Activity, Failure
from refold.window.checkpoint.budget import Item, rarity
from refold.wire.message import input_text

_BRIEF, _FULL = 400, 12_000  # characters of an input
_ATTEMPTS_TOLD = 40
_ANSWER = 600  # characters


def failure_items(activity: Activity, span: range) -> list[Item]:
    items = []
    settings_seen: set[str] = set()
    failures = [f for f in activity.failures.values() if any(step.position in span for step in f.attempts)]
    for failure, rare in zip(
        failures, rarity([f.attempts[0].intent.headline for f in failures]), strict=True
    ):
        attempts = [step for step in failure.attempts if step.position in span]
        last = attempts[-1]
        times = f" ×{len(attempts)}" if len(attempts) > 1 else ""
        status = f"fixed at {failure.worked.ref}" if failure.worked else "open"
        call = _call_text(attempts[-_ATTEMPTS_TOLD:], settings_seen)
        reasons = _reasons(failure, attempts)
        brief, full = (
            "\n→ ".join(
                [f"- [{last.ref}] ({status}{times}) {_cut(call, limit)}", *(_cut(r, each) for r in reasons)]
            )
            for limit, each in ((_BRIEF, 240), (_FULL, 1_500))
        )
        items.append(
            Item(last.position, brief, (failure.worked is None, rare), full if full != brief else "")
        )
    return items


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[:limit] + "…"


def worked_since(activity: Activity, span: range) -> list[str]:
    """Failures that an earlier layer gives as open, and that a step in this one resolved."""
    return [
        failure.attempts[-1].ref
        for failure in activity.failures.values()
        if failure.worked and failure.worked.position in span and failure.attempts[-1].position < span.start
    ]


def _call_text(attempts: list[Step], settings_seen: set[str]) -> str:
    last = attempts[-1]
    assert last.call is not None
    if not last.intent.is_command:
        return f"{last.call.name} {input_text(last.call.input)}"
    # A shell's other arguments, such as its folder, are said once, and its numeric limits not at all.
    settings = []
    for fields in (step.call.input for step in attempts if step.call and isinstance(step.call.input, dict)):
        for key, value in fields.items():
            setting = f"{key}={input_text(value)}"
            if " ".join(strings_in(value)) not in ("", last.intent.headline) and setting not in settings_seen:
                settings_seen.add(setting)
                settings.append(setting)
    return last.intent.headline + (f"  ({', '.join(settings)})" if settings else "")


def _reasons(failure: Failure, attempts: list[Step]) -> list[str]:
    """One line for each different error, and one more for the last if it still stands."""
    lines = [step.outcome.why[0] for step in attempts[-_ATTEMPTS_TOLD:]]
    if failure.worked is None:
        lines += [line for line in attempts[-1].outcome.why[1:2] if len(line) < 240]
    return list(dict.fromkeys(lines))


def deed_items(activity: Activity, span: range) -> list[Item]:
    deeds = [step for step in activity.deeds if step.position in span]
    lines = [_deed(step) for step in deeds]
    return [
        Item(step.position, f"- [{step.ref}] {line}", (bool(step.intent.acts), rare))
        for step, line, rare in zip(deeds, lines, rarity(lines), strict=True)
    ]


def _deed(step: Step) -> str:
    if step.intent.is_command or step.call is None:
        return f"{clip(step.intent.acts or step.intent.headline, 90)} → {clip(step.output, 90) or 'ok'}"
    return f"{step.call.name} {clip(input_text(step.call.input), 300)} → {clip(step.output, 200)}"


def decision_items(activity: Activity, span: range) -> list[Item]:
    found = {
        remark.text: (strength, remark)
        for strength, remark in activity.commitments
        if remark.position in span
    }
    # The oldest decisions shape all later work, and the newest are still being carried out.
    early = {id(remark) for strength, remark in activity.commitments[:12] if strength > 1}
    return [
        Item(
            remark.position,
            f"- [{remark.ref}] {clip(remark.text, 300)}",
            (rare, strength, id(remark) in early),
        )
        for (strength, remark), rare in zip(found.values(), rarity(list(found)), strict=True)
    ]


def answer_items(activity: Activity, span: range) -> list[Item]:
    """A promise can be worded in any way and in any language, so cues alone would lose most."""
    if activity.works_on_files:
        return []
    listed = {remark.text for _, remark in activity.commitments}
    found = {
        each.text: each for each in activity.answers if each.position in span and each.text not in listed
    }
    return [
        Item(each.position, f"- [{each.ref}] {clip(text, _ANSWER)}", (rare, len(text) <= _ANSWER))
        for (text, each), rare in zip(found.items(), rarity(list(found)), strict=True)
    ]


def kept_items(activity: Activity, span: range) -> list[Item]:
    items = []
    for step in activity.kept.values():
        if step.position in span:
            heading = f"### [{step.ref}] {clip(step.intent.headline, 200)}\n"
            items.append(Item(step.position, heading + clip(step.result, 300), fuller=heading + step.result))
    return items
