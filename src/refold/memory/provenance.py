"""Why a record is believed: its versions, each with who wrote it, when, why, and the turn it came from."""

from dataclasses import dataclass

from refold.memory import framing, lookup
from refold.memory.masking import mask
from refold.memory.service import Memory
from refold.memory.sources import message_of
from refold.store.log import Entry, read_entries
from refold.store.records import Record
from refold.wire.chain import ref_of

_EXCERPT_CHARACTERS = 300
_TEXT_TOKENS = 1_500


@dataclass(frozen=True)
class CitedVersion:
    record: Record
    turn: str | None  # an excerpt of its source, if that is kept and the scope may see it


def explain(memory: Memory, scope: str | None, ref: object) -> list[CitedVersion]:
    """Oldest first. A nested scope reads a record, but not the session that it came from."""
    with memory.database.read() as connection:
        history = lookup.history(connection, ref, scope)
        cited = [record.entry for record in history if record.entry and scope in (None, record.scope)]
        turns = {entry.id: entry for entry in read_entries(connection, cited)}
    return [CitedVersion(record, _excerpt(turns.get(record.entry or ""), record.quote)) for record in history]


def as_text(versions: list[CitedVersion]) -> str:
    blocks = []
    for version in versions:
        record = version.record
        lines = [
            f"Version {record.version}, {framing.minute(record.at)}" + (", current" if record.current else "")
        ]
        lines.append(framing.record_block(record, _TEXT_TOKENS).rstrip())
        if record.reason:
            lines += ["Why:", framing.quoted(mask(record.reason))]
        if version.turn:
            lines += [f"The turn, {ref_of(record.entry or '')}:", framing.quoted(version.turn)]
        elif record.quote:
            lines += ["Its source said:", framing.quoted(mask(record.quote))]
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks)


def _excerpt(entry: Entry | None, quote: str | None) -> str | None:
    message = message_of(entry) if entry else None
    if message is None:
        return None
    text = message.text
    start = max(text.find(quote or "") - _EXCERPT_CHARACTERS // 3, 0)
    end = start + _EXCERPT_CHARACTERS + len(quote or "")
    return ("…" if start else "") + mask(text, start, end) + ("…" if end < len(text) else "")
