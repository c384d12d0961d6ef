"""Weighing a fold. Nothing is written, and the history is read only if a fold is near."""

from dataclasses import dataclass
from dataclasses import replace as changed
from itertools import takewhile

from msgspec.structs import replace

from refold.exchange.turn import Turn
from refold.window.activity.work_state import work_state_of
from refold.window.cuts import choose_cut
from refold.window.policy import Decision, Situation, Steer, decide
from refold.window.view import Layer, turn_tokens
from refold.wire.shape import Cut

# In the middle of a step the agent has yet to use what it has just read.
_TAIL_TOKENS, _TAIL_MID_STEP = 800, 6_000
_FIRST_GUESS = 2_000  # tokens in a checkpoint; low, since a draft then gives the real figure
_MOST_LAYERS = 8  # each takes a made-up call, which a model may come to imitate
_CARE_WITHOUT_RECALL = 3  # what such an agent loses, it cannot look up


@dataclass(frozen=True)
class FoldPlan:
    """Whether to fold and where, with the figures that say so."""

    decision: Decision
    situation: Situation | None = None  # None if a fold is out of the question
    cut: Cut | None = None
    cached_tail: int = 0  # tokens after the cut that are cached now

    def declined(self, reason: str) -> "FoldPlan":
        return changed(self, decision=replace(self.decision, fold=False, way="", reason=reason))

    def measured(self, freed: int, written: int) -> "FoldPlan":
        """With what a draft really frees and writes, in place of the estimates."""
        assert self.situation
        situation = replace(self.situation, freed=freed, rewritten=written + self.cached_tail)
        return changed(self, decision=decide(situation), situation=situation)


def weigh(
    turn: Turn,
    steer: Steer | None,
    extra_price: float = 0.0,
    *,
    tail: int | None = None,
    clears: bool = False,
) -> FoldPlan:
    view, meter, size = turn.view, turn.view.meter, turn.size
    over_limit = turn.gauge.over_limit(turn.pieces())
    if view.must_rebuild:
        over_limit = "something in the window was forgotten"
    elif turn.request.compacts_itself and not over_limit:
        return FoldPlan(Decision(reason="the client has the provider compact for it", size=size))
    elif turn.session.previous is None and not steer and turn.fits:
        return FoldPlan(Decision(reason="the first call of a session", size=size))

    last = turn.branch.shapes[-1]
    history = turn.unfolded_estimate - turn.request.preamble.tokens
    usual = min(_TAIL_MID_STEP, history // 10) if last.closes or turn.hidden else _TAIL_TOKENS
    tail = min(int(usual * care_of(turn)) if tail is None else tail, turn.gauge.room // 8)
    if not turn.can_recall and not turn.session.activity.steps:
        # It can neither recall nor fetch again, so what a fold drops is not for sale.
        if steer != "now" and not over_limit and size <= turn.gauge.ceiling:
            return FoldPlan(
                Decision(reason="the model has no tools, so only a limit makes it fold", size=size)
            )
        tail = tail if steer == "now" else turn.gauge.room // 4
    cut = choose_cut(turn.branch, view, tail)
    position = cut.position if cut else view.cut
    foldable, cached_tail = split_at(turn, position)
    expected = min(meter.expected or min(_FIRST_GUESS, foldable // 3), turn.checkpoint_budget)
    if clears:
        shapes = turn.branch.shapes[view.cut : position]
        foldable = sum(shape.tokens for shape in shapes)
        expected = sum(min(shape.tokens, 100) if shape.closes else shape.tokens for shape in shapes)
    situation = Situation(
        size=size,
        ceiling=turn.gauge.ceiling,
        over_limit=over_limit,
        freed=foldable - expected if cut else 0,
        rewritten=expected + cached_tail,
        rent=meter.rent,
        rates=turn.rates(size),
        cold=turn.cold,
        moment="closed",
        steer=steer,
        extra_price=extra_price,
        unmanaged=meter.unmanaged,
        saved=meter.unmanaged - meter.spent,
        care=care_of(turn),
    )
    is_near = decide(situation).fold
    situation = replace(situation, moment=work_state_of(turn.session.activity) if is_near else "open")
    return FoldPlan(decide(situation), situation, cut, cached_tail)


def care_of(turn: Turn) -> float:
    return turn.engine.policy.care * (1 if turn.can_recall else _CARE_WITHOUT_RECALL)


def appendable_layers(turn: Turn) -> list[Layer]:
    """Those that a fold can leave as they are."""
    layers = list(takewhile(lambda layer: layer.kind == "conversation", turn.view.layers))
    if len(layers) >= _MOST_LAYERS:  # the small ones become one, behind those that earlier merges made
        sizes = [sum(piece.shape.tokens for piece in turn.session.pieces(layer.blob)) for layer in layers]
        large = takewhile(lambda size: size > 2 * min(sizes), sizes[: _MOST_LAYERS // 2])
        layers = layers[: len(list(large))]
    return layers if turn.may_make_up_calls else []


def split_at(turn: Turn, cut: int, *, appending: bool = True) -> tuple[int, int]:
    """The tokens that a fold at `cut` replaces, and those after it that are cached now."""
    view, blobs = turn.view, turn.session.pieces
    replaced = view.layers[len(appendable_layers(turn)) if appending else 0 :]
    turns = turn_tokens(turn.branch, view, blobs)
    cached_until = turn.session.previous.length if turn.session.previous else 0
    in_layers = sum(piece.shape.tokens for layer in replaced for piece in blobs(layer.blob))
    return in_layers + sum(turns[: cut - view.cut]), sum(
        turns[cut - view.cut : max(cached_until - view.cut, 0)]
    )
