"""The `provider` way: the API's own compaction, at a moment that refold chooses."""

from collections.abc import Mapping

from msgspec.structs import replace

from refold.exchange import inserts
from refold.exchange.engine import logger
from refold.exchange.fold.ways.verbatim import Verbatim
from refold.window.checkpoint.prompts import summary_prompt
from refold.window.cuts import place_for_insert
from refold.window.policy import Decision, Steer
from refold.window.view import Layer
from refold.wire.dialect import Compaction, Reply, SideCall
from refold.wire.message import Summary

_USUAL_SUMMARY = 3_500  # tokens


class ProviderSummary(Verbatim):
    invites = False
    _postponed = False

    def weigh(self, steer: Steer | None) -> Decision:
        size = self.turn.size()
        rates = self.turn.rates(size)
        reading = size * (rates.cache_write if self.turn.cold else rates.cache_read)
        price = reading + _USUAL_SUMMARY * rates.output if self.may_call and self._method else 0.0
        decision = self.folder.weigh(steer, price, tail=0 if price else None)
        if decision.fold and price and not (decision.forced or steer) and not self._large_enough:
            return replace(decision, fold=False, reason="the provider does not compact a window this small")
        return decision

    def side_call(self, decision: Decision, headers: Mapping[str, str]) -> SideCall | None:
        turn, cut, method = self.turn, self.folder.cut, self._method
        self._headers = headers
        if method is None:
            turn.engine.say_once("This API offers refold no compaction, so checkpoints are verbatim.")
            return None
        # Kept thinking stays valid only behind a summary of exactly an earlier request.
        if cut is None or cut.running or turn.branch.shapes[cut.position].role != "assistant":
            return None
        if not (self.may_call and self._large_enough) or place_for_insert(turn.branch, turn.view) is None:
            return None
        if not turn.provider_would_accept(cut.position) or not turn.session.archive():
            return None
        fold = self.folder.consult(decision, "(The provider will write this checkpoint.)")
        self._additions, self._postponed = fold.additions, fold.postponed and not decision.forced
        if self._postponed:
            return None
        instructions = summary_prompt(turn.engine.policy.guidance)
        return turn.dialect.compaction_call(
            method, turn.request, turn.window(cut.position), headers, instructions
        )

    def fold(self, decision: Decision) -> Decision:
        if self._postponed:
            return replace(decision, fold=False, reason="on_fold put the fold off")
        return super().fold(decision)

    def fold_with(self, decision: Decision, reply: Reply | None, *, refused: bool) -> Decision | SideCall:
        turn, view, cut, method = self.turn, self.turn.view, self.folder.cut, self._method
        assert cut and method
        messages = turn.dialect.compacted(reply) if reply else []
        if not any(turn.dialect.read(message).of(Summary) for message in messages):
            logger.warning("The provider's compaction (%s) gave no summary.", method.name)
            if refused:  # this model or platform lacks the method, so the next one is tried
                view.refused_compactions = (*view.refused_compactions, method.name)
                if again := self.side_call(decision, self._headers):
                    return again
            else:
                self.back_off()
            return self.folder.fold(decision, settled=True)
        view.failed_side_calls = 0
        self.folder.advance(cut, [Layer(turn.session.keep(messages), cut.position, "summary")])
        if not method.keeps_thinking:
            view.change_prefix(turn.length)
        inserts.carry_over(turn, self.folder.budget, self._additions)
        return replace(decision, way="provider", freed=max(decision.size - turn.size(), 0))

    @property
    def _method(self) -> Compaction | None:
        refused = self.turn.view.refused_compactions
        return next((each for each in self.turn.dialect.compactions if each.name not in refused), None)

    @property
    def _large_enough(self) -> bool:
        turn, cut, method = self.turn, self.folder.cut, self._method
        older = turn.gauge.size(turn.gauge.estimate(turn.pieces(cut.position))) if cut else 0
        return method is not None and older > method.least_tokens
