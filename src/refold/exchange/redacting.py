"""What refold puts in a window is redacted before it is first sent, so a restart sends the same bytes."""

import json
from collections.abc import Sequence
from typing import Any

from refold.store.redaction import Redactor
from refold.wire.dialect import Dialect, Piece


def redacted(
    redactor: Redactor, dialect: Dialect, pieces: Sequence[Piece], *, withhold: bool = False
) -> Sequence[Piece]:
    """Signed thinking cannot be changed, so a message whose thinking would be goes without it."""
    if not redactor:
        return pieces
    result = []
    for piece in pieces:
        old = json.loads(bytes(piece.raw))
        new = redactor.value(old, withhold=withhold)
        if new == old:
            result.append(piece)
        elif not (piece.shape.seal and _breaks_a_signature(old, new)) or (
            new := dialect.without_thinking(new)
        ):
            result.append(dialect.piece(new))
    return result


def _breaks_a_signature(old: Any, new: Any) -> bool:
    if old == new or not isinstance(old, dict | list):
        return False
    if isinstance(old, list):
        return any(map(_breaks_a_signature, old, new))
    return "signature" in old or any(map(_breaks_a_signature, old.values(), new.values()))
