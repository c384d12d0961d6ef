"""The `clear` way: old results become placeholders with refs, in batches, and all else stays."""

from msgspec.structs import replace

from refold.exchange.fold.ways.verbatim import Verbatim
from refold.window.clearing import cleared_turns
from refold.window.policy import Decision, Steer
from refold.window.view import Layer

_TAIL_TOKENS = 6_000
_FULL = 0.6  # of the ceiling; past it, clearing no longer lands well below


class Clearing(Verbatim):
    invites = False

    def weigh(self, steer: Steer | None) -> Decision:
        return self.folder.weigh(steer, tail=_TAIL_TOKENS, clears=self.turn.can_recall)

    def fold(self, decision: Decision) -> Decision:
        turn, view, cut = self.turn, self.turn.view, self.folder.cut
        if cut is None or turn.session.must_rebuild or not turn.can_recall or not turn.session.archive():
            return super().fold(decision)
        before = turn.pieces(cut.position)
        kept = [piece for layer in view.layers for piece in turn.session.pieces(layer.blob)]
        cleared = cleared_turns(
            turn.dialect, turn.branch, view, turn.session.pieces, cut.position, turn.engine.policy
        )
        freed = turn.gauge.estimate(before) - turn.gauge.estimate([*kept, *cleared])
        after = [*kept, *cleared, *turn.pieces()[len(before) :]]
        if turn.gauge.size(turn.gauge.estimate(after)) > _FULL * turn.gauge.ceiling or turn.gauge.over_limit(
            after
        ):
            return self.folder.fold(self.folder.weigh("now" if decision.forced else None))
        written = sum(piece.shape.tokens for piece in cleared)
        decision = self.folder.weigh_again(freed, written)
        if not decision.fold:
            return decision
        fold = self.folder.consult(decision, "(Old tool results will be cleared.)")
        if fold.postponed and not decision.forced:
            return replace(decision, fold=False, reason="on_fold put the fold off")
        self.folder.advance(
            cut, [*view.layers, Layer(turn.session.keep_pieces(cleared), cut.position, "cleared")]
        )
        view.change_prefix(turn.length)
        return replace(decision, way="clear")
