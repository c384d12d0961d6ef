"""The tools that refold answers itself."""

from functools import cache

from msgspec.structs import replace

from refold.errors import StoreError
from refold.exchange.engine import logger
from refold.exchange.session.placing import positions_in
from refold.exchange.turn import Turn
from refold.memory import tools as memory_tools
from refold.memory.caller import Caller
from refold.window.checkpoint.prompts import LONGEST_NOTE
from refold.window.view import View
from refold.wire.message import Result, ToolCall, ToolSpec
from refold.wire.size import tokens_in

_MOST_HELD = 200  # records
MOST_CALLS_PER_TURN = 10

FOLD = ToolSpec(
    "refold_fold",
    "Archive older turns, keeping your handover note. Use when a sub-task has closed, not mid-derivation "
    "or when stuck.",
    {"type": "object", "properties": {"note": {"type": "string"}}, "required": ["note"]},
)


@cache
def specs(scoped: bool) -> list[ToolSpec]:
    return [*memory_tools.specs(scoped), FOLD]


def caller_of(turn: Turn) -> Caller:
    session, branch = turn.session, turn.branch
    earlier = [entry_id for each in session.earlier for entry_id in each.ids]
    differing = branch.trimmed | {change.position for change in branch.changes if change.stands_for}
    unproven = positions_in(turn.view.unproven) & differing
    out_of_view = [
        each
        for at, each in enumerate(branch.ids)
        if at not in unproven and (at < turn.view.cut or at in differing)
    ]
    in_view = [each for at, each in enumerate(branch.ids) if at >= turn.view.cut and at not in differing]
    folded = [
        *earlier,
        *out_of_view,
        *(change.id for change in branch.changes if change.position < turn.view.cut),
    ]
    return Caller(branch.scope, session.id, session.now, folded + in_view, len(folded))


def answer_from_memory(turn: Turn, call: ToolCall, room: int) -> tuple[Result, View]:
    session, view = turn.session, turn.view
    try:
        if session.archive():
            result = memory_tools.answer(turn.engine.memory, call, replace(caller_of(turn), room=room))
            held = dict.fromkeys([*view.records, *memory_tools.records_given(result)])
            return result, replace(view, records=tuple(held)[-_MOST_HELD:])
    except StoreError as error:
        logger.error("%s failed: %s", call.name, error)
    except Exception:
        logger.exception("%s failed.", call.name)
    return Result(call.id, "refold's store is not available now. Carry on without it.", failed=True), view


def note_in(call: ToolCall) -> str | Result:
    """The note of a call to `FOLD`, or the answer that refuses it."""
    note = call.input.get("note", "") if isinstance(call.input, dict) else None
    if not isinstance(note, str) or tokens_in(note) > LONGEST_NOTE:
        return Result(call.id, f"Give `note` as text of at most {LONGEST_NOTE} tokens.", failed=True)
    return note.strip()
