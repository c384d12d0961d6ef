"""What the formats with one JSON object a line share."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TypeVar

import msgspec

Line = TypeVar("Line")


def decode_lines(data: bytes, shape: type[Line]) -> tuple[list[Line], int]:
    """The lines that have this shape, and the number that are broken."""
    decode = msgspec.json.Decoder(shape, strict=False).decode
    lines, broken = [], 0
    for raw in data.split(b"\n"):
        if raw and not raw.isspace():
            try:
                lines.append(decode(raw))
            except (msgspec.DecodeError, UnicodeDecodeError):
                broken += 1
    return lines, broken


def seconds(stamp: object) -> float | None:
    """An ISO 8601 time, or seconds or milliseconds since the epoch, as seconds since the epoch."""
    if isinstance(stamp, int | float):
        return stamp / 1000 if stamp > 1e11 else float(stamp)
    try:
        moment = datetime.fromisoformat(str(stamp))
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def branch_ending_at(last: int, links: Sequence[tuple[str | None, str | None]]) -> list[int]:
    """The indexes of a line and its ancestors, oldest first, given each line's id and its parent's.

    A parent that is missing (its line was broken, or never written) is taken to be the line before.
    """
    index_of = {line_id: index for index, (line_id, _) in enumerate(links)}
    branch: dict[int, None] = {}
    index = last
    while index >= 0 and index not in branch:
        branch[index] = None
        parent = links[index][1]
        if parent is None:
            break
        index = index_of.get(parent, index - 1)
    return list(reversed(branch))
