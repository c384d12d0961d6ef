"""Signatures that carry their own evidence, so that any stand-in can verify another's."""

import base64
from typing import Any, NamedTuple

import msgspec
from xxhash import xxh3_64_digest, xxh3_64_intdigest


class ThinkingSeal(NamedTuple):
    text: int
    prefix: int  # everything before the block, other thinking aside
    previous: int  # the thinking block before it, or 0
    place: int  # among the thinking blocks of its reply
    total: int


class SummarySeal(NamedTuple):
    text: int
    head: int  # the tools and the system prompt
    prefix: int  # the summarized messages, or 0 if the model does not preserve thinking
    last_role: str


def fingerprint(value: Any) -> int:
    return xxh3_64_intdigest(msgspec.json.encode(value, order="sorted"))


def sign(seal: ThinkingSeal | SummarySeal) -> str:
    packed = msgspec.msgpack.encode(seal)
    return base64.b64encode(xxh3_64_digest(packed) + packed).decode()


def unseal(signature: Any) -> ThinkingSeal | SummarySeal | None:
    """None for a signature that no stand-in made."""
    try:
        data = base64.b64decode(signature)
    except (TypeError, ValueError):
        return None
    if data[:8] != xxh3_64_digest(data[8:]):
        return None
    fields = msgspec.msgpack.decode(data[8:])
    return ThinkingSeal(*fields) if len(fields) == len(ThinkingSeal._fields) else SummarySeal(*fields)
