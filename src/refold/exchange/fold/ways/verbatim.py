"""The default way to fold, and what the others share."""

from collections.abc import Mapping

from refold.exchange.fold.folder import Folder
from refold.exchange.turn import Turn
from refold.window.policy import Decision, Steer
from refold.wire.dialect import Reply, SideCall

_FIRST_BACK_OFF = 80  # messages
_MOST_DOUBLINGS = 8


class Verbatim:
    invites = True  # the agent is told when a fold is due

    def __init__(self, turn: Turn, folder: Folder) -> None:
        self.turn = turn
        self.folder = folder

    def weigh(self, steer: Steer | None) -> Decision:
        return self.folder.weigh(steer)

    def side_call(self, decision: Decision, headers: Mapping[str, str]) -> SideCall | None:
        """A call to make before the fold, if this way needs one now."""
        return None

    def fold(self, decision: Decision) -> Decision:
        return self.folder.fold(decision)

    def fold_with(self, decision: Decision, reply: Reply | None, *, refused: bool) -> Decision | SideCall:
        """Fold with the side call's reply, which is None if the call failed; or ask for another call."""
        return self.fold(decision)

    @property
    def may_call(self) -> bool:
        turn = self.turn
        watching = turn.session.dry or turn.engine.policy.shadow
        return not (watching or turn.session.must_rebuild) and len(turn.branch) >= turn.view.next_side_call

    def back_off(self) -> None:
        """A side call that fails is billed all the same, so each failure doubles the wait for the next."""
        view = self.turn.view
        view.next_side_call = len(self.turn.branch) + (
            _FIRST_BACK_OFF << min(view.failed_side_calls, _MOST_DOUBLINGS)
        )
        view.failed_side_calls += 1
