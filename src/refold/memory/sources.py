"""Where a record came from. A quote counts only if it is found in the log."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from refold.errors import InvalidInput, StoreError
from refold.hosts.authorship import split_message
from refold.store.log import Entry
from refold.store.records import Source
from refold.wire.chain import ref_of
from refold.wire.dialect import MALFORMED
from refold.wire.dialects import DIALECTS
from refold.wire.message import Message, Text, ToolCall, part_text


class Citation(NamedTuple):
    source: Source
    entry: str | None = None
    session: str | None = None
    quote: str | None = None


def message_of(entry: Entry) -> Message | None:
    """None once it is forgotten."""
    if entry.body is None:
        return None
    try:
        return DIALECTS[entry.dialect].read(msgspec.json.decode(entry.body))
    except MALFORMED as error:
        raise StoreError(
            f"entry {ref_of(entry.id)} is damaged; restore the store, or forget the entry"
        ) from error


def normalised(text: str) -> str:
    return " ".join(text.casefold().split())


def texts_by_source(message: Message) -> Iterator[tuple[Source, str]]:
    """Each text of a message, with whose it is. Whatever a host or an operator added counts as a tool's."""
    spoken = message.of(Text) if message.role == "user" else []
    for author, text in split_message(spoken):
        yield ("user" if author == "person" else "tool"), text
    for part in message.parts:
        if spoken and isinstance(part, Text):
            continue
        if message.role == "assistant" and isinstance(part, Text | ToolCall):
            yield "agent", part_text(part)
        elif text := part_text(part):
            yield "tool", text


def find_quote(candidates: Iterable[Entry], quote: str) -> Citation | None:
    """The user's words win over tool output, and both over an agent that repeated them."""
    wanted = normalised(quote)
    found: dict[Source, Citation] = {}
    for entry in candidates:
        message = message_of(entry)
        for source, text in texts_by_source(message) if message else ():
            if source not in found and wanted in normalised(text):
                found[source] = Citation(source, entry.id, entry.session, quote)
        if "user" in found:
            return found["user"]
    return found.get("tool") or found.get("agent")


def cite_quote(candidates: Iterable[Entry], quote: str) -> Citation:
    if citation := find_quote(candidates, quote):
        return citation
    raise InvalidInput("that quote is not in the log; copy the words exactly, or leave the quote out")


def cite_entry(entry: Entry) -> Citation:
    """Without a quote to say which part is meant, an entry counts as its least trusted part."""
    message = message_of(entry)
    sources = {source for source, _ in texts_by_source(message)} if message else set()
    source: Source = "tool" if "tool" in sources else "user" if "user" in sources else "agent"
    return Citation(source, entry.id, entry.session)
