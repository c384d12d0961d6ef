"""Applying a plan with a verbatim checkpoint, which gives the next view. Every way falls back to this."""

from collections.abc import Callable
from dataclasses import replace as changed
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from refold.exchange.engine import logger
from refold.exchange.fold.weighing import FoldPlan, appendable_layers, care_of, split_at
from refold.exchange.turn import Turn
from refold.memory import briefing
from refold.memory.caller import Briefing
from refold.window.checkpoint.draft import Brief, Draft, write_checkpoint
from refold.window.checkpoint.sections import Additions
from refold.window.cuts import choose_cut
from refold.window.policy import Decision
from refold.window.steering import Fold
from refold.window.view import Layer, View
from refold.wire.dialect import DecodedReply, SideCall
from refold.wire.shape import Cut

_LEAST_BUDGET = 6_000
POSTPONED = "on_fold put the fold off"


class Applied(NamedTuple):
    view: View
    decision: Decision


class Question(NamedTuple):
    """A call to make first. `then` takes its reply, or None, and whether the provider refused it."""

    view: View
    call: SideCall
    then: Callable[[Turn, DecodedReply | None, bool], "Applied | Question"]


def apply(turn: Turn, plan: FoldPlan, note: str = "", *, settled: bool = False) -> Applied:
    """Unless the plan is `settled`, the real draft may overturn it."""
    view = turn.view
    if plan.situation is None or not (plan.decision.fold or settled):
        return Applied(view, plan.decision)
    if plan.cut is None:
        return Applied(view, plan.declined("there is no legal cut yet").decision)
    if not turn.session.archive():
        return Applied(view, plan.declined("the history could not be archived").decision)
    budget = turn.checkpoint_budget
    if plan.situation.steer == "now":  # the program wants a smaller window, even if all of it is conversation
        budget = min(
            budget,
            max(sum(shape.tokens for shape in turn.branch.shapes[: plan.cut.position]) // 2, _LEAST_BUDGET),
        )
    brief, records = _brief(turn, plan.cut, budget, note)
    draft = write_checkpoint(turn.branch, turn.session.activity, brief)
    foldable, _ = split_at(turn, plan.cut.position, appending=draft.extends)
    written = sum(piece.shape.tokens for piece in (*draft.appended, *draft.rewritten))
    view, measured = view.metered(expected=written), plan.measured(foldable - written, written)
    if not (measured.decision.fold or settled):
        return Applied(view, measured.decision)
    if foldable <= written and not plan.situation.over_limit:
        return Applied(view, measured.declined("a checkpoint would be no smaller than the turns").decision)
    way = "model" if note else "verbatim"
    decision = replace(measured.decision, fold=True, reason=plan.decision.reason, way=way)

    fold = consult(turn, decision, draft.text)
    if fold.postponed and not decision.forced:
        return Applied(view, measured.declined(POSTPONED).decision)
    if fold.additions:
        brief = changed(brief, additions=changed(brief.additions, from_program=tuple(fold.additions)))
        draft = write_checkpoint(turn.branch, turn.session.activity, brief)
    start = brief.kept_until if draft.extends else 0
    if turn.checkpoint_is_cached and len(appendable_layers(turn)) < len(view.layers) - 1:
        # This fold has merged layers, and the next will write only its own.
        merged = (view.cut - start) / (plan.cut.position - start)
        view = view.metered(
            expected=written - int(merged * sum(each.shape.tokens for each in draft.appended))
        )
    view = replace(view, records=records, note=turn.session.keep(note) if note else view.note)
    return Applied(_with_draft(turn.seeing(view), plan.cut, draft), decision)


def squeezed(turn: Turn, share: float) -> View:
    """All that can be is folded, into a checkpoint of `share` of the usual budget and with no attachments."""
    view = turn.view
    cut = choose_cut(turn.branch, view, 0, tight=True) or (Cut(view.cut, view.running) if view.cut else None)
    if cut is None or not turn.session.archive():
        return view
    brief, records = _brief(turn, cut, int(turn.checkpoint_budget * share), "")
    draft = write_checkpoint(turn.branch, turn.session.activity, changed(brief, kept=(), attachments=False))
    return replace(_with_draft(turn, cut, draft), records=records)


def consult(turn: Turn, decision: Decision, checkpoint: str) -> Fold:
    fold = Fold(turn.session.id, turn.branch.scope or None, decision, checkpoint)
    if turn.engine.on_fold and not turn.session.dry:
        try:
            turn.engine.on_fold(fold)
        except Exception:
            logger.exception("The on_fold callback failed; the fold goes ahead without it.")
            return Fold(fold.session, fold.scope, decision, checkpoint)
    return fold


def _brief(turn: Turn, cut: Cut, budget: int, note: str) -> tuple[Brief, tuple[str, ...]]:
    session, view, scope = turn.session, turn.view, turn.branch.scope
    records = Briefing(records=view.records)
    if scope:
        records = briefing.for_checkpoint(turn.engine.memory, scope, session.id, view.records, budget // 10)
    note = note or (msgspec.json.decode(session.body(view.note)) if view.note else "")
    kept = appendable_layers(turn) if turn.checkpoint_is_cached else []
    brief = Brief(
        cut,
        budget,
        care_of(turn),
        turn.can_recall,
        turn.may_make_up_calls,
        Additions(records.text, note),
        kept=[piece for layer in kept for piece in session.pieces(layer.blob)],
        kept_until=kept[-1].cut if kept else 0,
    )
    return brief, records.records


def _with_draft(turn: Turn, cut: Cut, draft: Draft) -> View:
    layers = appendable_layers(turn) if draft.extends else []
    if draft.appended:
        layers.append(Layer(turn.session.keep_pieces(draft.appended), cut.position, "conversation"))
    layers.append(Layer(turn.session.keep_pieces(draft.rewritten), cut.position, "passing"))
    return turn.view.folded(cut, layers).with_new_prefix(turn.length)
