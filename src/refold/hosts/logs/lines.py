"""What the formats with one JSON object a line share."""

import codecs
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import dropwhile
from typing import BinaryIO, TypeVar

import msgspec

from refold.wire.mending import with_whole_pairs

Line = TypeVar("Line")

_BYTES_PER_READ = 1 << 17
_LAST_MOMENT = 1e11  # seconds; a larger number counts milliseconds
_UNREADABLE = (ValueError, msgspec.DecodeError, RecursionError)


class Lines:
    """A file that is read a little at a time, as often as needed."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._start = len(codecs.BOM_UTF8) if file.read(3) == codecs.BOM_UTF8 else 0
        self.broken = 0  # lines that the last `decoded` could not read

    def __iter__(self) -> Iterator[bytes]:
        """The lines that are not blank."""
        self._file.seek(self._start)
        return (line for line in self._file if not line.isspace())

    def from_the_first(self) -> Iterator[bytes]:
        """Every line from the first that is not blank, for a reader that numbers them."""
        self._file.seek(self._start)
        return dropwhile(bytes.isspace, self._file)

    def whole(self) -> bytes:
        self._file.seek(self._start)
        return self._file.read()

    def decoded(self, shape: type[Line]) -> Iterator[Line]:
        """The values that have this shape. Two may share a line, as they do when a writer was killed."""
        decoder = msgspec.json.Decoder(shape, strict=False)
        self._file.seek(self._start)
        self.broken = 0
        while chunk := self._file.read(_BYTES_PER_READ):
            chunk += self._file.readline()
            try:
                values = decoder.decode_lines(chunk)
            except _UNREADABLE:
                values = [value for line in chunk.split(b"\n") for value in self._salvaged(decoder, line)]
            yield from values

    def _salvaged(self, decoder: "msgspec.json.Decoder[Line]", line: bytes) -> list[Line]:
        try:
            return decoder.decode_lines(with_whole_pairs(line.removeprefix(codecs.BOM_UTF8)))
        except _UNREADABLE:
            self.broken += not line.lstrip().startswith((b"//", b"#"))
            return []


def decode(text: bytes) -> object:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        return msgspec.json.decode(with_whole_pairs(text))


def value_of(text: bytes) -> object:
    """None if it is not JSON."""
    try:
        return decode(text)
    except _UNREADABLE:
        return None


def seconds(stamp: object) -> float | None:
    """An ISO 8601 time, or seconds or milliseconds since the epoch, as seconds since the epoch."""
    if isinstance(stamp, str):
        try:
            moment = datetime.fromisoformat(stamp)
        except ValueError:
            return None
        since_epoch = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        return since_epoch if 0 <= since_epoch < _LAST_MOMENT else None
    if isinstance(stamp, int | float) and 0 <= stamp < 1000 * _LAST_MOMENT:
        return stamp / 1000 if stamp > _LAST_MOMENT else float(stamp)
    return None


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
