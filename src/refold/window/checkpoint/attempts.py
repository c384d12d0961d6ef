"""What failed, what was done and what was decided, for a checkpoint."""

from collections.abc import Iterator

from refold.window.checkpoint.budget import Item, rarity
from refold.window.dossier import Dossier, Failure
from refold.window.reading.calls import strings_in
from refold.window.reading.prose import clip
from refold.window.steps import Step
from refold.wire.message import input_text

_LONGEST_INPUT = 6_000
_LONGEST_REASON = 400
_REASONS_PER_CALL = 40


def failure_items(dossier: Dossier, span: range) -> list[Item]:
    items = []
    settings_seen: set[str] = set()
    failures = [f for f in dossier.failures.values() if any(step.position in span for step in f.attempts)]
    for failure, rare in zip(
        failures, rarity([f.attempts[0].intent.headline for f in failures]), strict=True
    ):
        attempts = [step for step in failure.attempts if step.position in span]
        told_before = failure.attempts[0].position < span.start
        last = attempts[-1]
        call = clip(last.intent.headline, 100) if told_before else _whole_call(last, settings_seen)
        times = f" ×{len(attempts)}" if len(attempts) > 1 else ""
        status = f"later worked [{failure.worked.ref}]" if failure.worked else "not seen to work since"
        reasons = "".join(f"\n  → {reason}" for reason in _reasons(failure, attempts))
        text = f"- [{last.ref}]{times} {call}{reasons}\n  ({status})"
        items.append(Item(last.position, text, (failure.worked is None, rare)))
    return items


def worked_since(dossier: Dossier, span: range) -> list[str]:
    """Failures that an earlier layer gives as open, and that a step in this one resolved."""
    return [
        failure.attempts[-1].ref
        for failure in dossier.failures.values()
        if failure.worked and failure.worked.position in span and failure.attempts[-1].position < span.start
    ]


def _whole_call(step: Step, settings_seen: set[str]) -> str:
    assert step.call is not None
    fields = step.call.input if isinstance(step.call.input, dict) else {"input": step.call.input}
    shown = {}
    for key, value in fields.items():
        if step.intent.is_command and value != step.intent.headline:
            # A shell's settings, such as its folder, are said once; its limits not at all.
            if not any(strings_in(value)) or f"{key}={value}" in settings_seen:
                continue
            settings_seen.add(f"{key}={value}")
        shown[key] = value
    text = input_text(shown)
    if len(text) > _LONGEST_INPUT:
        text = f"{text[:_LONGEST_INPUT]}… [the rest is at {step.call_ref}]"
    return f"{step.call.name} {text}"


def _reasons(failure: Failure, attempts: list[Step]) -> Iterator[str]:
    """One line for each different error, and more for the last if it still stands."""
    lines = [step.outcome.why[0] for step in attempts[-_REASONS_PER_CALL:]]
    if failure.worked is None:
        lines += attempts[-1].outcome.why[1:3]
    for line in dict.fromkeys(lines):
        yield line if len(line) <= _LONGEST_REASON else line[:_LONGEST_REASON] + "…"


def deed_items(dossier: Dossier, span: range) -> list[Item]:
    deeds = [step for step in dossier.deeds if step.position in span]
    lines = [_deed(step) for step in deeds]
    return [
        Item(step.position, f"- [{step.ref}] {line}", (bool(step.intent.acts), rare))
        for step, line, rare in zip(deeds, lines, rarity(lines), strict=True)
    ]


def _deed(step: Step) -> str:
    if step.intent.is_command or step.call is None:
        return f"{clip(step.intent.acts or step.intent.headline, 60)} → {clip(step.output, 100)}"
    return f"{step.call.name} {clip(input_text(step.call.input), 300)} → {clip(step.output, 200)}"


def decision_items(dossier: Dossier, span: range) -> list[Item]:
    found = {
        remark.text: (strength, remark) for strength, remark in dossier.commitments if remark.position in span
    }
    # The oldest decisions shape all later work, and the newest are still being carried out.
    early = {id(remark) for strength, remark in dossier.commitments[:12] if strength > 1}
    return [
        Item(
            remark.position,
            f"- [{remark.ref}] {clip(remark.text, 300)}",
            (rare, strength, id(remark) in early),
        )
        for (strength, remark), rare in zip(found.values(), rarity(list(found)), strict=True)
    ]


def kept_items(dossier: Dossier, span: range) -> list[Item]:
    items = []
    for step in dossier.kept.values():
        if step.position in span:
            heading = f"### [{step.ref}] {clip(step.intent.headline, 200)}\n"
            items.append(Item(step.position, heading + clip(step.result, 300), fuller=heading + step.result))
    return items
