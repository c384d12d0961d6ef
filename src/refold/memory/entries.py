"""The messages of a branch as rows of the log."""

from collections.abc import Iterator

from refold.store.log import Entry
from refold.window.branch import Branch
from refold.wire.chain import digest_key, echo_key, path_key
from refold.wire.dialect import Piece


def entries_from(
    branch: Branch, start: int, session: str, at: float, relayed_from: int | None = None
) -> Iterator[Entry]:
    """The messages from `relayed_from` on are a reply that refold has just passed to the client."""
    for entry_id, position, piece in branch.as_sent(start):
        if position == len(branch) or entry_id != branch.ids[position]:
            yield entry_beside(branch, entry_id, position, piece, session, at)
            continue
        is_relayed = relayed_from is not None and position >= relayed_from
        yield Entry(
            *_placed(branch, entry_id, position, piece, session, at),
            body=None if position in branch.forgotten else bytes(piece.raw),
            path=path_key(branch.paths[position]),
            echo=echo_key(branch.scope, piece.shape) if is_relayed else None,
            digest=digest_key(piece.shape),
            amended=position in branch.amended or None,
        )


def entry_beside(
    branch: Branch,
    entry_id: str,
    position: int,
    piece: Piece,
    session: str,
    at: float,
    stands_for: str | None = None,
) -> Entry:
    """For a message that has no position of its own, and that no later entry descends from."""
    return Entry(
        *_placed(branch, entry_id, position, piece, session, at), body=bytes(piece.raw), stands_for=stands_for
    )


def _placed(
    branch: Branch, entry_id: str, position: int, piece: Piece, session: str, at: float
) -> tuple[str, str | None, str, str, int, str, str, float]:
    parent = branch.ids[position - 1] if position else None
    return entry_id, parent, branch.scope, session, position, branch.dialect.name, piece.shape.role, at
