"""What refold appends to a session unasked: the briefing, corrections, passages, and the notice of a fold."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from refold.exchange.turn import Turn
from refold.hosts.authorship import split_by_author
from refold.memory import auto_recall, briefing
from refold.memory.caller import Briefing, Caller
from refold.window.activity.tracker import EARLIEST
from refold.window.checkpoint.cached_part import write_cached_part
from refold.window.checkpoint.compose import as_data, cached_messages, text_only_messages
from refold.window.cuts import place_for_insert
from refold.window.view import View
from refold.wire.message import Json, Text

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
    new = range(max(view.seen, branch.last_whole_reply().stop), len(branch))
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


def inviting_fold(turn: Turn) -> View | None:
    """Once for each fold. None if the agent cannot be asked."""
    names = {tool.name for tool in turn.tools}
    position = place_for_insert(turn.branch, turn.view)
    if turn.view.noticed or position is None or "refold_fold" not in names or turn.request.forces_call:
        return None
    remember = ", after saving what matters with refold_remember" if "refold_remember" in names else ""
    return replace(_quoting(turn, position, "notices", _NOTICE.format(remember=remember)), noticed=True)


def carried_over(turn: Turn, additions: Sequence[str] = ()) -> View:
    """After someone else's summary, which must stay first: the user's words, the failures and the records."""
    view, branch, budget = turn.view, turn.branch, turn.checkpoint_budget
    position = place_for_insert(branch, view)
    if position is None:
        return view
    cached = write_cached_part(
        turn.session.activity, range(EARLIEST, view.cut), budget // 2, can_recall=turn.can_recall
    )
    records = Briefing(records=view.records)
    if branch.scope and view.cut:
        records = briefing.for_checkpoint(
            turn.engine.memory, branch.scope, turn.session.id, view.records, budget // 10
        )
    cached.history = "\n".join(filter(None, [records.text, cached.history, *additions, _END_OF_PAST]))
    if turn.may_make_up_calls:
        messages = cached_messages(turn.dialect, f"{branch.ref(position)}p", cached, ())
    else:
        messages = text_only_messages(turn.dialect, cached, "", (), user_is_next=False)
    return replace(_adding(turn, position, messages), records=records.records)


def _recalled(turn: Turn, typed: str) -> str:
    session, branch = turn.session, turn.branch
    given = b"".join(map(session.body, turn.view.inserts.values()))
    caller = Caller(branch.scope, session.id, session.now, branch.ids, room=turn.gauge.room // 8)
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
