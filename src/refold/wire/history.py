"""A request's encoded messages. Most are never looked at, so each is cut from the body only when it is."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from typing import overload

import xxhash
from msgspec import Raw

SEED = secrets.randbits(64)

Held = bytes | Raw | slice  # a message, or its place in the body


class EncodedHistory(Sequence[bytes | Raw]):
    def __init__(self, held: list[Held], hashes: list[int], body: bytes = b"") -> None:
        self.held, self.hashes, self.body = held, hashes, body

    @classmethod
    def of(cls, messages: Iterable[bytes | Raw]) -> "EncodedHistory":
        listed = list(messages)
        return cls([*listed], [xxhash.xxh3_128_intdigest(raw, SEED) for raw in listed])

    def __len__(self) -> int:
        return len(self.held)

    def sizes(self) -> list[int]:
        return [each.stop - each.start if isinstance(each, slice) else len(each) for each in self.held]

    def __iter__(self) -> Iterator[bytes | Raw]:
        return (cut_from(self.body, each) for each in self.held)

    @overload
    def __getitem__(self, index: int) -> bytes | Raw: ...

    @overload
    def __getitem__(self, index: slice) -> "EncodedHistory": ...

    def __getitem__(self, index: int | slice) -> "bytes | Raw | EncodedHistory":
        if isinstance(index, slice):
            return EncodedHistory(self.held[index], self.hashes[index], self.body)
        return cut_from(self.body, self.held[index])


def cut_from(body: bytes, held: Held) -> bytes | Raw:
    return Raw(memoryview(body)[held]) if isinstance(held, slice) else held
