"""Archiving a conversation that did not pass through refold. Its ids are those it would have had."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from refold.errors import InvalidInput
from refold.memory import inputs
from refold.memory.service import Memory
from refold.store import log
from refold.store.log import Entry
from refold.wire.chain import chain_id, chain_seed, ref_of
from refold.wire.dialect import MALFORMED
from refold.wire.dialects import dialect_of
from refold.wire.message import Json


def ingest(
    memory: Memory, scope: str, messages: Sequence[Any], at: inputs.When | Sequence[inputs.When] | None = None
) -> list[str]:
    """One ref for each message. A longer copy of a conversation goes on in the same session."""
    if isinstance(messages, str | bytes | Mapping) or not isinstance(messages, Sequence):
        raise InvalidInput('give a list of messages, such as [{"role": "user", "content": "..."}]')
    chained = _chained(scope, messages, _times(memory, at, len(messages)))
    if not chained:
        return []
    ids = [entry.id for entry in chained]
    with memory.database.write() as connection:
        known = log.sessions_of(connection, ids)
        if new := [entry for entry in chained if entry.id not in known]:
            session = known.get(new[0].parent or "")
            if session is None or log.last_position(connection, session) >= new[0].position:
                session = ref_of(new[0].id)
            log.append(connection, [msgspec.structs.replace(entry, session=session) for entry in new])
    return list(map(ref_of, ids))


def _times(memory: Memory, at: inputs.When | Sequence[inputs.When] | None, count: int) -> list[float]:
    if isinstance(at, str) or not isinstance(at, Sequence):
        return [memory.clock() if at is None else inputs.timestamp(at)] * count
    if len(at) != count:
        raise InvalidInput(f"`at` has {len(at)} times for {count} messages")
    return list(map(inputs.timestamp, at))


def _chained(scope: str, messages: Sequence[Any], times: Sequence[float]) -> list[Entry]:
    encoded = [_encoded(message, number) for number, message in enumerate(messages, 1)]
    dialect = dialect_of([original for _, original in encoded])
    chained: list[Entry] = []
    parent, position = None, 0
    for number, ((raw, _), at) in enumerate(zip(encoded, times, strict=True), 1):
        try:
            shape = dialect.shape(raw)
        except MALFORMED as error:
            raise _unreadable(number, error) from error
        entry_id = chain_id(parent or chain_seed(scope), shape.digest)
        chained.append(Entry(entry_id, parent, scope, "", position, dialect.name, shape.role, at, raw))
        if not shape.incidental:
            parent, position = entry_id, position + 1
    return chained


def _encoded(message: Any, number: int) -> tuple[bytes, Json]:
    try:
        raw = msgspec.json.encode(message, enc_hook=dump_sdk_object)
        return raw, msgspec.json.decode(raw, type=dict)
    except MALFORMED as error:
        raise _unreadable(number, error) from error


def dump_sdk_object(value: Any) -> Any:
    if not hasattr(value, "model_dump"):
        raise TypeError(f"a {type(value).__name__} is not JSON")
    return value.model_dump(mode="json", by_alias=True, exclude_unset=True)


def _unreadable(number: int, error: Exception) -> InvalidInput:
    cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)[:200]
    return InvalidInput(f"message {number} is not an Anthropic or OpenAI message: {cause}")
