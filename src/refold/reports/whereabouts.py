"""Whether the model can still see a message and, if it cannot, what took it out of view."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec

from refold.reports.past_window import SeenWindow, window_at
from refold.store import conversations
from refold.store import sessions as stored
from refold.store.database import Database
from refold.store.log import CallRow, Entry
from refold.window.policy import Decision
from refold.window.view import View
from refold.wire.chain import ref_of
from refold.wire.dialects import DIALECTS


class Whereabouts(NamedTuple):
    # "changed" is in view in another form, such as a preview. "dropped" is no longer sent by the client.
    state: Literal["in view", "changed", "folded", "dropped"]
    call: int  # the one that took it out of view, or else the latest
    latest: int
    cited: Sequence[str] = ()  # the lines of the latest checkpoint that hold its ref


def of_entry(database: Database, entry: Entry) -> Whereabouts | None:
    """As of its session's latest call. None if no call is known to have carried it."""
    with database.read() as connection:
        calls = stored.calls_of(connection, entry.session)
        onward = conversations.leading_from(connection, entry) if calls else set()
    carrying = [n for n, call in enumerate(calls, 1) if call.request in onward or call.reply in onward]
    if not carrying:
        return None
    latest, ref = len(calls), ref_of(entry.id)
    window = window_at(database, calls[-1].id, entry.session)
    origins = {seen.origin for seen in window.messages if seen.ref == ref}
    is_sent = bool(origins) or entry.position >= calls[-1].length  # or it is the latest reply
    if carrying[-1] == latest and is_sent:
        return Whereabouts("changed" if "patch" in origins else "in view", latest, latest)
    for number in carrying:
        view = msgspec.json.decode(calls[number - 1].view, type=View)
        if any(start <= entry.position < end for start, end in view.trimmed):
            return Whereabouts("dropped", number, latest)
        if view.cut > entry.position and not _is_shadow(calls[number - 1]):
            return Whereabouts("folded", number, latest, _lines_citing(window, ref))
    if carrying[-1] == latest:  # it went into the patch of a reply that had hidden turns
        return Whereabouts("changed", latest, latest)
    return Whereabouts("dropped", carrying[-1] + 1, latest)


def _is_shadow(call: CallRow) -> bool:
    return msgspec.json.decode(call.decision, type=Decision).shadow


def _lines_citing(window: SeenWindow, ref: str) -> list[str]:
    read = DIALECTS[window.dialect].read
    texts = (read(seen.message).text for seen in window.messages if seen.origin == "checkpoint")
    return [line for text in texts if ref in text for line in text.splitlines() if ref in line]
