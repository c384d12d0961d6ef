"""The `provider` way: the API's own compaction, at a moment that refold chooses."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from refold.exchange import inserts
from refold.exchange.engine import logger
from refold.exchange.fold.applying import POSTPONED, Applied, Question, apply, consult
from refold.exchange.fold.side_calls import backed_off, may_call
from refold.exchange.fold.weighing import FoldPlan, weigh
from refold.exchange.turn import Turn
from refold.window.checkpoint.prompts import summary_prompt
from refold.window.cuts import place_for_insert
from refold.window.policy import Steer
from refold.window.view import Layer
from refold.wire.dialect import Compaction, DecodedReply
from refold.wire.message import Json, Summary
from refold.wire.shape import Cut

_USUAL_SUMMARY = 3_500  # tokens


def plan_fold(turn: Turn, steer: Steer | None) -> FoldPlan:
    rates = turn.rates(turn.size)
    reading = turn.size * (rates.cache_write if turn.cold else rates.cache_read)
    price = reading + _USUAL_SUMMARY * rates.output if may_call(turn) and _method(turn) else 0.0
    plan = weigh(turn, steer, price, tail=0 if price else None)
    if (
        plan.decision.fold
        and price
        and not (plan.decision.forced or steer)
        and not _large_enough(turn, plan.cut)
    ):
        return plan.declined("the provider does not compact a window this small")
    return plan


def fold(
    turn: Turn, plan: FoldPlan, headers: Mapping[str, str], *, settled: bool = False
) -> Applied | Question:
    method, cut = _method(turn), plan.cut
    if method is None:
        turn.engine.say_once("This API offers refold no compaction, so checkpoints are verbatim.")
    if method is None or cut is None or not _can_compact(turn, cut):
        return apply(turn, plan, settled=settled)
    wishes = consult(turn, plan.decision, "(The provider will write this checkpoint.)")
    if wishes.postponed and not plan.decision.forced:
        return Applied(turn.view, plan.declined(POSTPONED).decision)

    def fold_with(turn: Turn, answer: DecodedReply | None, refused: bool) -> Applied | Question:
        messages = turn.dialect.compacted(answer.reply) if answer else []
        if any(turn.dialect.read(message).of(Summary) for message in messages):
            turn = _summarised(turn, cut, method, messages, wishes.additions)
            freed = max(plan.decision.size - turn.size, 0)
            return Applied(turn.view, replace(plan.decision, way="provider", freed=freed))
        logger.warning("The provider's compaction (%s) gave no summary.", method.name)
        if not refused:
            return apply(backed_off(turn), plan, settled=True)
        # This model or platform lacks the method, so the next one is tried.
        view = replace(turn.view, refused_compactions=(*turn.view.refused_compactions, method.name))
        return fold(turn.seeing(view), plan, headers, settled=True)

    turn, instructions = turn.with_thinking_settled(), summary_prompt(turn.engine.policy.guidance)
    call = turn.dialect.compaction_call(
        method, turn.request, turn.window(cut.position), headers, instructions
    )
    return Question(turn.view, call, fold_with) if call else apply(turn, plan, settled=settled)


def _summarised(
    turn: Turn, cut: Cut, method: Compaction, summary: list[Json], additions: Sequence[str]
) -> Turn:
    view = turn.view.folded(cut, [Layer(turn.session.keep(summary), cut.position, "summary")])
    view = view if method.keeps_thinking else view.with_new_prefix(turn.length)
    return turn.seeing(inserts.carried_over(turn.seeing(replace(view, failed_side_calls=0)), additions))


def _can_compact(turn: Turn, cut: Cut) -> bool:
    # Kept thinking stays valid only behind a summary of exactly an earlier request.
    if cut.running or turn.branch.shapes[cut.position].role != "assistant":
        return False
    if not (may_call(turn) and _large_enough(turn, cut)) or place_for_insert(turn.branch, turn.view) is None:
        return False
    return turn.provider_would_accept(cut.position) and turn.session.archive()


def _method(turn: Turn) -> Compaction | None:
    methods = turn.dialect.compactions if turn.takes("extras") else ()
    return next((each for each in methods if each.name not in turn.view.refused_compactions), None)


def _large_enough(turn: Turn, cut: Cut | None) -> bool:
    older = turn.gauge.size(turn.gauge.estimate(turn.pieces(cut.position))) if cut else 0
    return (method := _method(turn)) is not None and older > method.least_tokens
