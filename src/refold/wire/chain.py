"""Identity by content: an entry's id is a hash of its message and of all that came before it."""

import hashlib

REF_LENGTH = 12


def chain_seed(scope: str) -> str:
    return hashlib.sha256(b"refold scope " + scope.encode()).hexdigest()[:32]


def chain_id(parent: str, digest: bytes) -> str:
    return hashlib.sha256(parent.encode() + digest).hexdigest()[:32]


def ref_of(entry_id: str) -> str:
    return entry_id[:REF_LENGTH]
