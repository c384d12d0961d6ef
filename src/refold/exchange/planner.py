"""Deciding what goes upstream: the one place where a request moves on from one view to the next.

Every method may block, and none fails for refold's own faults.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace as changed
from typing import NamedTuple

from msgspec.structs import replace

from refold.exchange import forms, inserts, own_tools
from refold.exchange.advice import advise_on_compaction
from refold.exchange.engine import logger
from refold.exchange.fold import fitting
from refold.exchange.fold.applying import Applied, Question, apply
from refold.exchange.fold.pointers import with_pointers_expanded
from refold.exchange.fold.ways import WAYS
from refold.exchange.fold.weighing import weigh
from refold.exchange.holdout import arm_of
from refold.exchange.redacting import redacted
from refold.exchange.spans import Spans
from refold.exchange.turn import Turn
from refold.window.policy import Decision, Steer
from refold.window.view import View
from refold.wire.dialect import DecodedReply, Refusal, SideCall
from refold.wire.message import Json, Result, ToolCall
from refold.wire.profiles import Addition

MOST_HIDDEN_TURNS = 8
_LARGEST_ANSWER = 8_000  # tokens
_LAST_LOOK = "\n[refold: no more of its tools can be used in this turn. Carry on with what you have.]"
_PLAINER = "the upstream takes only a plainer checkpoint"


class PlannerState(NamedTuple):
    turn: Turn
    decision: Decision


class Planner:
    def __init__(self, turn: Turn, steer: Steer | None, spans: Spans) -> None:
        self.turn, self.spans = turn, spans
        self.arm = arm_of(turn.session)
        self.decision = Decision(
            reason="the session is held out" if self.arm.held_out else "the history is kept by the provider"
        )
        self.fault = ""  # why refold could not make the window smaller
        self.last_results: list[Json] = []
        self._way = WAYS[turn.engine.policy.checkpoint]
        self._question: Question | None = None
        self._steer = steer
        self.hidden_turns = 0

    @property
    def side_call(self) -> SideCall | None:
        """The call that has to come before the window is settled."""
        return self._question.call if self._question else None

    @property
    def out_of_turns(self) -> bool:
        return self.hidden_turns >= MOST_HIDDEN_TURNS

    @property
    def state(self) -> PlannerState:
        """To go back to, when a step has led nowhere."""
        return PlannerState(self.turn, self.decision)

    @state.setter
    def state(self, state: PlannerState) -> None:
        self.turn, self.decision = state

    def see(self, view: View) -> None:
        self.turn = self.turn.seeing(view)

    def settle_thinking(self) -> None:
        if not (self.turn.request.remote_history or self.turn.engine.policy.shadow):
            self.turn = self.turn.with_thinking_settled()

    def prepare(self, headers: Mapping[str, str]) -> None:
        if self.arm.held_out:  # the plainest form, which still leaves out what was forgotten
            self.turn = forms.in_form(self.turn, frozenset({"changes"}), ())
            return
        if self.turn.request.remote_history:
            self._brief_stored_history()
            return
        lost_checkpoint = self._reform(forms.opening_form(self.turn))
        if not self.turn.takes("changes"):
            return
        with self._guarded("prepare the new messages"):
            advise_on_compaction(self.turn)
            self.turn = with_pointers_expanded(self.turn, self.turn.view.seen)
            if self.turn.session.follows_summary:
                self.see(inserts.carried_over(self.turn))
            if not self.turn.session.failure:
                self.see(inserts.briefed(self.turn))
        if lost_checkpoint:
            self._fold_at_once(_PLAINER)
            return
        with self._guarded("fold"):
            plan = self._way.weigh(self.turn, self._steer)
            if not plan.decision.fold:
                self._take(Applied(self.turn.view, plan.decision))
            elif self._may_wait(plan.decision) and (invited := inserts.inviting_fold(self.turn)):
                self._take(
                    Applied(invited, plan.declined("the agent was invited to choose the moment").decision)
                )
                # A fold that pays in one call will hardly be put off. But the first one's price is a guess.
                is_sure = bool(invited.layers) and plan.decision.price <= plan.decision.saving
                self.turn = changed(self.turn, folds_next=is_sure)
            else:
                self.decision = plan.decision
                self._take(self._way.fold(self.turn, plan, headers))

    def _brief_stored_history(self) -> None:
        self.see(replace(self.turn.view, lacks=forms.opening_form(self.turn), inserts={}))
        if self.turn.takes("changes") and not self.turn.session.failure:
            with self._guarded("prepare the new messages"):
                self.see(inserts.briefed(self.turn))

    def conclude(self, reply: DecodedReply | None, *, refused: bool) -> None:
        """Go on after the side call, whose reply is None if it failed."""
        question, self._question = self._question, None
        assert question
        with self._guarded("fold"):
            self._take(question.then(self.turn, reply, refused))

    def _take(self, step: Applied | Question) -> None:
        self.see(step.view)
        if isinstance(step, Question):
            self._question = step
            return
        self.decision = step.decision
        self.spans.decided(step.decision)
        if step.decision.fold:
            self.turn = with_pointers_expanded(self.turn, step.view.cut)
        if step.decision.forced:
            self.turn = fitting.fitted(self.turn, refused=False)
        with self._guarded("look for what the new turn refers to"):
            self.see(inserts.reminded(self.turn))
        if self.turn.paused and self.turn.long_cache_pays:
            self.see(replace(self.turn.view, long_cache=True))

    def recover(self, refusal: Refusal) -> None:
        """Change the window after the provider has refused it."""
        turn = self.turn
        if refusal.kind == "stale_thinking":
            self.see(replace(turn.view, stripped=turn.length, stale=turn.length))
            return
        self.see(replace(turn.view, meter=turn.gauge.after_refusal(refusal, turn.pieces())))
        fault = "too long" if refusal.kind == "too_long" else "too large"
        self._fold_at_once(f"the provider said that the request was {fault}", refused=True)

    def shrink(self, share: float) -> None:
        """On the guess that the model's window is this share of the one that was refused."""
        self.see(self.turn.view.metered(limit=int(self.turn.size * share)))
        self._fold_at_once("the provider refused its largest request yet", refused=True, guessing=True)

    def go_without(self, addition: Addition) -> None:
        if self._reform(self.turn.view.lacks | {addition}) and addition != "changes":
            self._fold_at_once(_PLAINER)
        elif self.turn.takes("changes") and addition == "tools":  # the previews have gone with them
            with self._guarded("fold"):
                self.turn = fitting.fitted(self.turn, refused=False)

    def _reform(self, lacks: frozenset[Addition]) -> bool:
        """True if the checkpoint had to go."""
        had_checkpoint = bool(self.turn.view.layers)
        offered = () if self.out_of_turns else own_tools.specs(bool(self.turn.branch.scope))
        if "changes" in lacks:
            self.decision = Decision(reason="the upstream takes only the client's own request")
        self.turn = forms.in_form(self.turn, lacks, offered)
        return had_checkpoint and not self.turn.view.layers

    def _fold_at_once(self, reason: str, *, refused: bool = False, guessing: bool = False) -> None:
        with self._guarded("fold harder"):
            if not self.turn.takes("changes"):  # without tools, since the client's reply may have begun
                self._reform(self.turn.view.lacks - {"changes"} | {"tools"})
            plan = weigh(self.turn, "now")
            plan = changed(plan, decision=replace(plan.decision, reason=reason))
            self._take_another(apply(self.turn, plan, settled=True))
            self.turn = with_pointers_expanded(self.turn, self.turn.view.cut)
            self.turn = fitting.fitted(self.turn, refused=refused, guessing=guessing)

    def answer(self, reply: DecodedReply, calls: Sequence[ToolCall]) -> None:
        """Run refold's tools, and add the reply and their results to the hidden turns."""
        self.hidden_turns += 1
        request = self.turn.dialect.following(self.turn.request, reply.reply)
        redactor = self.turn.engine.database.redactor
        asked = redacted(redactor, self.turn.dialect, reply.pieces, withhold=True)
        self.turn = turn = changed(self.turn, request=request, hidden=[*self.turn.hidden, *asked])
        room = min(_LARGEST_ANSWER, max((turn.gauge.ceiling - turn.size) // len(calls), turn.gauge.room // 8))
        results = [self._result(call, room) for call in calls[: own_tools.MOST_CALLS_PER_TURN]]
        results += [Result(call.id, "Too many calls at once.", failed=True) for call in calls[len(results) :]]
        if self.hidden_turns == MOST_HIDDEN_TURNS - 1:
            results[-1] = replace(results[-1], text=results[-1].text + _LAST_LOOK)
        self.last_results = redactor.value(turn.dialect.results(results), withhold=True)
        self.turn = changed(self.turn, hidden=[*turn.hidden, *map(turn.dialect.piece, self.last_results)])

    def go_again(self) -> None:
        """Before another pass. A model that will not stop calling refold's tools loses them for this turn."""
        if not self.turn.fits:
            with self._guarded("fold"):
                self._take_another(apply(self.turn, weigh(self.turn, None)))
        if self.out_of_turns:
            self.turn = self.turn.offering(())

    def _result(self, call: ToolCall, room: int) -> Result:
        if call.name != own_tools.FOLD.name:
            result, view = own_tools.answer_from_memory(self.turn, call, room)
            self.spans.ran(call, result)
            self.see(view)
            # In some dialects a result's attachments follow it as a user's turn.
            return (
                result
                if self.turn.server.profile.takes_user_after_result
                else replace(result, attachments=())
            )
        if isinstance(note := own_tools.note_in(call), Result):
            return note
        with self._guarded("fold"):
            decision = self._fold_on_request(note)
            return Result(
                call.id, "Folded. Carry on." if decision.fold else f"Not folded: {decision.reason}. Carry on."
            )
        return Result(call.id, "refold could not fold now. Carry on.", failed=True)

    def _fold_on_request(self, note: str) -> Decision:
        self.turn = turn = changed(self.turn, cold=False)  # the pass that asked has just written the cache
        # For now the new note is in view, in the call itself.
        view, decision = apply(turn.seeing(replace(turn.view, note="")), weigh(turn, "asked"))
        kept = turn.view.note if not decision.fold else note and turn.session.keep(note)
        self._take_another(Applied(replace(view, note=kept), decision))
        return decision

    def _take_another(self, applied: Applied) -> None:
        """A request stores one decision: its last fold, if it had any."""
        self.see(applied.view)
        self.spans.decided(applied.decision)
        if applied.decision.fold or not (self.decision.fold or self.decision.forced):
            self.decision = applied.decision

    def _may_wait(self, decision: Decision) -> bool:
        urgent = decision.forced or decision.cold or self._steer == "now"
        return self._way.invites and not urgent and decision.moment != "closed"

    @contextmanager
    def _guarded(self, task: str) -> Iterator[None]:
        try:
            with self.turn.session.using_store():
                yield
        except Exception as error:
            self.fault = f"refold failed to {task}: {type(error).__name__}"
            self.decision = Decision(reason=self.fault)
            logger.exception("%s. The request goes on without that.", self.fault)
