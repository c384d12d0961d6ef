"""What a request that was accepted, perhaps after others were refused, teaches about its server."""

from collections.abc import Sequence

from refold.exchange.server import Subject
from refold.exchange.turn import Turn
from refold.wire.profiles import Addition

LIKELY_SHARE = 0.8  # of a window that was too long
_NOTABLE_GROWTH = 1.1
_NEWS: dict[Subject, str] = {
    "calls": "it adds no turns or tool calls of its own there",
    "extras": "it adds no fields or cache markers there",
    "thinking": "it leaves out thinking from before a fold there",
    "tools": "it offers none of its tools there",
    "changes": "it passes requests on as they are for an hour, and folds only if one is too long",
}


def growth(turn: Turn, estimate: int) -> dict[Subject, int]:
    server, learnt = turn.server, dict[Subject, int]()
    if estimate > _NOTABLE_GROWTH * server.knows("taken"):
        learnt["taken"] = estimate
    if 0 < server.knows("suspect") <= estimate:
        learnt["suspect"] = 0
    if not server.knows("took_changes") and turn.is_altered:
        learnt["took_changes"] = 1
    return learnt


def from_dropping(turn: Turn, dropped: Sequence[Addition]) -> dict[Subject, int]:
    for addition in dropped:
        turn.engine.say_once(f"{turn.server.name} refused a request of refold's, so {_NEWS[addition]}.")
    return dict.fromkeys(dropped, 1)


def from_overflow(turn: Turn, refused_estimate: int, stated_limit: int) -> dict[Subject, int]:
    """A limit that no error states is believed the second time: a fold can cure other things too."""
    server, taken = turn.server, turn.server.knows("taken")
    if stated_limit:
        return {"limit": stated_limit}
    if refused_estimate <= taken:
        return {}
    if not server.knows("suspect"):
        return {"suspect": refused_estimate}
    limit = turn.gauge.size(max(taken, int(refused_estimate * LIKELY_SHARE)))
    turn.engine.say_once(f"{server.name} refuses long requests, so refold keeps them under {limit:,} tokens.")
    return {"suspect": refused_estimate, "limit": limit}
