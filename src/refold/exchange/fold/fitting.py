"""Making a window fit when folding old turns is not enough, because the new ones are too large."""

from functools import partial

import msgspec
from msgspec.structs import replace

from refold.exchange.fold.applying import squeezed
from refold.exchange.turn import Turn
from refold.window.previews import shortened

_SMALLEST_PREVIEW = 100


def fitted(turn: Turn, *, refused: bool, guessing: bool = False) -> Turn:
    """Give up the least that it takes. A person's newest words are cut only after a refusal for length."""
    allowance = turn.gauge.room // 3
    while not turn.fits and allowance >= _SMALLEST_PREVIEW:
        before, turn = turn, _recent_shortened(turn, allowance)
        if turn is before and not _outputs_fill(turn, allowance):
            break
        allowance //= 2
    if turn.gauge.over_limit(turn.pieces()):
        turn = _without_attachments(turn)
    for share in (1.0, 0.4) if refused else (1.0,):
        if not turn.fits and (refused or _worth_squeezing(turn)):
            turn = turn.seeing(squeezed(turn, share))
    if refused and not guessing and turn.can_recall and not turn.fits:
        turn = _recent_shortened(_without_attachments(turn), turn.gauge.room // 3, anything=True)
    return turn


def _outputs_fill(turn: Turn, allowance: int) -> bool:
    """Whether results, though each is below the allowance, together take much of the room."""
    results = [shape for shape in turn.branch.shapes[turn.view.cut :] if shape.closes or shape.leaves_running]
    return sum(shape.tokens for shape in results) > allowance


def _worth_squeezing(turn: Turn) -> bool:
    before_last_reply = turn.branch.shapes[turn.view.cut : turn.branch.last_reply().stop]
    return sum(shape.tokens for shape in before_last_reply) > turn.gauge.room // 4


def _recent_shortened(turn: Turn, allowance: int, *, anything: bool = False) -> Turn:
    branch = turn.branch
    for position in range(turn.view.cut, len(branch)):
        if branch.shapes[position].tokens > allowance and branch.shapes[position].role == "user":
            original, ref = branch.original(position), branch.ref(position)
            short = shortened(
                turn.dialect, original, ref, allowance, can_recall=turn.can_recall, anything=anything
            )
            turn = turn if short == original else patched(turn, position, short)
    return turn


def _without_attachments(turn: Turn) -> Turn:
    branch = turn.branch
    for position in range(turn.view.cut, len(branch)):
        if branch.shapes[position].images and not turn.fits:
            patch = turn.view.patches.get(position)
            message = (
                msgspec.json.decode(turn.session.pieces(patch)[0].raw) if patch else branch.original(position)
            )
            cite = partial(_cited, branch.ref(position))
            turn = patched(turn, position, turn.dialect.rewrite(message, cite, attachments=False))
    return turn


def _cited(ref: str, text: str) -> str:
    note = f" left out; the original is at {ref}]"
    return text.replace(" left out]", note) if text.startswith("[") and text.endswith(" left out]") else text


def patched(turn: Turn, position: int, message: dict[str, object]) -> Turn:
    """With `message` in place of the one at `position`, for good; unchanged if that cannot be archived."""
    if not turn.session.archive():
        return turn
    blob = turn.session.keep([message], turn.branch.ids[position])
    view = replace(turn.view, patches={**turn.view.patches, position: blob})
    was_sent = position < view.seen or position < turn.branch.last_reply().stop or turn.hidden
    return turn.seeing(view.with_new_prefix(turn.length) if was_sent else view)
