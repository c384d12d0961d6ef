"""Writing the layers of a checkpoint for one cut, and checking them before anything relies on them."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from refold.window.activity.tracker import EARLIEST, Activity
from refold.window.branch import Branch
from refold.window.checkpoint import compose
from refold.window.checkpoint.cached_part import CachedPart, write_cached_part
from refold.window.checkpoint.rewritten_part import Additions, write_rewritten_part
from refold.wire.dialect import Piece
from refold.wire.message import Attachment, Json, Result
from refold.wire.shape import Cut
from refold.wire.size import part_tokens

_CACHED_SHARE = 0.5
_REFILL = 0.85  # a rewritten cached part leaves room for later layers
_MOST_ATTACHMENTS = 4
_STUB_TOKENS = 20
_LARGEST_ATTACHMENT_TURN = 4_000_000


class IncompleteCheckpoint(Exception):
    """refold's own fault: the fold must not go ahead."""


@dataclass(frozen=True)
class Brief:
    cut: Cut
    budget: int
    care: float
    has_tools: bool
    additions: Additions
    kept: Sequence[Piece] = ()  # cached layers that may stay as they are
    kept_until: int = 0
    attachments: bool = True
    can_recall: bool = False


@dataclass(frozen=True)
class Draft:
    extends: bool  # the brief's kept layers stay in front
    appended: list[Piece]
    rewritten: list[Piece]
    text: str  # all of it, as the model reads it


def write_checkpoint(branch: Branch, activity: Activity, brief: Brief) -> Draft:
    dialect, cut = branch.dialect, brief.cut.position
    span, cached, attachments = _cached_part(branch, activity, brief)
    kept = brief.kept if span.start > 0 else ()
    recent = [branch.message(position).text for position in range(cut, len(branch))]
    before = "\n".join([_text_of(branch, kept), *cached.words, cached.history])
    rewritten = write_rewritten_part(
        activity,
        cut,
        int(brief.budget * (1 - _CACHED_SHARE)),
        brief.additions,
        in_view="\n".join([before, *recent]),
        care=brief.care,
        can_recall=brief.can_recall,
    )
    summaries = [summary for position, summary in activity.provider_summaries if position in span]
    front: list[Json] = [dialect.summary_turn(summaries[-1])] if summaries else []
    tag = branch.ref(cut - 1)
    if brief.has_tools:
        front += compose.cached_messages(dialect, f"{tag}a", cached, attachments)
        running = [activity.running[call_id] for call_id in brief.cut.running if call_id in activity.running]
        loaded = {
            msgspec.json.encode(tool): tool for position, tool in activity.loaded_tools if position < cut
        }
        back = compose.carried_messages(dialect, f"{tag}b", running, list(loaded.values()))
        back += compose.as_data(dialect, f"{tag}c", "where the work stands", rewritten, has_tools=True)
    else:
        user_is_next = branch.shapes[cut].role == "user"
        back = front + compose.text_only_messages(
            dialect, cached, rewritten, attachments, user_is_next=user_is_next
        )
        front = []
        # The model made these calls itself, and their results are still to come.
        running = [activity.running[call_id] for call_id in brief.cut.running if call_id in activity.running]
        back += compose.carried_messages(dialect, f"{tag}b", running, ())
    appended, rewritten_pieces = (
        [dialect.piece(each) for each in front],
        [dialect.piece(each) for each in back],
    )
    text = _text_of(branch, [*kept, *appended, *rewritten_pieces])
    _check(text, cached, brief)
    return Draft(span.start > 0, appended, rewritten_pieces, text)


def _cached_part(
    branch: Branch, activity: Activity, brief: Brief
) -> tuple[range, CachedPart, list[Attachment]]:
    """Only what is new, if it fits whole behind the kept layers; otherwise all of it again."""
    cut, budget = brief.cut.position, int(brief.budget * _CACHED_SHARE)
    new, for_attachments = range(brief.kept_until, cut), budget // 3 if brief.attachments else 0
    if (
        brief.kept
        and brief.has_tools
        and not any(position in new for position, _ in activity.provider_summaries)
    ):
        room = budget - sum(piece.shape.tokens for piece in brief.kept)
        attachments = _attachments(branch, activity, new, for_attachments)
        room -= sum(map(part_tokens, attachments))
        cached = write_cached_part(activity, new, room, can_recall=True)
        if cached.whole and room > 0:
            return new, cached, attachments
    attachments = _attachments(branch, activity, range(cut), for_attachments)
    room = int(budget * _REFILL) - sum(map(part_tokens, attachments))
    whole = range(EARLIEST, cut)
    return whole, write_cached_part(activity, whole, room, can_recall=brief.can_recall), attachments


def _attachments(branch: Branch, activity: Activity, span: range, room: int) -> list[Attachment]:
    """Those of the last user turn that had any, and stubs that keep cited documents at their numbers."""
    latest = [each.position for each in activity.attachments[-1:]]
    kept: list[Attachment] = []
    most_stubs = max(room // _STUB_TOKENS, _MOST_ATTACHMENTS)
    for position in sorted(position for position in {*activity.documents, *latest} if position in span):
        message, note = branch.message(position), f"[folded; it is at {branch.ref(position)}]"
        may_stay = position in latest and branch.shapes[position].size <= _LARGEST_ATTACHMENT_TURN
        staying = message.of(Attachment)[-_MOST_ATTACHMENTS:] if may_stay else []
        in_results = [each for result in message.of(Result) for each in result.attachments]
        for attachment in (*in_results, *message.of(Attachment)):
            if attachment in staying and (room := room - part_tokens(attachment)) >= 0:
                kept.append(attachment)
            elif len(kept) < most_stubs and (stub := branch.dialect.citable_stub(attachment, note)):
                kept.append(stub)
    return kept


def _text_of(branch: Branch, pieces: Sequence[Piece]) -> str:
    return "\n".join(branch.dialect.read(msgspec.json.decode(piece.raw)).text for piece in pieces)


def _check(text: str, cached: CachedPart, brief: Brief) -> None:
    additions = brief.additions
    required = [*cached.words, cached.history, additions.records, additions.note, *additions.from_program]
    readable = text.replace("\u200b", "")
    if missing := sum(item.replace("\u200b", "") not in readable for item in required):
        raise IncompleteCheckpoint(f"{missing} of the items that the checkpoint must keep are not in it")
