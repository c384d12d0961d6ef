"""The `model` way: one more call on the warm prefix says whether this is a good moment, and writes a note."""

from collections.abc import Mapping
from functools import partial

from msgspec.structs import replace

from refold.exchange.engine import logger
from refold.exchange.fold.applying import Applied, Question, apply
from refold.exchange.fold.side_calls import backed_off, may_call
from refold.exchange.fold.weighing import FoldPlan, weigh
from refold.exchange.own_tools import caller_of
from refold.exchange.turn import Turn
from refold.memory.proposals import save_from_note
from refold.window.checkpoint.prompts import note_prompt, read_verdict
from refold.window.cuts import all_answered
from refold.window.policy import Steer
from refold.wire.dialect import DecodedReply, SideCall
from refold.wire.message import Text, ToolCall

_USUAL_NOTE, _PROMPT = 600, 350  # tokens
_PROBE_SPACING = 12  # messages
_HELD = "the model has said that this is not the moment"


def plan_fold(turn: Turn, steer: Steer | None) -> FoldPlan:
    rates = turn.rates(turn.size)
    price = (
        turn.size * rates.cache_read
        + _PROMPT * rates.input
        + _USUAL_NOTE * (rates.output + rates.cache_write)
    )
    plan = weigh(turn, steer, price if _can_probe(turn) else 0.0)
    may_wait = plan.decision.fold and not (_must_fold(plan) or plan.decision.cold)
    return plan.declined(_HELD) if may_wait and len(turn.branch) < turn.view.held_until else plan


def fold(turn: Turn, plan: FoldPlan, headers: Mapping[str, str]) -> Applied | Question:
    if not _can_probe(turn) or not turn.provider_would_accept() or not turn.session.archive():
        return apply(turn, plan)
    turn, dialect = turn.with_thinking_settled(), turn.dialect
    prompt = note_prompt(
        turn.engine.policy.guidance, must_fold=_must_fold(plan), remembers=bool(turn.branch.scope)
    )
    window = replace(turn.window(), question=dialect.piece(dialect.user_turn([Text(prompt)])))
    call = SideCall("note", *dialect.render(turn.request, window, headers))
    return Question(turn.view, call, partial(_fold_with_note, plan))


def _fold_with_note(plan: FoldPlan, turn: Turn, answer: DecodedReply | None, refused: bool) -> Applied:
    usable = answer and answer.reply.finished and not answer.of(ToolCall)
    verdict = read_verdict("\n".join(part.text for part in answer.of(Text))) if answer and usable else None
    if verdict is None:
        logger.warning("The model wrote no usable handover note, so the checkpoint is verbatim.")
        return apply(backed_off(turn), plan, settled=True)
    view, length = replace(turn.view, failed_side_calls=0), len(turn.branch)
    if verdict.ready or _must_fold(plan):
        if turn.branch.scope:  # first, so that the checkpoint shows them
            save_from_note(turn.engine.memory, caller_of(turn), verdict.note)
        return apply(turn.seeing(view), plan, verdict.note, settled=True)
    # Each probe reads the whole window, so the wait grows with the turns that it would read.
    held_until = length + max(_PROBE_SPACING, (length - view.cut) // 3)
    return Applied(replace(view, held_until=held_until), plan.declined(_HELD).decision)


def _must_fold(plan: FoldPlan) -> bool:
    return plan.decision.forced or (plan.situation is not None and plan.situation.steer == "now")


def _can_probe(turn: Turn) -> bool:
    """The reply must be free text, to a question that can legally be added, on a cache that is warm."""
    request = turn.request
    free = not (request.forces_call or request.structured) and request.takes_hidden_turns
    warm = turn.session.previous is not None and not turn.cold
    answered = turn.branch.shapes[-1].role != "assistant" and all_answered(turn.branch, turn.view)
    return may_call(turn) and free and warm and answered
