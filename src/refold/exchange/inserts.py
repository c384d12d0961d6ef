"""What refold appends to a session unasked: the briefing, corrections, and the notice that a fold is due."""

from collections.abc import Sequence

from refold.exchange.turn import Turn
from refold.hosts.authorship import split_by_author
from refold.memory import briefing
from refold.memory.caller import Briefing
from refold.window.activity.tracker import EARLIEST
from refold.window.checkpoint.cached_part import write_lasting
from refold.window.checkpoint.compose import as_data, lasting_messages, text_only_messages
from refold.window.cuts import place_for_insert
from refold.wire.message import Json, Text

_END_OF_PAST = "That is all from before the summary. Carry on from the latest turn above it."
_NOTICE = (
    "Notice from refold, not from the user: older turns will soon be folded. If this is a good moment, "
    "call refold_fold with a handover note{remember}. Otherwise just carry on."
)


def brief(turn: Turn) -> None:
    view, branch, memory = turn.view, turn.branch, turn.engine.memory
    position = place_for_insert(branch, view) if branch.scope else None
    if position is None:
        return
    new = range(max(view.seen, branch.last_reply().stop), len(branch))
    texts = [
        part.text
        for each in new
        if branch.shapes[each].role == "user"
        for part in branch.message(each).of(Text)
    ]
    typed = "\n".join(span for text in texts for author, span in split_by_author(text) if author == "person")
    with turn.session.using_store():
        if turn.session.previous is None:
            news = briefing.opening(memory, branch.scope, typed)
        else:
            news = briefing.update(memory, branch.scope, view.records, typed or None)
        view.records = news.records
        if news.text:
            _insert(turn, position, "records", news.text)


def invite_fold(turn: Turn) -> bool:
    """Once for each fold. False if the agent cannot be asked."""
    names = {tool.name for tool in turn.tools}
    position = place_for_insert(turn.branch, turn.view)
    if turn.view.noticed or position is None or "refold_fold" not in names or turn.request.forces_call:
        return False
    remember = ", after saving what matters with refold_remember" if "refold_remember" in names else ""
    _insert(turn, position, "notices", _NOTICE.format(remember=remember))
    turn.view.noticed = True
    return True


def carry_over(turn: Turn, budget: int, additions: Sequence[str] = ()) -> None:
    """After someone else's summary, which must stay first: the user's words, the failures and the records."""
    view, branch = turn.view, turn.branch
    position = place_for_insert(branch, view)
    if position is None:
        return
    lasting = write_lasting(turn.activity, range(EARLIEST, view.cut), budget // 2, can_recall=turn.can_recall)
    records = Briefing()
    if branch.scope and view.cut:
        records = briefing.for_checkpoint(
            turn.engine.memory, branch.scope, turn.session.id, view.records, budget // 10
        )
        view.records = records.records
    lasting.history = "\n".join(filter(None, [records.text, lasting.history, *additions, _END_OF_PAST]))
    if turn.can_recall:
        _add(turn, position, lasting_messages(turn.dialect, f"{branch.ref(position)}p", lasting, ()))
    else:
        _add(turn, position, text_only_messages(turn.dialect, lasting, "", (), user_is_next=False))


def _insert(turn: Turn, position: int, subject: str, text: str) -> None:
    tag = f"{turn.branch.ref(position)}{subject[0]}"
    _add(turn, position, as_data(turn.dialect, tag, subject, text, has_tools=turn.can_recall))


def _add(turn: Turn, position: int, messages: list[Json]) -> None:
    view, session = turn.view, turn.session
    earlier = list(session.pieces(view.inserts[position])) if position in view.inserts else []
    view.inserts[position] = session.keep_pieces([*earlier, *map(turn.dialect.piece, messages)])
