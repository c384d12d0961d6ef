"""What an agent has shown that it goes back to. Each share starts at 1, and falls only on evidence."""

from collections.abc import Sequence

from refold.window.activity.steps import Step

_LONG_AGO = 8  # replies
_USUAL_BORROWING = 0.03  # of a coding agent's calls
_READS_PER_EDIT = 10


def edits_what_it_reads(steps: Sequence[Step]) -> float:
    """An agent that only takes notes on files has no use for their passages after a fold."""
    read: set[str] = set()
    edits = edits_of_read = 0
    for step in steps:
        if step.intent.kind == "read":
            read.add(step.file_name)
        elif step.intent.kind == "edit":
            edits += 1
            edits_of_read += step.file_name in read
    return min((3 * edits_of_read + 3) / (edits + len(read) / _READS_PER_EDIT + 1), 1)


def borrows_names(steps: Sequence[Step]) -> float:
    """How often the agent types a name that it last saw long ago, against the usual."""
    last_seen: dict[str, int] = {}
    borrowed = 0
    for step in steps:
        borrowed += any(
            step.number - last_seen.get(name, step.number) > _LONG_AGO for name in step.input_names
        )
        last_seen.update(dict.fromkeys(step.input_names + step.output_names, step.number))
    return min((borrowed + 1) / (_USUAL_BORROWING * len(steps) + 0.001), 1)
