"""The form of a window: which of refold's additions it does without, and what changing that takes."""

from collections.abc import Sequence
from dataclasses import replace as changed

import msgspec
from msgspec.structs import replace

from refold.exchange.turn import Turn
from refold.window.checkpoint.compose import fenced
from refold.window.view import View
from refold.wire.message import Json, Result, Text, ToolSpec
from refold.wire.profiles import Addition


def opening_form(turn: Turn) -> frozenset[Addition]:
    """A running session keeps its form, and with it its cache, until it is refused itself."""
    view, previous, refused = turn.view, turn.session.previous, turn.server.refuses
    known = frozenset[Addition](() if turn.server.profile.takes_made_up_calls else ["calls"])
    if previous is None or previous.model != turn.request.model:
        return known | refused
    free = {"thinking"} if view.layers or view.inserts else {"thinking", "calls"}
    # Folding is tried again once the lesson that nothing may be changed has run out.
    return known | (refused & free) | (view.lacks if "changes" in refused else view.lacks - {"changes"})


def in_form(turn: Turn, lacks: frozenset[Addition], tools: Sequence[ToolSpec]) -> Turn:
    """Without all that no longer belongs in the window. If that is its checkpoint, it needs a new fold."""
    if "changes" in lacks and ("changes" not in turn.view.lacks or turn.view.must_rebuild):
        turn = turn.offering(())
        return changed(turn, view=_emptied(replace(turn.view, lacks=lacks)), hidden=())
    return (turn if lacks == turn.view.lacks else _reformed(turn, lacks)).offering(tools)


def _reformed(turn: Turn, lacks: frozenset[Addition]) -> Turn:
    view = before = replace(turn.view, lacks=lacks)
    lost, had_tools = lacks - turn.view.lacks, bool(view.tools)
    has_summary = any(layer.kind == "summary" for layer in view.layers)
    if (had_tools and lost & {"calls", "tools"}) or (has_summary and "extras" in lost):
        view = replace(view, layers=(), running=())
    if had_tools and lost & {"calls", "tools"}:
        view = replace(view, inserts={at: _as_text(turn, blob) for at, blob in view.inserts.items()})
    if "tools" in lost:  # hidden turns call them, and previews name them
        view = replace(view, patches={})
    if view != before or (view.inserts and "calls" in lacks ^ turn.view.lacks):
        view = view.with_new_prefix(turn.length)
    return changed(turn, view=view, hidden=() if "tools" in lost else turn.hidden)


def _emptied(view: View) -> View:
    """Thinking stays as the client sent it, unless it may repeat what was forgotten."""
    stripped = view.stripped if view.forgotten else 0
    view = replace(view, layers=(), running=(), patches={}, inserts={}, records=(), must_rebuild=False)
    return replace(view, stripped=stripped, stale=stripped, dropping=False)


def _as_text(turn: Turn, insert: str) -> str:
    """What made-up calls carried becomes fenced text. Instructions go last: a reply must follow them."""
    dialect, messages = turn.dialect, list[Json]()
    for piece in sorted(turn.session.pieces(insert), key=lambda piece: piece.shape.role == "system"):
        message = msgspec.json.decode(piece.raw)
        if results := dialect.read(message).of(Result):
            messages += (dialect.user_turn([Text(fenced(result.text))]) for result in results)
        elif not piece.shape.opens:
            messages.append(message)
    return turn.session.keep(messages)
