"""Deciding what goes upstream. Every method may block, and none fails for refold's own faults."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from refold.exchange import inserts, own_tools
from refold.exchange.advice import advise_on_compaction
from refold.exchange.engine import logger
from refold.exchange.fold import fitting
from refold.exchange.fold.folder import Folder
from refold.exchange.fold.pointers import expand_pointers
from refold.exchange.fold.ways import way_for
from refold.exchange.turn import Turn
from refold.window.policy import Decision, Steer
from refold.wire.dialect import Refusal, Reply, SideCall
from refold.wire.message import Call, Json, Result

MOST_HIDDEN_TURNS = 8
_LARGEST_ANSWER = 8_000  # tokens
_LAST_LOOK = "\n[refold: no more of its tools can be used in this turn. Carry on with what you have.]"


class Planner:
    def __init__(self, turn: Turn, steer: Steer | None) -> None:
        self.turn = turn
        self.decision = Decision(reason="the history is kept by the provider")
        self.fault = ""  # why refold could not make the window smaller
        self.last_results: list[Json] = []
        self._folder = Folder(turn)
        self._way = way_for(turn, self._folder)
        self._steer = steer
        self._hidden_turns = 0

    def prepare(self, headers: Mapping[str, str]) -> SideCall | None:
        """Settle the window, or give the call that has to come first."""
        turn = self.turn
        if turn.request.remote_history:
            return None
        turn.declare(own_tools.specs(bool(turn.branch.scope)))
        with self._guarded("prepare the new messages"):
            advise_on_compaction(turn)
            expand_pointers(turn, turn.view.seen)
            if turn.session.follows_summary:
                inserts.carry_over(turn, self._folder.budget)
            if not turn.session.failure:
                inserts.brief(turn)
        with self._guarded("fold"):
            self.decision = decision = self._way.weigh(self._steer)
            if decision.fold and self._may_wait(decision) and inserts.invite_fold(turn):
                self.decision = replace(
                    decision, fold=False, reason="the agent was invited to choose the moment"
                )
            elif decision.fold:
                if call := self._way.side_call(decision, headers):
                    return call
                self.decision = self._way.fold(decision)
            self._settle()
        return None

    def conclude(self, reply: Reply | None, *, refused: bool) -> SideCall | None:
        """Go on after a side call."""
        with self._guarded("fold"):
            outcome = self._way.fold_with(self.decision, reply, refused=refused)
            if isinstance(outcome, SideCall):
                return outcome
            self.decision = outcome
            self._settle()
        return None

    def _settle(self) -> None:
        turn = self.turn
        if self.decision.fold:
            expand_pointers(turn, turn.view.cut)
        if self.decision.forced:
            fitting.fit(turn, self._folder, refused=False)
        if turn.paused:
            turn.consider_long_cache(turn.view.meter.unfolded - turn.size())

    def recover(self, refusal: Refusal) -> None:
        """Change the window after the provider has refused it."""
        turn = self.turn
        if refusal.kind == "stale_thinking":
            turn.view.stripped = turn.view.stale = turn.length
            return
        with self._guarded("fold harder"):
            turn.gauge.learn(refusal, turn.pieces())
            decision = self._folder.weigh("now")
            reason = f"the provider said that the request was {refusal.kind.replace('_', ' ')}"
            self._keep(self._folder.fold(replace(decision, reason=reason), settled=True))
            fitting.fit(turn, self._folder, refused=True)

    def answer(self, reply: Reply, calls: Sequence[Call]) -> None:
        """Run refold's tools, and add the reply and their results to the hidden turns."""
        turn = self.turn
        self._hidden_turns += 1
        turn.hidden += map(turn.dialect.piece, reply.messages)
        room = min(
            _LARGEST_ANSWER, max((turn.gauge.ceiling - turn.size()) // len(calls), turn.gauge.room // 8)
        )
        results = [
            own_tools.answer(turn, call, room, self._fold_on_request)
            if index < own_tools.MOST_CALLS_PER_TURN
            else Result(call.id, "Too many calls at once.", failed=True)
            for index, call in enumerate(calls)
        ]
        if self._hidden_turns == MOST_HIDDEN_TURNS - 1:
            results[-1] = replace(results[-1], text=results[-1].text + _LAST_LOOK)
        self.last_results = turn.dialect.results(results)
        turn.hidden += map(turn.dialect.piece, self.last_results)

    def go_again(self) -> None:
        """Before another pass. A model that will not stop calling refold's tools loses them for this turn."""
        turn = self.turn
        if not turn.gauge.fits(turn.pieces()):
            with self._guarded("fold"):
                self._keep(self._folder.fold(self._folder.weigh(None)))
        if self._hidden_turns >= MOST_HIDDEN_TURNS:
            turn.declare(())

    @property
    def out_of_turns(self) -> bool:
        return self._hidden_turns >= MOST_HIDDEN_TURNS

    def _fold_on_request(self, note: str) -> Decision:
        turn = self.turn
        turn.cold = False  # the pass that asked has just written the cache
        decision = self._folder.weigh("asked")
        if decision.fold:
            turn.view.note = ""  # for now the new note is in view, in the call itself
            decision = self._folder.fold(decision)
        if decision.fold and note:
            turn.view.note = turn.session.keep(note)
        self._keep(decision)
        return decision

    def _keep(self, decision: Decision) -> None:
        if decision.fold or not (self.decision.fold or self.decision.forced):
            self.decision = decision

    def _may_wait(self, decision: Decision) -> bool:
        urgent = decision.forced or decision.cold or self._steer == "now"
        return (
            self._way.invites
            and not urgent
            and decision.moment != "closed"
            and not self.turn.engine.policy.shadow
        )

    @contextmanager
    def _guarded(self, task: str) -> Iterator[None]:
        try:
            with self.turn.session.using_store():
                yield
        except Exception as error:
            self.fault = f"refold failed to {task}: {type(error).__name__}"
            self.decision = Decision(reason=self.fault)
            logger.exception("%s. The request goes on without that.", self.fault)
