"""When a way may make a call of its own."""

from msgspec.structs import replace

from refold.exchange.turn import Turn

_FIRST_BACK_OFF = 80  # messages
_MOST_DOUBLINGS = 8


def may_call(turn: Turn) -> bool:
    watching = turn.session.dry or turn.engine.policy.shadow
    return not (watching or turn.view.must_rebuild) and len(turn.branch) >= turn.view.next_side_call


def backed_off(turn: Turn) -> Turn:
    """A side call that fails is billed all the same, so each failure doubles the wait for the next."""
    failures = turn.view.failed_side_calls
    wait = _FIRST_BACK_OFF << min(failures, _MOST_DOUBLINGS)
    return turn.seeing(
        replace(turn.view, next_side_call=len(turn.branch) + wait, failed_side_calls=failures + 1)
    )
