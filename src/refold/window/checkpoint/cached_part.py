"""The part of a checkpoint that later work does not outdate, and so can stay cached across folds."""

from dataclasses import dataclass

from refold.window.activity.tracker import Activity, Standing
from refold.window.checkpoint import attempts, words
from refold.window.checkpoint.budget import Item, Section, allot
from refold.wire.message import Json


@dataclass
class CachedPart:
    words: list[str]  # for the user's role
    instructions: list[Json]  # system messages, as they were sent
    history: str  # for a tool result
    whole: bool  # nothing was left out or shortened


def write_cached_part(activity: Activity, span: range, budget: int, *, can_recall: bool) -> CachedPart:
    said = Section(0.37, words.word_items(activity, span))
    standing = Section(0.20, words.standing_items(activity, span))
    kept = Section(0.04, attempts.kept_items(activity, span))
    failed = Section(0.20, attempts.failure_items(activity, span))
    done = Section(0.08, attempts.deed_items(activity, span))
    decided = Section(0.06, attempts.decision_items(activity, span), takes_spare=False)
    told = Section(0.04, attempts.answer_items(activity, span))
    attached = Section(0.01, words.attachment_items(activity, span), takes_spare=False)
    whole = allot([said, standing, kept, failed, done, decided, told, attached], budget)

    originals = [item.source.original for item in standing.kept if isinstance(item.source, Standing)]
    for_user = [item for item, original in zip(standing.kept, originals, strict=True) if original is None]
    spoken = [item.text for item in sorted([*for_user, *said.kept], key=lambda item: item.position)]
    if span.start <= 0 or spoken:
        spoken.insert(0, words.LATER_HEADING if span.start > 0 else words.HEADING)

    fixed = attempts.worked_since(activity, span)
    left_out = [
        (said.left_out, "user messages"),
        (standing.left_out, "instructions"),
        (kept.left_out, "results"),
    ]
    left_out += [(failed.left_out, "failures"), (done.left_out, "actions"), (decided.left_out, "decisions")]
    left_out += [(told.left_out, "answers"), (attached.left_out, "attachments")]
    history = [
        titled("Failed attempts (open: not seen to work since)", failed.kept),
        f"These failed calls have worked since: {' '.join(fixed)}" if fixed else "",
        titled("Already done; do not repeat", done.kept),
        titled("What you decided or promised, in your words", decided.kept),
        titled("What you told the user", told.kept),
        titled("What the user attached", attached.kept),
        titled("Results that always stay", kept.kept),
        words.left_out_line(left_out, can_recall),
    ]
    return CachedPart(spoken, [each for each in originals if each], "\n".join(filter(None, history)), whole)


def titled(title: str, items: list[Item]) -> str:
    return "\n".join([f"## {title}", *(item.text for item in items)]) if items else ""
