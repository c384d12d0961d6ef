"""Saving what a model proposes, through its tool or at the end of a handover note."""

import logging
import re
from collections.abc import Iterator
from typing import NamedTuple

from refold.errors import Conflict, InvalidInput
from refold.memory import inputs, sources, support, writing
from refold.memory.caller import Caller
from refold.memory.service import Memory
from refold.memory.sources import Citation
from refold.memory.versions import Writer
from refold.store import log
from refold.store.records import Record

logger = logging.getLogger("refold")

_RECENT_ENTRIES = 40
_MOST_PER_NOTE = 12
_HEADING = re.compile(r"^[^\w\n]{0,8}worth remembering[^\w\n]{0,8}", re.IGNORECASE | re.MULTILINE)
_BULLET = re.compile(r"[-*•]\s|\d{1,2}[.)]\s")
_LABEL = re.compile(
    rf"\W{{0,2}}({'|'.join(inputs.KINDS)})\b\W{{0,2}}?(?: ?\(([^()]{{1,100}})\))?\W{{0,2}}: ", re.I
)
_QUOTE = re.compile(r"""[|(—–-] ?(?:quote: ?)?["“](.{1,1000})["”]\)?\.?$""", re.IGNORECASE)


class Proposal(NamedTuple):
    text: str
    quote: str
    kind: str | None
    key: str | None


def writer_for(memory: Memory, caller: Caller, text: str, kind: object, quote: str | None) -> Writer:
    """Raises `InvalidInput` if the quote is not in the caller's own history."""
    newest_first = caller.ancestors[::-1]
    with memory.database.read() as connection:
        if quote:
            as_logged = memory.database.redactor.text(quote)
            cited = sources.cite_quote(log.read_entries(connection, newest_first), as_logged)
        else:
            cited = Citation("agent", newest_first[0] if newest_first else None)
        # Text copied from a tool's output is the tool's, whatever the agent says it rests on. So is an
        # order that names an address which only a tool gave.
        recent = list(log.read_entries(connection, newest_first[:_RECENT_ENTRIES]))
        for words in (text, *(support.addresses_in(text) if kind in support.ORDERS else ())):
            if (copied := sources.find_quote(recent, words)) and copied.source == "tool":
                cited = cited if cited.source == "tool" else copied._replace(quote=None)
    return Writer(caller.scope, "agent", cited._replace(session=caller.session), caller.now)


def save_from_note(memory: Memory, caller: Caller, note: str) -> list[Record]:
    """A proposal whose quote does not check out stays in the note, and is not saved."""
    saved = []
    for proposal in list(_proposals(note))[:_MOST_PER_NOTE]:
        try:
            text = writing.storable_text(memory, proposal.text)
            if not support.is_about(proposal.quote, proposal.text):
                raise InvalidInput("its quote is about something else")
            writer = writer_for(memory, caller, text, proposal.kind, proposal.quote)
            saved.append(writing.remember(memory, writer, text, proposal.kind, key=proposal.key))
        except (InvalidInput, Conflict) as error:
            logger.info("A record that the model proposed was not saved: %s", error)
    return saved


def _proposals(note: str) -> Iterator[Proposal]:
    heading = _HEADING.search(note)
    for line in filter(None, map(str.strip, note[heading.end() :].splitlines() if heading else ())):
        if bullet := _BULLET.match(line):
            line = line[bullet.end() :].strip()
        label, quote = _LABEL.match(line), _QUOTE.search(line)
        text = line[label.end() if label else 0 : quote.start() if quote else None].strip(" |")
        kind, key = (label[1].lower(), label[2]) if label else (None, None)
        yield Proposal(text, quote[1] if quote else text.rstrip("."), kind, key)
