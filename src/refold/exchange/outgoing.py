"""The request that a turn comes to."""

from collections.abc import Mapping
from typing import NamedTuple

from refold.exchange.effects import Send
from refold.exchange.turn import Turn
from refold.window.view import View, recent_pieces
from refold.wire.mending import with_numbers_restored


class Outgoing(NamedTuple):
    send: Send
    estimate: int | None  # of its prompt; None if the provider holds a part of that


def outgoing(turn: Turn, original: Send) -> Outgoing:
    """The turn's thinking must be settled."""
    dialect, request, view = turn.dialect, turn.request, turn.view
    if request.remote_history:
        return Outgoing(_with_stored_history(turn, original), None)
    if turn.engine.policy.shadow or not (turn.takes("changes") or view.stripped or view.forgotten):
        return Outgoing(original, turn.unfolded_estimate)
    if turn.takes("changes"):
        send = in_place_of(original, *dialect.render(request, turn.window(), original.header_values))
    else:
        send = in_place_of(original, dialect.with_history(request, [piece.raw for piece in turn.pieces()]))
    return Outgoing(send, turn.gauge.estimate(turn.pieces()))


def _with_stored_history(turn: Turn, original: Send) -> Send:
    request, sequel = turn.request, turn.session.sequel
    if not (sequel or turn.view.inserts or turn.view.forgotten) or turn.engine.policy.shadow:
        return original
    if sequel:
        request = turn.dialect.continued(request, sequel.response_id, sequel.results)
    pieces = recent_pieces(turn.branch, View(inserts=turn.view.inserts), turn.session.pieces)
    return in_place_of(original, turn.dialect.with_history(request, [piece.raw for piece in pieces]))


def in_place_of(original: Send, content: bytes, headers: Mapping[str, str] = {}) -> Send:
    kept = [pair for pair in original.headers if pair[0].lower() not in headers]
    return Send(with_numbers_restored(content), [*kept, *headers.items()])
