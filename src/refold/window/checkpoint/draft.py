"""Writing the layers of a checkpoint for one cut, and checking them before anything relies on them."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from refold.window.activity.tracker import EARLIEST, Activity
from refold.window.branch import Branch
from refold.window.checkpoint import compose
from refold.window.checkpoint.conversation import Conversation, write_conversation
from refold.window.checkpoint.sections import Additions, write_sections
from refold.wire.dialect import Piece
from refold.wire.message import Attachment, Json, Result
from refold.wire.shape import Cut
from refold.wire.size import part_tokens, tokens_in

_CONVERSATION_SHARE = 0.8
_REFILL = 0.7  # a conversation that is written anew leaves room for later layers
# An agent that edits files keeps its work there, and its older remarks mostly report on them.
_RECORD_BESIDE_FILES = 16_000  # tokens
_MOST_ATTACHMENTS = 4
_LARGEST_ATTACHMENT_TURN = 4_000_000


class IncompleteCheckpoint(Exception):
    """refold's own fault: the fold must not go ahead."""


@dataclass(frozen=True)
class Brief:
    cut: Cut
    budget: int
    care: float
    can_recall: bool
    makes_up_calls: bool
    additions: Additions
    kept: Sequence[Piece] = ()  # layers of the conversation that may stay as they are
    kept_until: int = 0
    attachments: bool = True


@dataclass(frozen=True)
class Draft:
    extends: bool  # the brief's kept layers stay in front
    appended: list[Piece]
    rewritten: list[Piece]
    text: str  # all of it, as the model reads it


def write_checkpoint(branch: Branch, activity: Activity, brief: Brief) -> Draft:
    dialect, cut = branch.dialect, brief.cut.position
    span, conversation, attachments = _conversation(branch, activity, brief)
    kept = brief.kept if span.start > 0 else ()
    told = "\n".join([_text_of(branch, kept), *conversation.words, conversation.record])
    recent = [branch.message(position).text for position in range(cut, len(branch))]
    room = max(brief.budget - tokens_in(told) - sum(map(part_tokens, attachments)), 0)
    sections = write_sections(activity, cut, room, brief.additions, "\n".join([told, *recent]), brief.care)
    summaries = [summary for position, summary in activity.provider_summaries if position in span]
    front: list[Json] = [dialect.summary_turn(summaries[-1])] if summaries else []
    tag = branch.ref(cut - 1)
    running = [activity.running[call_id] for call_id in brief.cut.running if call_id in activity.running]
    if brief.makes_up_calls:
        front += compose.conversation_messages(dialect, f"{tag}a", conversation, attachments)
        loaded = {
            msgspec.json.encode(tool): tool for position, tool in activity.loaded_tools if position < cut
        }
        back = compose.carried_messages(dialect, f"{tag}b", running, list(loaded.values()))
        if sections or not (front or back):
            stands = sections or "Nothing is open."
            back += compose.as_data(dialect, f"{tag}c", "where things stand", stands, has_tools=True)
    else:
        user_is_next = branch.shapes[cut].role == "user"
        back = front + compose.text_only_messages(
            dialect, conversation, sections, attachments, user_is_next=user_is_next
        )
        front = []
        # The model made these calls itself, and their results are still to come.
        back += compose.carried_messages(dialect, f"{tag}b", running, ())
    appended, rewritten_pieces = (
        [dialect.piece(each) for each in front],
        [dialect.piece(each) for each in back],
    )
    text = _text_of(branch, [*kept, *appended, *rewritten_pieces])
    _check(text, conversation, brief)
    return Draft(span.start > 0, appended, rewritten_pieces, text)


def _conversation(
    branch: Branch, activity: Activity, brief: Brief
) -> tuple[range, Conversation, list[Attachment]]:
    """Only what is new, if it fits whole behind the kept layers; otherwise all of it again, aged."""
    cut, budget = brief.cut.position, int(brief.budget * _CONVERSATION_SHARE)
    for_record = min(int(_RECORD_BESIDE_FILES * brief.care), budget) if activity.works_on_files else budget
    new, for_attachments = range(brief.kept_until, cut), budget // 4 if brief.attachments else 0
    if brief.kept and not any(position in new for position, _ in activity.provider_summaries):
        attachments = _attachments(branch, activity, new, for_attachments)
        room = budget - sum(piece.shape.tokens for piece in brief.kept) - sum(map(part_tokens, attachments))
        recorded = sum(piece.shape.tokens for piece in brief.kept if piece.shape.closes)
        added = write_conversation(activity, new, room, for_record - recorded, can_recall=brief.can_recall)
        if added.whole and room > 0:
            return new, added, attachments
    attachments = _attachments(branch, activity, range(cut), for_attachments)
    share, whole = _REFILL if brief.makes_up_calls else 1, range(EARLIEST, cut)
    # Every stub stays, or citations would name the wrong source. They must not crowd out the user's words.
    room = int(budget * share) - min(sum(map(part_tokens, attachments)), budget // 2)
    return (
        whole,
        write_conversation(activity, whole, room, int(for_record * share), can_recall=brief.can_recall),
        attachments,
    )


def _attachments(branch: Branch, activity: Activity, span: range, room: int) -> list[Attachment]:
    """Those of the last user turn that had any, and stubs that keep cited documents at their numbers."""
    latest = [said.position for said in activity.words if said.attached and said.position >= 0][-1:]
    kept: list[Attachment] = []
    mark = branch.dialect.cited_result_mark
    searched = {*branch.positions_with(mark, span.stop), *branch.forgotten} if mark else set()
    for position in sorted(at for at in {*activity.documents, *latest, *searched} if at in span):
        message, note = branch.message(position), f"[folded; it is at {branch.ref(position)}]"
        may_stay = position in latest and branch.shapes[position].size <= _LARGEST_ATTACHMENT_TURN
        staying = message.of(Attachment)[-_MOST_ATTACHMENTS:] if may_stay else []
        in_results = [each for result in message.of(Result) for each in result.attachments]
        for attachment in (*in_results, *message.of(Attachment)):
            if attachment in staying and (room := room - part_tokens(attachment)) >= 0:
                kept.append(attachment)
            elif stub := branch.dialect.citable_stub(attachment, note):
                kept.append(stub)
        kept += branch.dialect.result_stubs(branch.original(position), note) if position in searched else ()
    return kept


def _text_of(branch: Branch, pieces: Sequence[Piece]) -> str:
    return "\n".join(branch.dialect.read(msgspec.json.decode(piece.raw)).text for piece in pieces)


def _check(text: str, conversation: Conversation, brief: Brief) -> None:
    additions = brief.additions
    required = [
        *conversation.words,
        conversation.record,
        additions.records,
        additions.note,
        *additions.from_program,
    ]
    readable = text.replace("\u200b", "")
    if missing := sum(item.replace("\u200b", "") not in readable for item in required):
        raise IncompleteCheckpoint(f"{missing} of the items that the checkpoint must keep are not in it")
