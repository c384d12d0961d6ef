"""Choosing among the legal cuts."""

from refold.window.branch import Branch
from refold.window.view import View
from refold.wire.shape import Cut, legal_cuts


def choose_cut(branch: Branch, view: View, tail: int, *, tight: bool = False) -> Cut | None:
    """Keep the last reply and what follows it, and earlier turns too while they fit in `tail` tokens.

    With `tight`, keep as little as the dialect allows.
    """
    cuts = list(legal_cuts(branch.shapes, view.cut, view.running))
    if tight:
        return cuts[-1] if cuts else None
    last_reply = branch.last_reply().start
    chosen, tokens, end = None, 0, len(branch)
    for cut in reversed(cuts):
        tokens += sum(shape.tokens for shape in branch.shapes[cut.position : end])
        end = cut.position
        if chosen and tokens > tail:
            break
        if cut.position <= last_reply:
            chosen = cut
    return chosen


def place_for_insert(branch: Branch, view: View) -> int | None:
    """The new user message after which a turn of refold's may stand, if there is one."""
    new = range(max(view.seen, view.cut, branch.last_reply().stop), len(branch))
    position = next((position for position in reversed(new) if branch.shapes[position].role == "user"), None)
    return position if all_answered(branch, view) else None


def all_answered(branch: Branch, view: View) -> bool:
    """A server's call can wait for its result across turns, and nothing may come between them."""
    unanswered: set[str] = set()
    for shape in branch.shapes[view.cut :]:
        unanswered.update(shape.opens)
        unanswered.difference_update(shape.closes, shape.leaves_running)
    return not unanswered
