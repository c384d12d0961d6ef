"""Turns with their tool results replaced by placeholders."""

import msgspec

from refold.window.activity.calls import intent_of
from refold.window.activity.outcomes import outcome_of
from refold.window.branch import Branch
from refold.window.policy import Policy
from refold.window.view import Blobs, View, turn_pieces
from refold.wire.dialect import Dialect, Piece
from refold.wire.message import Json, Result, ToolCall

_SMALLEST_CLEARED = 300  # characters
_ALWAYS_KEPT = ("memory", "refold_")


def cleared_turns(
    dialect: Dialect, branch: Branch, view: View, blobs: Blobs, cut: int, policy: Policy
) -> list[Piece]:
    """The turns between the last cut and `cut`, without thinking and cache markers."""
    calls: dict[str, ToolCall] = {}
    pieces = []
    for position in range(view.cut, cut):
        for piece in turn_pieces(branch, view, blobs, position):
            original: Json | None = msgspec.json.decode(piece.raw)
            if original and (
                original := dialect.without_thinking(original) if piece.shape.seal else original
            ):
                message = dialect.read(original)
                calls.update((call.id, call) for call in message.of(ToolCall))
                results = [
                    r for r in message.of(Result) if r.call_id in calls and _clears(calls[r.call_id], policy)
                ]
                cleared = _cleared(
                    dialect, original, [(calls[r.call_id], r) for r in results], branch.ref(position)
                )
                pieces.append(dialect.piece(dialect.unmarked(cleared)))
    return pieces


def _clears(call: ToolCall, policy: Policy) -> bool:
    return not (call.by_server or call.name in policy.keep_tools or call.name.startswith(_ALWAYS_KEPT))


def _cleared(dialect: Dialect, original: Json, results: list[tuple[ToolCall, Result]], ref: str) -> Json:
    def placeholder(text: str) -> str:
        found = next((pair for pair in results if text in pair[1].text), None)
        if found is None or len(text) < _SMALLEST_CLEARED:
            return text
        call, result = found
        outcome = outcome_of(result.text, flagged=result.failed, shows_a_file=not intent_of(call).is_command)
        return "\n".join(
            [f"[refold: cleared; the result is at {ref}]", *(line[:400] for line in outcome.why)]
        )

    has_images = any(result.attachments for _, result in results)
    return dialect.rewrite(original, placeholder, attachments=not has_images) if results else original
