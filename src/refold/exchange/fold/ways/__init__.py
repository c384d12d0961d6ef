"""The ways to fold. Each weighs a plan and carries it out, if need be after a call of its own."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from refold.exchange.fold.applying import Applied, Question, apply
from refold.exchange.fold.ways import clearing, model, provider
from refold.exchange.fold.weighing import FoldPlan, weigh
from refold.exchange.turn import Turn
from refold.window.policy import Steer, Way


class FoldingWay(NamedTuple):
    weigh: Callable[[Turn, Steer | None], FoldPlan]
    fold: Callable[[Turn, FoldPlan, Mapping[str, str]], Applied | Question]  # with the request's headers
    invites: bool = False  # the agent is told when a fold is due


WAYS: dict[Way, FoldingWay] = {
    "verbatim": FoldingWay(weigh, lambda turn, plan, _: apply(turn, plan), invites=True),
    "model": FoldingWay(model.plan_fold, model.fold),
    "provider": FoldingWay(provider.plan_fold, provider.fold),
    "clear": FoldingWay(clearing.plan_fold, clearing.fold),
}
