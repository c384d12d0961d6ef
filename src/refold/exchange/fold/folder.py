"""Folding the window of one request: weighing a fold, writing it and committing it."""

from collections.abc import Sequence
from dataclasses import replace as changed

import msgspec
from msgspec.structs import replace

from refold.exchange.engine import logger
from refold.exchange.turn import Turn
from refold.memory import briefing
from refold.memory.caller import Briefing
from refold.window.activity.work_state import work_state_of
from refold.window.checkpoint.draft import Brief, Draft, write_checkpoint
from refold.window.checkpoint.rewritten_part import Additions
from refold.window.cuts import choose_cut
from refold.window.policy import Decision, Situation, Steer, decide
from refold.window.steering import Fold
from refold.window.view import Layer, turn_tokens
from refold.wire.dialect import Piece
from refold.wire.shape import Cut

_TAIL_TOKENS = 800
_ROOM_FOR_CHECKPOINT = 0.5
_FIRST_GUESS = 2_000  # tokens in a checkpoint; low, since a draft then gives the real figure
_CARE_WITHOUT_RECALL = 3  # what such an agent loses, it cannot look up


class Folder:
    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._policy = turn.engine.policy
        self._cut: Cut | None = None
        self._situation: Situation | None = None

    def weigh(
        self, steer: Steer | None, extra_price: float = 0.0, *, tail: int | None = None, clears: bool = False
    ) -> Decision:
        """Decide from estimates. Nothing is written, and the history is read only if a fold is near."""
        turn, view, meter = self._turn, self._turn.view, self._turn.view.meter
        pieces = turn.pieces()
        size = turn.gauge.size(turn.gauge.estimate(pieces))
        over_limit = turn.gauge.over_limit(pieces)
        if turn.session.must_rebuild:
            over_limit = "something in the window was forgotten"
        elif turn.request.compacts_itself and not over_limit:
            return Decision(reason="the client has the provider compact for it", size=size)
        elif turn.session.previous is None and not steer and turn.gauge.fits(pieces):
            return Decision(reason="the first call of a session", size=size)

        tail = min(int(_TAIL_TOKENS * self._care) if tail is None else tail, turn.gauge.room // 8)
        if not turn.can_recall and not turn.activity.steps:
            # It can neither recall nor fetch again, so what a fold drops is not for sale.
            if steer != "now" and not over_limit and size <= turn.gauge.ceiling:
                return Decision(reason="the model has no tools, so only a limit makes it fold", size=size)
            tail = tail if steer == "now" else turn.gauge.room // 4
        self._cut = choose_cut(turn.branch, view, tail)
        cut = self._cut.position if self._cut else view.cut
        foldable, cached_tail = self._split(cut)
        expected = min(meter.expected or min(_FIRST_GUESS, foldable // 3), self.budget)
        if clears:
            shapes = turn.branch.shapes[view.cut : cut]
            foldable = sum(shape.tokens for shape in shapes)
            expected = sum(min(shape.tokens, 100) if shape.closes else shape.tokens for shape in shapes)
        self._situation = Situation(
            size=size,
            ceiling=turn.gauge.ceiling,
            over_limit=over_limit,
            freed=foldable - expected if self._cut else 0,
            rewritten=expected + cached_tail,
            rent=meter.rent,
            rates=turn.rates(size),
            cold=turn.cold,
            moment="closed",
            steer=steer,
            extra_price=extra_price,
            unmanaged=meter.unmanaged,
            saved=meter.unmanaged - meter.spent,
            care=self._care,
        )
        if not decide(self._situation).fold:
            self._situation = replace(self._situation, moment="open")
        else:
            self._situation = replace(self._situation, moment=work_state_of(turn.activity))
        return decide(self._situation)

    def weigh_again(self, freed: int, written: int) -> Decision:
        """With what a draft really frees and writes, in place of the estimates."""
        assert self._situation and self._cut
        _, cached_tail = self._split(self._cut.position)
        return decide(replace(self._situation, freed=freed, rewritten=written + cached_tail))

    @property
    def cut(self) -> Cut | None:
        return self._cut

    def fold(self, decision: Decision, note: str = "", *, settled: bool = False) -> Decision:
        """Carry out what `weigh` decided. Unless that is `settled`, the real draft may overturn it."""
        turn, situation = self._turn, self._situation
        if situation is None or not (decision.fold or settled):
            return decision
        if self._cut is None:
            return replace(decision, fold=False, reason="there is no legal cut yet")
        if not turn.session.archive():
            return replace(decision, fold=False, reason="the history could not be archived")
        brief, records = self._brief(self._cut, self.budget, note)
        draft = write_checkpoint(turn.branch, turn.activity, brief)
        foldable, _ = self._split(self._cut.position, keeping=draft.extends)
        written = _tokens(draft.lasting) + _tokens(draft.passing)
        turn.view.meter.expected = written
        measured = self.weigh_again(foldable - written, written)
        if not (measured.fold or settled):
            return measured
        if foldable <= written and not situation.over_limit:
            return replace(measured, fold=False, reason="a checkpoint would be no smaller than the turns")
        measured = replace(measured, fold=True, reason=decision.reason, way="model" if note else "verbatim")

        fold = self.consult(measured, draft.text)
        if fold.postponed and not measured.forced:
            return replace(measured, fold=False, way="", reason="on_fold put the fold off")
        if fold.additions:
            brief = changed(brief, additions=changed(brief.additions, from_program=tuple(fold.additions)))
            draft = write_checkpoint(turn.branch, turn.activity, brief)
        self._commit(brief, draft, records)
        if note:
            turn.view.note = turn.session.keep(note)
        return measured

    def squeeze(self, share: float) -> bool:
        """Fold all that can be, into a checkpoint of `share` of the usual budget and with no attachments."""
        turn, view = self._turn, self._turn.view
        cut = choose_cut(turn.branch, view, 0, tight=True) or (
            Cut(view.cut, view.running) if view.cut else None
        )
        if cut is None or not turn.session.archive():
            return False
        brief, records = self._brief(cut, int(self.budget * share), "")
        brief = changed(brief, kept=(), attachments=False)
        self._commit(brief, write_checkpoint(turn.branch, turn.activity, brief), records)
        return True

    def advance(self, cut: Cut, layers: list[Layer]) -> None:
        """Put these layers in place of all that comes before the cut."""
        turn, view = self._turn, self._turn.view
        view.layers, view.running = layers, cut.running
        view.patches = {position: blob for position, blob in view.patches.items() if position >= cut.position}
        view.inserts = {position: blob for position, blob in view.inserts.items() if position >= cut.position}
        view.meter.rent, view.noticed = 0.0, False
        turn.session.must_rebuild = False

    @property
    def _care(self) -> float:
        return self._policy.care * (1 if self._turn.can_recall else _CARE_WITHOUT_RECALL)

    @property
    def budget(self) -> int:
        return min(self._policy.checkpoint_budget, int(self._turn.gauge.room * _ROOM_FOR_CHECKPOINT))

    def _lasting_layers(self) -> list[Layer]:
        layers = self._turn.view.layers
        count = next((index for index, layer in enumerate(layers) if layer.kind != "lasting"), len(layers))
        return layers[:count] if self._turn.can_recall else []

    def _split(self, cut: int, *, keeping: bool = True) -> tuple[int, int]:
        """The tokens that a fold at `cut` replaces, and those after it that are cached now."""
        turn, view, blobs = self._turn, self._turn.view, self._turn.session.pieces
        replaced = view.layers[len(self._lasting_layers()) if keeping else 0 :]
        turns = turn_tokens(turn.branch, view, blobs)
        cached_until = turn.session.previous.length if turn.session.previous else 0
        foldable = sum(_tokens(blobs(layer.blob)) for layer in replaced) + sum(turns[: cut - view.cut])
        return foldable, sum(turns[cut - view.cut : max(cached_until - view.cut, 0)])

    def _brief(self, cut: Cut, budget: int, note: str) -> tuple[Brief, tuple[str, ...]]:
        turn, session, view = self._turn, self._turn.session, self._turn.view
        records = Briefing(records=view.records)
        if turn.branch.scope:
            records = briefing.for_checkpoint(
                turn.engine.memory, turn.branch.scope, session.id, view.records, budget // 10
            )
        note = note or (msgspec.json.decode(session.body(view.note)) if view.note else "")
        kept = self._lasting_layers() if turn.lasting_is_cached else []
        brief = Brief(
            cut,
            budget,
            self._care,
            turn.can_recall,
            Additions(records.text, note),
            kept=[piece for layer in kept for piece in session.pieces(layer.blob)],
            kept_until=kept[-1].cut if kept else 0,
        )
        return brief, records.records

    def consult(self, decision: Decision, checkpoint: str) -> Fold:
        turn = self._turn
        fold = Fold(turn.session.id, turn.branch.scope or None, decision, checkpoint)
        if turn.engine.on_fold and not turn.session.dry:
            try:
                turn.engine.on_fold(fold)
            except Exception:
                logger.exception("The on_fold callback failed; the fold goes ahead without it.")
                return Fold(fold.session, fold.scope, decision, checkpoint)
        return fold

    def _commit(self, brief: Brief, draft: Draft, records: tuple[str, ...]) -> None:
        turn, cut = self._turn, brief.cut.position
        layers = self._lasting_layers() if draft.extends else []
        if draft.lasting:
            layers.append(Layer(turn.session.keep_pieces(draft.lasting), cut, "lasting"))
        layers.append(Layer(turn.session.keep_pieces(draft.passing), cut, "passing"))
        self.advance(brief.cut, layers)
        turn.view.records = records
        turn.view.change_prefix(turn.length)


def _tokens(pieces: Sequence[Piece]) -> int:
    return sum(piece.shape.tokens for piece in pieces)
