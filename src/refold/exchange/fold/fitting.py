"""Making a window fit when folding old turns is not enough, because the new ones are too large."""

from functools import partial

import msgspec

from refold.exchange.fold.folder import Folder
from refold.exchange.turn import Turn
from refold.window.previews import shortened

_SMALLEST_PREVIEW = 100


def fit(turn: Turn, folder: Folder, *, refused: bool) -> None:
    """Give up the least that it takes. A person's newest words are cut only after a refusal."""
    gauge = turn.gauge
    allowance = gauge.room // 3
    while not gauge.fits(turn.pieces()) and allowance >= _SMALLEST_PREVIEW:
        if not _shorten_recent(turn, allowance) and not _outputs_fill(turn, allowance):
            break
        allowance //= 2
    if gauge.over_limit(turn.pieces()):
        _drop_attachments(turn)
    for share in (1.0, 0.4) if refused else (1.0,):
        if not gauge.fits(turn.pieces()) and (refused or _worth_squeezing(turn)):
            folder.squeeze(share)
    if refused and turn.can_recall and not gauge.fits(turn.pieces()):
        _drop_attachments(turn)
        _shorten_recent(turn, gauge.room // 3, anything=True)


def _outputs_fill(turn: Turn, allowance: int) -> bool:
    """Whether results, though each is below the allowance, together take much of the room."""
    results = [shape for shape in turn.branch.shapes[turn.view.cut :] if shape.closes or shape.leaves_running]
    return sum(shape.tokens for shape in results) > allowance


def _worth_squeezing(turn: Turn) -> bool:
    before_last_reply = turn.branch.shapes[turn.view.cut : turn.branch.last_reply().stop]
    return sum(shape.tokens for shape in before_last_reply) > turn.gauge.room // 4


def _shorten_recent(turn: Turn, allowance: int, *, anything: bool = False) -> bool:
    recent = range(turn.view.cut, len(turn.branch))
    large = [position for position in recent if turn.branch.shapes[position].tokens > allowance]
    users = [position for position in large if turn.branch.shapes[position].role == "user"]
    return sum(_shorten(turn, position, allowance, anything=anything) for position in users) > 0


def _shorten(turn: Turn, position: int, allowance: int, *, anything: bool = False) -> bool:
    branch = turn.branch
    original = branch.original(position)
    short = shortened(
        turn.dialect, original, branch.ref(position), allowance, can_recall=turn.can_recall, anything=anything
    )
    return short != original and patch(turn, position, short)


def _drop_attachments(turn: Turn) -> None:
    branch = turn.branch
    for position in range(turn.view.cut, len(branch)):
        if branch.shapes[position].images and not turn.gauge.fits(turn.pieces()):
            patched = turn.view.patches.get(position)
            message = (
                msgspec.json.decode(turn.session.pieces(patched)[0].raw)
                if patched
                else branch.original(position)
            )
            cite = partial(_cited, branch.ref(position))
            patch(turn, position, turn.dialect.rewrite(message, cite, attachments=False))


def _cited(ref: str, text: str) -> str:
    note = f" left out; the original is at {ref}]"
    return text.replace(" left out]", note) if text.startswith("[") and text.endswith(" left out]") else text


def patch(turn: Turn, position: int, message: dict[str, object]) -> bool:
    """Send `message` in place of the one at `position`, for good."""
    if not turn.session.archive():
        return False
    turn.view.patches[position] = turn.session.keep([message], turn.branch.ids[position])
    if position < turn.view.seen or position < turn.branch.last_reply().stop or turn.hidden:
        turn.view.change_prefix(turn.length)
    return True
