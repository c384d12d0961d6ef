"""The `model` way: one more call on the warm prefix says whether this is a good moment, and writes a note."""

from collections.abc import Mapping

from msgspec.structs import replace

from refold.exchange.engine import logger
from refold.exchange.fold.ways.verbatim import Verbatim
from refold.window.checkpoint.prompts import note_prompt, read_verdict
from refold.window.cuts import all_answered
from refold.window.policy import Decision, Steer
from refold.wire.dialect import Reply, SideCall
from refold.wire.message import Call, Text

_USUAL_NOTE, _PROMPT = 600, 300  # tokens
_PROBE_SPACING = 12  # messages


class ModelNote(Verbatim):
    invites = False

    def weigh(self, steer: Steer | None) -> Decision:
        turn, price = self.turn, 0.0
        if self._can_probe:
            size = turn.size()
            rates = turn.rates(size)
            price = (
                size * rates.cache_read
                + _PROMPT * rates.input
                + _USUAL_NOTE * (rates.output + rates.cache_write)
            )
        decision = self.folder.weigh(steer, price)
        self._must_fold = decision.forced or steer == "now"
        if (
            decision.fold
            and not (self._must_fold or decision.cold)
            and len(turn.branch) < turn.view.held_until
        ):
            return replace(decision, fold=False, reason="the model has said that this is not the moment")
        return decision

    def side_call(self, decision: Decision, headers: Mapping[str, str]) -> SideCall | None:
        turn = self.turn
        if not self._can_probe or not turn.provider_would_accept() or not turn.session.archive():
            return None
        prompt = note_prompt(
            turn.engine.policy.guidance, must_fold=self._must_fold, remembers=bool(turn.branch.scope)
        )
        window = replace(turn.window(), question=turn.dialect.piece(turn.dialect.user_turn([Text(prompt)])))
        return SideCall("note", *turn.dialect.render(turn.request, window, headers))

    def fold_with(self, decision: Decision, reply: Reply | None, *, refused: bool) -> Decision:
        turn = self.turn
        messages = (
            [turn.dialect.read(message) for message in reply.messages] if reply and reply.finished else []
        )
        text = "\n".join(part.text for message in messages for part in message.of(Text))
        verdict = None if any(message.of(Call) for message in messages) else read_verdict(text)
        if verdict is None:
            logger.warning("The model wrote no usable handover note, so the checkpoint is verbatim.")
            self.back_off()
            return self.folder.fold(decision, settled=True)
        turn.view.failed_side_calls = 0
        if not (verdict.ready or self._must_fold):
            # Each probe reads the whole window, so the wait grows with the turns that it would read.
            turn.view.held_until = len(turn.branch) + max(
                _PROBE_SPACING, (len(turn.branch) - turn.view.cut) // 3
            )
            return replace(decision, fold=False, reason="the model has said that this is not the moment")
        return self.folder.fold(decision, verdict.note, settled=True)

    @property
    def _can_probe(self) -> bool:
        """The reply must be free text, to a question that can legally be added, on a cache that is warm."""
        turn, request = self.turn, self.turn.request
        free = not (request.forces_call or request.structured) and request.takes_hidden_turns
        warm = turn.session.previous is not None and not turn.cold
        answered = turn.branch.shapes[-1].role != "assistant" and all_answered(turn.branch, turn.view)
        return self.may_call and free and warm and answered
