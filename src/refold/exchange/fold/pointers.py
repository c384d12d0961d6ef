"""Results that only point back at an earlier one ("file unchanged"), which the host takes to be in view."""

import re

from refold.exchange.fold.fitting import patched
from refold.exchange.turn import Turn
from refold.window.activity.calls import intent_of
from refold.wire.message import Result, ToolCall

_HINT = b"unchanged since"
_POINTER = re.compile(r"[^\n]{0,80}\bunchanged since\b.{0,400}", re.DOTALL)


def with_pointers_expanded(turn: Turn, start: int) -> Turn:
    """Add the folded result to each pointer to it, from position `start` on."""
    branch = turn.branch
    for position in range(max(start, turn.view.cut), len(branch)) if turn.view.cut else ():
        if (
            branch.shapes[position].closes
            and position not in turn.view.patches
            and branch.holds(position, _HINT)
        ):
            turn = _expanded(turn, position)
    return turn


def _expanded(turn: Turn, position: int) -> Turn:
    branch = turn.branch
    expanded = {
        result.call_id: f"{result.text}\n{earlier}"
        for result in branch.message(position).of(Result)
        if _points(result.text) and (earlier := _target(turn, position, result))
    }
    if not expanded:
        return turn
    return patched(turn, position, turn.dialect.with_results(branch.original(position), expanded))


def _points(text: str) -> bool:
    return _POINTER.fullmatch(text) is not None


def _target(turn: Turn, position: int, pointer: Result) -> str:
    """The latest real result of the same reading of a file, if it has been folded."""
    branch = turn.branch
    made_at = next(
        earlier for earlier in reversed(range(position)) if pointer.call_id in branch.shapes[earlier].opens
    )
    call = next(call for call in branch.message(made_at).of(ToolCall) if call.id == pointer.call_id)
    if (intent := intent_of(call)).kind != "read":
        return ""
    name = intent.path.replace("\\", "/").rpartition("/")[2].encode()
    for earlier in reversed(range(made_at)):
        if not branch.shapes[earlier].opens or (name.isascii() and not branch.holds(earlier, name)):
            continue
        for other in reversed(branch.message(earlier).of(ToolCall)):
            if (other.name, other.input) != (call.name, call.input):
                continue
            at = next((p for p in range(earlier, position) if other.id in branch.shapes[p].closes), None)
            results = (
                [] if at is None else [r for r in branch.message(at).of(Result) if r.call_id == other.id]
            )
            if at is not None and not _points(results[0].text):
                heading = f"[refold: that earlier result, {branch.ref(at)}, has been folded. It read:]"
                return f"{heading}\n{results[0].text}" if at < turn.view.cut else ""
    return ""
