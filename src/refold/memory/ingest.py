"""Archiving a conversation that did not pass through refold."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from refold.errors import InvalidInput
from refold.memory import inputs
from refold.memory.entries import entries_from
from refold.memory.service import Memory
from refold.store import lineage as lineages
from refold.store import log
from refold.store.database import Connection
from refold.window.branch import Branch
from refold.window.known_messages import KnownMessages
from refold.wire.chain import path_key, ref_of
from refold.wire.dialect import MALFORMED
from refold.wire.dialects import dialect_of
from refold.wire.message import Json


def ingest(
    memory: Memory, scope: str, messages: Sequence[Any], at: inputs.When | Sequence[inputs.When] | None = None
) -> list[str]:
    """One ref for each message. A longer copy of a conversation goes on in the same session."""
    if isinstance(messages, str | bytes | Mapping) or not isinstance(messages, Sequence):
        raise InvalidInput('give a list of messages, such as [{"role": "user", "content": "..."}]')
    times = _times(memory, at, len(messages))
    branch = _branch_of(scope, messages)
    if not branch:
        return []
    with memory.database.write() as connection:
        session, known = _place(connection, branch)
        entries = [
            replace(entry, at=time)
            for entry, time in zip(entries_from(branch, 0, session, 0), times, strict=True)
        ]
        log.append(connection, [entry for entry in entries if entry.position >= known])
    return [ref_of(entry.id) for entry in entries]


def _place(connection: Connection, branch: Branch) -> tuple[str, int]:
    """The session that its new messages belong to, and how many are in the log already."""
    keys = list(map(path_key, branch.paths))
    index = lineages.last_known_path(connection, keys)
    if index is None:
        return ref_of(branch.ids[0]), 0
    tip = lineages.with_path(connection, keys[index])[0]
    lineage, known = lineages.read(connection, tip.id), index + 1
    goes_on = known == len(branch) or log.last_position(connection, tip.session) == tip.position
    began_alike = not goes_on and not any(shape.is_unique for shape in branch.shapes[:known])
    if lineage is None or len(lineage.ids) != known or (began_alike and len(lineage.forgotten) == known):
        branch.follow((), root=branch.paths[min(known, len(branch) - 1)])
        return ref_of(branch.ids[0]), 0
    branch.follow(lineage.ids)
    return tip.session if goes_on else ref_of(branch.ids[known]), known


def _times(memory: Memory, at: inputs.When | Sequence[inputs.When] | None, count: int) -> list[float]:
    if isinstance(at, str) or not isinstance(at, Sequence):
        return [memory.clock() if at is None else inputs.timestamp(at)] * count
    if len(at) != count:
        raise InvalidInput(f"`at` has {len(at)} times for {count} messages")
    return list(map(inputs.timestamp, at))


def _branch_of(scope: str, messages: Sequence[Any]) -> Branch:
    encoded = [_encoded(message, number) for number, message in enumerate(messages, 1)]
    branch, shapes = Branch(dialect_of([original for _, original in encoded]), scope), []
    for number, (raw, _) in enumerate(encoded, 1):
        try:
            shapes.append(branch.dialect.shape(raw))
        except MALFORMED as error:
            raise _unreadable(number, error) from error
    branch.extend([raw for raw, _ in encoded], KnownMessages(), shapes)
    return branch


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
