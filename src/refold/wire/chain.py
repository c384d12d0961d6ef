"""Identity by content.

A message's path is a hash of it and of all that the client sent before it in a scope. An entry's id is such
a chain over the log, from a root of its own, so two sessions that begin alike have no entry in common.
"""

import hashlib
from collections.abc import Iterable
from itertools import accumulate

from refold.wire.shape import Shape

REF_LENGTH = 12


def chain_seed(scope: str) -> str:
    return hashlib.sha256(b"refold scope " + scope.encode()).hexdigest()[:32]


def chain_id(parent: str, digest: bytes) -> str:
    return hashlib.sha256(parent.encode() + digest).hexdigest()[:32]


def chained(parent: str, digests: Iterable[bytes]) -> list[str]:
    return list(accumulate(digests, chain_id, initial=parent))[1:]


def path_key(path: str) -> int:
    """Keys are short, to keep the store's indexes small."""
    return int(path[:15], 16)


def digest_key(shape: Shape) -> int:
    return int.from_bytes(shape.digest[:7])


def echo_key(scope: str, reply: Shape) -> int:
    """By the id of its call if it has a random one, since clients keep that when they reword a reply."""
    return path_key(chain_id(scope, reply.random_id.encode(errors="replace") or reply.digest))


def ref_of(entry_id: str) -> str:
    return entry_id[:REF_LENGTH]
