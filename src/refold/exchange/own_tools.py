"""The tools that refold answers itself."""

from collections.abc import Callable
from functools import cache

from refold.errors import StoreError
from refold.exchange.engine import logger
from refold.exchange.turn import Turn
from refold.memory import tools as memory_tools
from refold.memory.caller import Caller
from refold.window.checkpoint.prompts import LONGEST_NOTE
from refold.window.policy import Decision
from refold.wire.message import Call, Result, ToolSpec
from refold.wire.size import tokens_in

_MOST_HELD = 200  # records
MOST_CALLS_PER_TURN = 10

_FOLD = ToolSpec(
    "refold_fold",
    "Archive older turns, keeping your handover note. Use when a sub-task has closed or the work is "
    "converging; not mid-derivation or when stuck.",
    {"type": "object", "properties": {"note": {"type": "string"}}, "required": ["note"]},
)


@cache
def specs(scoped: bool) -> list[ToolSpec]:
    return [*memory_tools.specs(scoped), _FOLD]


def answer(turn: Turn, call: Call, room: int, fold: Callable[[str], Decision]) -> Result:
    session, branch = turn.session, turn.branch
    try:
        if call.name == _FOLD.name:
            return _fold(call, fold)
        if session.archive():
            earlier = [entry_id for each in session.earlier for entry_id in each.ids]
            folded = len(earlier) + turn.view.cut
            caller = Caller(branch.scope, session.id, session.now, earlier + branch.ids, folded, room)
            result = memory_tools.answer(turn.engine.memory, call, caller)
            held = dict.fromkeys([*turn.view.records, *memory_tools.records_given(result)])
            turn.view.records = tuple(held)[-_MOST_HELD:]
            return result
    except StoreError as error:
        logger.error("%s failed: %s", call.name, error)
    except Exception:
        logger.exception("%s failed.", call.name)
    return Result(call.id, "refold's store is not available now. Carry on without it.", failed=True)


def _fold(call: Call, fold: Callable[[str], Decision]) -> Result:
    note = call.input.get("note", "") if isinstance(call.input, dict) else None
    if not isinstance(note, str) or tokens_in(note) > LONGEST_NOTE:
        return Result(call.id, f"Give `note` as text of at most {LONGEST_NOTE} tokens.", failed=True)
    decision = fold(note.strip())
    return Result(
        call.id, "Folded. Carry on." if decision.fold else f"Not folded: {decision.reason}. Carry on."
    )
