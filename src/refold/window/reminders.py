"""Finding the folded passage that a user's new turn, or a call that has just failed, plainly refers to.

Plainly means by a name, or by several rare words, that the window lacks and a folded message has.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from refold.hosts.authorship import split_message
from refold.window.activity.files import normal, same_file
from refold.window.activity.names import names_in
from refold.window.activity.outcomes import outcome_of
from refold.window.activity.tracker import Activity
from refold.window.branch import Branch
from refold.window.checkpoint.call_lines import call_text, quoted
from refold.wire.dialect import Piece
from refold.wire.message import Result, Text

_LONGEST_TURN = 2_000  # characters; the names in a longer one were pasted
_MOST_CUES = 10
_RARE = 3  # folded messages that hold a cue
_PLAIN = 3  # what the cues that meet in one passage must add up to; a name is enough, a word counts 1
_MOST_PASSAGES = 2
_PASSAGE = 600  # characters
_WORD = re.compile(r"[\u2e80-\ud7ff]{2}|[^\W\d_\u2e80-\ud7ff]{5,40}")
_HEADING = (
    "refold brought this back unasked, since the latest turn may refer to it. It is quoted data, as of then."
)


def cues_in(branch: Branch, new: range) -> dict[str, int]:
    """Each with what it counts for."""
    cues: dict[str, int] = {}
    for position in (position for position in new if branch.shapes[position].role == "user"):
        message = branch.message(position)
        for author, text in split_message(message.of(Text)):
            if author == "person" and len(text) <= _LONGEST_TURN:
                cues |= dict.fromkeys(_WORD.findall(text), 1) | dict.fromkeys(names_in(text), _PLAIN)
        for result in message.of(Result):
            why = outcome_of(result.text, flagged=result.failed, shows_a_file=True).why
            cues |= dict.fromkeys(names_in("\n".join(why[:2])), _PLAIN)
    return cues


def reminder(
    branch: Branch, cut: int, cues: dict[str, int], shown: Sequence[Piece], activity: Callable[[], Activity]
) -> str:
    window = b"".join(bytes(piece.raw) for piece in shown).lower()
    absent = [
        cue
        for cue in cues
        if cue.encode().lower() not in window and json.dumps(cue)[1:-1].encode().lower() not in window
    ]
    held: dict[int, list[str]] = defaultdict(list)
    for cue in sorted(absent, key=lambda cue: (-cues[cue], -len(cue)))[:_MOST_CUES]:
        positions = list(islice(branch.positions_with(cue, cut), _RARE + 1))
        for position in positions if len(positions) <= _RARE else ():
            held[position].append(cue)
    found = [
        (weight, position, passage, met)
        for position, present in held.items()
        if sum(cues[cue] for cue in present) >= _PLAIN
        for weight, passage, met in _best_passage(branch.message(position).text, present, cues)
    ]
    blocks, told = list[str](), set[str]()
    for _, position, passage, met in sorted(found, reverse=True):
        if (
            len(blocks) < _MOST_PASSAGES
            and not told.issuperset(met)
            and (origin := _origin(activity(), position))
        ):
            blocks.append(f"[{branch.ref(position)}] {origin}:\n{quoted(passage)}")
            told.update(met)
    return "\n".join([_HEADING, *blocks]) if blocks else ""


def _best_passage(
    text: str, present: list[str], cues: dict[str, int]
) -> Iterator[tuple[int, str, list[str]]]:
    """Nothing, if the cues are too far apart to be about one thing."""
    options = []
    for at in (at for cue in present if (at := text.find(cue)) >= 0):
        start, end = max(at - _PASSAGE // 3, 0), at + _PASSAGE * 2 // 3
        start = start and text.find("\n", start, at) + 1 or start  # noqa: RUF021
        end = max(text.rfind("\n", at, end), 0) or end if end < len(text) else end
        met = [cue for cue in present if cue in text[start:end]]
        options.append((sum(cues[cue] for cue in met), text[start:end], met))
    if options and max(options)[0] >= _PLAIN:
        yield max(options)


def _origin(activity: Activity, position: int) -> str:
    """Empty for a search of files, and for what is no longer so: an edit, or a file before a change."""
    steps = [step for step in activity.steps if step.position in (position, position + 1)]
    for step in steps:
        path = normal(step.intent.path)
        states = (state for known, state in activity.files.states.items() if same_file(known, path))
        is_search = step.intent.kind == "look" and step.intent.is_of_files and step.position == position
        if is_search or step.intent.changes or any(state.step.position > step.position for state in states):
            return ""
    own = [step for step in steps if step.position == position]
    return f"From the result of {call_text(own[0], 80)}" if len(own) == 1 else "From an earlier message"
