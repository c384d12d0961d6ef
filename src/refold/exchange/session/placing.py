"""Placing a request's messages in the log, and carrying a view over what the client has changed."""

import hashlib
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from refold.exchange.session.matching import Match
from refold.window.branch import Branch
from refold.window.view import DROPPED, Ranges, View

_LONGEST_HEAD = 2  # messages that a client keeps in front of a sliding window
_LONGEST_ASIDE = 2  # messages that it sends once and does not keep


def ranges_of(positions: Iterable[int]) -> Ranges:
    ranges: list[tuple[int, int]] = []
    for position in sorted(positions):
        start = ranges.pop()[0] if ranges and ranges[-1][1] == position else position
        ranges.append((start, position + 1))
    return tuple(ranges)


def positions_in(ranges: Ranges) -> set[int]:
    return {position for start, end in ranges for position in range(start, end)}


def place(branch: Branch, match: Match) -> None:
    if alignment := match.alignment:
        branch.spread(match.lineage.ids, alignment)
    branch.follow(match.lineage.ids)


def stamped(view: View, branch: Branch) -> View:
    """With how the client's history differs from the log, for the next request to compare its own with."""
    if not (branch.trimmed or branch.changes or view.trimmed or view.basis or view.variation):
        return view
    trimmed = ranges_of(branch.trimmed)
    return replace(
        view,
        trimmed=trimmed,
        basis=_basis(branch, trimmed, view.cut),
        variation=_variation(branch, trimmed, view.cut),
    )


def carried(view: View, branch: Branch, unproven: frozenset[int]) -> tuple[View, bool]:
    """The view for a history that the client has changed, and whether the window begins as it did."""
    now = stamped(view, branch)
    if (
        (now.basis, now.variation) == (view.basis, view.variation)
        and view.cut not in branch.trimmed
        and not unproven
    ):
        return now, True
    before = view
    newly_unproven = unproven - positions_in(view.unproven)
    # What refold wrote may quote what the client no longer shows, and the client may be a stranger.
    shown_until = min(
        (at for at in unproven if at in newly_unproven or at in branch.trimmed), default=len(branch)
    )
    if shown_until < len(branch):
        model_wrote = bool(view.note) or any(layer.kind in ("summary", "cleared") for layer in view.layers)
        view = replace(view, note="", earlier=(), unproven=ranges_of(unproven | positions_in(view.unproven)))
        view = replace(view, layers=(), running=()) if model_wrote or shown_until < view.cut else view
    if now.basis != before.basis or view.cut in branch.trimmed:
        view = replace(view, layers=(), running=())
    differs = branch.trimmed | {change.position for change in branch.changes if change.stands_for}
    patches = _patches_without(view, lambda at: at >= shown_until or at in differs)
    inserts = {at: blob for at, blob in view.inserts.items() if at < shown_until and _has_place(branch, at)}
    lost_briefing = inserts != view.inserts or before.layers != view.layers
    view = replace(view, patches=patches, inserts=inserts, records=() if lost_briefing else view.records)
    holds = now.variation == before.variation and (view.layers, view.patches, view.inserts) == (
        before.layers,
        before.patches,
        before.inserts,
    )
    return view if holds or not (view.tools or before.layers) else view.with_new_prefix(len(branch)), holds


def _has_place(branch: Branch, position: int) -> bool:
    """An insert follows a user's message: its own, or the one before a message that was sent only once."""
    near = range(position, max(position - _LONGEST_ASIDE - 1, -1), -1)
    kept = next((at for at in near if at not in branch.trimmed), None)
    return (
        kept is not None
        and branch.shapes[kept].role == "user"
        and (kept == position or position + 1 not in branch.trimmed)
    )


def _patches_without(view: View, is_lost: Callable[[int], bool]) -> dict[int, str]:
    """A reply of several messages is patched as one, so its patches stay or go together."""
    runs: list[dict[int, str]] = []
    for position, blob in sorted(view.patches.items()):
        runs += [{}] * (blob != DROPPED or not runs)
        runs[-1][position] = blob
    return {at: blob for run in runs if not any(map(is_lost, run)) for at, blob in run.items()}


def _basis(branch: Branch, trimmed: Ranges, cut: int) -> str:
    """What a checkpoint was written from. Sliding, and clearing results, leave it true."""
    gaps = [gap for gap in trimmed if _LONGEST_HEAD < gap[0] < cut]
    edits = [
        change.id for change in branch.changes if change.position < cut and not change.piece.shape.closes
    ]
    return _signature(gaps, edits)


def _variation(branch: Branch, trimmed: Ranges, cut: int) -> str:
    gaps = [(max(start, cut), end) for start, end in trimmed if end > cut]
    return _signature(gaps, [change.id for change in branch.changes if change.position >= cut])


def _signature(gaps: list[tuple[int, int]], changes: list[str]) -> str:
    return hashlib.sha256(repr((gaps, changes)).encode()).hexdigest()[:12] if gaps or changes else ""
