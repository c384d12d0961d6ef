"""The `clear` way: old results become placeholders with refs, in batches, and all else stays."""

from collections.abc import Mapping

from msgspec.structs import replace

from refold.exchange.fold.applying import POSTPONED, Applied, apply, consult
from refold.exchange.fold.weighing import FoldPlan, weigh
from refold.exchange.turn import Turn
from refold.window.clearing import cleared_turns
from refold.window.policy import Steer
from refold.window.view import Layer, checkpoint_pieces

_TAIL_TOKENS = 6_000
_FULL = 0.6  # of the ceiling; past it, clearing no longer lands well below


def plan_fold(turn: Turn, steer: Steer | None) -> FoldPlan:
    return weigh(turn, steer, tail=_TAIL_TOKENS, clears=turn.can_recall)


def fold(turn: Turn, plan: FoldPlan, headers: Mapping[str, str]) -> Applied:
    view, cut, gauge, blobs = turn.view, plan.cut, turn.gauge, turn.session.pieces
    if cut is None or view.must_rebuild or not turn.can_recall or not turn.session.archive():
        return apply(turn, plan)
    before = turn.pieces(cut.position)
    cleared = cleared_turns(turn.dialect, turn.branch, view, blobs, cut.position, turn.engine.policy)
    older = [*checkpoint_pieces(view, blobs), *cleared]
    after = [*older, *turn.pieces()[len(before) :]]
    if gauge.size(gauge.estimate(after)) > _FULL * gauge.ceiling or gauge.over_limit(after):
        return apply(turn, weigh(turn, "now" if plan.decision.forced else None))
    written = sum(piece.shape.tokens for piece in cleared)
    plan = plan.measured(gauge.estimate(before) - gauge.estimate(older), written)
    if not plan.decision.fold:
        return Applied(view, plan.decision)
    if (
        consult(turn, plan.decision, "(Old tool results will be cleared.)").postponed
        and not plan.decision.forced
    ):
        return Applied(view, plan.declined(POSTPONED).decision)
    view = view.folded(cut, [*view.layers, Layer(turn.session.keep_pieces(cleared), cut.position, "cleared")])
    return Applied(view.with_new_prefix(turn.length), replace(plan.decision, way="clear"))
