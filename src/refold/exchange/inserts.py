"""What refold appends to a session unasked: the briefing, passages, and the notice that a fold is due."""

from collections.abc import Sequence
from dataclasses import replace as changed

import msgspec
from msgspec.structs import replace

from refold.exchange.turn import Turn
from refold.hosts.authorship import split_by_author
from refold.memory import auto_recall, briefing
from refold.memory.caller import Briefing, Caller
from refold.window.activity.tracker import EARLIEST
from refold.window.checkpoint.compose import as_data, conversation_messages, text_only_messages
from refold.window.checkpoint.conversation import write_conversation
from refold.window.cuts import place_for_insert
from refold.window.reminders import cues_in, reminder
from refold.window.view import View
from refold.wire.message import Json, Text

_BESIDE_A_SUMMARY = 4_000  # tokens of the record
_END_OF_PAST = "That is all from before the summary. Carry on from the latest turn above it."
_NOTICE = (
    "Notice from refold, not from the user: older turns will soon be folded. If this is a good moment, "
    "call refold_fold with a handover note{remember}. Otherwise just carry on."
)


def briefed(turn: Turn) -> View:
    view, branch, memory = turn.view, turn.branch, turn.engine.memory
    position = place_for_insert(branch, view) if branch.scope else None
    if position is None:
        return view
    new = range(max(view.seen, branch.last_reply().stop), len(branch))
    texts = [
        part.text
        for each in new
        if branch.shapes[each].role == "user"
        for part in branch.message(each).of(Text)
    ]
    typed = "\n".join(span for text in texts for author, span in split_by_author(text) if author == "person")
    if turn.session.previous is None and not view.records:
        news = briefing.opening(memory, branch.scope, typed)
    else:
        news = briefing.update(memory, branch.scope, view.records, typed or None)
    recalled = _recalled(turn, typed) if typed and turn.engine.auto_recall else ""
    text = "\n\n".join(filter(None, [news.text, recalled]))
    return replace(_quoting(turn, position, "records", text) if text else view, records=news.records)


def reminded(turn: Turn) -> View:
    """Many models never look anything up, so what a new turn plainly refers to is brought back for them."""
    view, branch = turn.view, turn.branch
    position = place_for_insert(branch, view) if view.cut else None
    if position is None or not (
        cues := cues_in(branch, range(max(view.seen, branch.last_reply().stop), len(branch)))
    ):
        return view
    # A name that stands alone in the checkpoint's list tells the model nothing.
    listed = [
        piece for layer in view.layers if layer.kind == "passing" for piece in turn.session.pieces(layer.blob)
    ]
    shown = [
        piece
        for piece in turn.pieces(branch.last_reply().stop)
        if not turn.may_make_up_calls or piece not in listed
    ]
    text = reminder(branch, view.cut, cues, shown, lambda: turn.session.activity)
    return _quoting(turn, position, "what this refers to", text) if text and turn.fits else view


def inviting_fold(turn: Turn) -> View | None:
    """Once for each fold. None if the agent cannot be asked."""
    names = {tool.name for tool in turn.tools}
    position = place_for_insert(turn.branch, turn.view)
    if turn.view.noticed or position is None or "refold_fold" not in names or turn.request.forces_call:
        return None
    remember = ", after saving what matters with refold_remember" if "refold_remember" in names else ""
    return replace(_quoting(turn, position, "notices", _NOTICE.format(remember=remember)), noticed=True)


def carried_over(turn: Turn, additions: Sequence[str] = ()) -> View:
    """After someone else's summary, which must stay first: the conversation in brief, and the records."""
    view, branch, budget = turn.view, turn.branch, turn.checkpoint_budget
    position = place_for_insert(branch, view)
    if position is None:
        return view
    span = range(EARLIEST, view.cut)
    told = write_conversation(
        turn.session.activity, span, budget // 2, _BESIDE_A_SUMMARY, can_recall=turn.can_recall
    )
    records = Briefing(records=view.records)
    if branch.scope and view.cut:
        records = briefing.for_checkpoint(
            turn.engine.memory, branch.scope, turn.session.id, view.records, budget // 10
        )
    told = changed(
        told, record="\n".join(filter(None, [told.record, records.text, *additions, _END_OF_PAST]))
    )
    if turn.may_make_up_calls:
        messages = conversation_messages(turn.dialect, f"{branch.ref(position)}p", told, ())
    else:
        messages = text_only_messages(turn.dialect, told, "", (), user_is_next=False)
    return replace(_adding(turn, position, messages), records=records.records)


def _recalled(turn: Turn, typed: str) -> str:
    session, branch = turn.session, turn.branch
    given = b"".join(map(session.body, turn.view.inserts.values()))
    # What the client has trimmed from this session is as far away as an earlier one.
    sent = [entry for position, entry in enumerate(branch.ids) if position not in branch.trimmed]
    own = "" if branch.trimmed else session.id
    caller = Caller(branch.scope, own, session.now, sent, room=turn.gauge.room // 8)
    return auto_recall.passages_for(
        turn.engine.memory, caller, typed, lambda text: msgspec.json.encode(text)[1:-1] in given
    )


def _quoting(turn: Turn, position: int, subject: str, text: str) -> View:
    tag = f"{turn.branch.ref(position)}{subject[0]}"
    return _adding(
        turn, position, as_data(turn.dialect, tag, subject, text, has_tools=turn.may_make_up_calls)
    )


def _adding(turn: Turn, position: int, messages: list[Json]) -> View:
    view, session = turn.view, turn.session
    earlier = session.pieces(view.inserts[position]) if position in view.inserts else ()
    blob = session.keep_pieces([*earlier, *map(turn.dialect.piece, messages)])
    return replace(view, inserts={**view.inserts, position: blob})
