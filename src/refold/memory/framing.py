"""How records and archived text are shown to a model: as quoted data that cannot pass for the frame.

Whatever is quoted carries its whole ref, which is how `forget` finds the copies.
"""

import json
import re
from datetime import UTC, datetime

from refold.memory.masking import mask
from refold.store.records import Record
from refold.wire.chain import ref_of
from refold.wire.size import BYTES_PER_TOKEN

_RECORD_HEADING = re.compile(r"^\[([0-9a-f]{12})\] record: (?![^\x22\n]*superseded)", re.MULTILINE)
_SOURCES = {"user": "the user's words", "tool": "tool output", "agent": "the agent's claim"}


def day(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d")


def minute(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M UTC")


def quoted(text: str) -> str:
    return "\n".join(f"> {line}" for line in text.splitlines())


def fenced(text: str) -> str:
    """For text that must stay exactly as it is. The fence is longer than any inside."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return f"{fence}\n{text}\n{fence}"


def head(text: str, tokens: int) -> str:
    """As much of the start as fits."""
    size = max(tokens, 0) * BYTES_PER_TOKEN
    return text[:size].encode(errors="replace")[:size].decode(errors="ignore")


def clipped(text: str, tokens: int) -> str:
    return text if len(head(text, tokens)) == len(text) else head(text, tokens - 1) + "…"


def origin(record: Record) -> str:
    """Who wrote a record, and on what ground."""
    who = "by a person" if record.author == "person" else "by an agent"
    if record.entry is None:
        return who if record.author == "person" else f"{who}, on its own word"
    gone = f" (since {record.source_gone})" if record.source_gone else ""
    return f"{who}, from {_SOURCES[record.source]} at {ref_of(record.entry)}{gone}"


def outcome(record: Record) -> str:
    """What a write came to."""
    if record.duplicate:
        return "Already remembered:"
    if record.merged:
        return f"A record said that already, so it was merged with {record.merged} as its next version:"
    if record.disputes:
        return "A person wrote the other record, so both are shown until a person settles it:"
    return "Corrected:" if record.version > 1 else "Remembered:"


def record_heading(record: Record) -> str:
    facts = [record.kind.replace("_", " ") + (f" {record.path}" if record.path else ""), day(record.at)]
    facts += [origin(record), *(["pinned"] if record.pinned and record.current else [])]
    if record.superseded_at is not None:
        facts.append(f"superseded {day(record.superseded_at)}")
    elif record.disputes:
        facts.append("against a person's record, which a person has yet to settle")
    if record.expires is not None:
        facts.append(f"expiry {day(record.expires)}")
    if record.key:
        facts.append(f"key {json.dumps(mask(record.key), ensure_ascii=False)}")
    return f"[{record.id}] record: {', '.join(facts)}"


def record_block(record: Record, tokens: int | None = None) -> str:
    text = mask(record.text)
    return f"{record_heading(record)}\n{quoted(text if tokens is None else clipped(text, tokens))}"


def records_shown(text: str) -> tuple[str, ...]:
    """The ids of the current records in a text that these functions framed."""
    return tuple(dict.fromkeys(_RECORD_HEADING.findall(text)))
